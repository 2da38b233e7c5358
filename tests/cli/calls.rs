//! Each family of driver calls, each way into the driver, and the ledger.

use gpuheap_top::trace::{MAX_HEAPS, Trace};
use serde_json::{Value, json};

use crate::support::{KIB, MIB, Scratch, TRACE, assert_has, build, heap, heaps, stderr, succeeded};

/// Every scenario's ledger must add up, and nothing may be missed.
fn record(scenario: &str) -> Value {
    let report = Scratch::new().with_nvml().record("families", &[scenario]);
    assert_has(&report, json!({ "complete": true, "warnings": [] }));
    assert_has(
        &report["ledgers"][0],
        json!({ "unexplained": 0, "per_device": false, "other_processes": 0 }),
    );
    assert_has(&report["ledgers"][0]["rows"][0], json!({ "name": "context", "bytes": 526 * MIB }));
    report
}

#[test]
fn a_free_goes_to_the_heap_of_its_address() {
    let report = record("kinds");
    assert_has(
        heap(&report, "driver"),
        json!({ "allocs": 1, "frees": 0, "requested": 100_000, "used": 102_400 }),
    );
    assert_has(heap(&report, "managed"), json!({ "allocs": 2, "frees": 1, "used": 2 * KIB }));
    assert_has(heap(&report, "pinned"), json!({ "allocs": 2, "frees": 1, "used": 5 * KIB }));
}

#[test]
fn pools_grow_shrink_and_keep_their_inside_unknown() {
    let report = record("pools");
    let pool =
        |label| heaps(&report, "pool").into_iter().find(|pool| pool["label"] == label).unwrap();
    let default = json!({
        "allocs": 2, "frees": 1, "failed": 1, "requested": 1000, "reserved": 32 * MIB, "peak": { "reserved": 224 * MIB },
        "stranded": null, "idle": null, "largest_hole": null,
    });
    assert_has(pool("default"), default);
    assert_has(pool("#1"), json!({ "allocs": 1, "frees": 1, "used": 0, "reserved": 64 * MIB }));
}

#[test]
fn calls_in_more_heaps_than_a_trace_holds_are_counted_as_lost_and_the_rest_opens() {
    let (scratch, pools) = (Scratch::new(), (MAX_HEAPS + 99).to_string());
    succeeded(scratch.recording("families", &["pool-after-pool", &pools]).output().unwrap());
    let trace = Trace::open(&scratch.path(TRACE)).unwrap();
    let summary = trace.summary().unwrap();
    assert_eq!((summary.calls(), summary.lost), (2 * MAX_HEAPS as u64, 200));
    assert_eq!(summary.heaps[0].counts.allocs, 2);
    assert_eq!(
        trace.catalog().warnings,
        ["a trace holds 32,768 heaps at most, so later ones are left out"]
    );
}

#[test]
fn vmm_memory_goes_after_its_last_unmap_and_release() {
    assert_has(
        heap(&record("vmm"), "vmm"),
        json!({ "allocs": 4, "frees": 2, "used": 16 * MIB, "reserved": 16 * MIB }),
    );
}

#[test]
fn graph_allocations_are_booked_at_each_launch_and_not_at_capture() {
    let report = record("graphs");
    assert_has(
        heap(&report, "graph"),
        json!({ "allocs": 6, "frees": 5, "used": 2 * MIB, "reserved": 18 * MIB }),
    );
    assert!(heaps(&report, "pool").is_empty());
}

#[test]
fn a_contexts_end_takes_its_blocks_and_spares_pool_and_vmm_memory() {
    let report = record("contexts");
    assert_has(
        heap(&report, "driver"),
        json!({ "allocs": 3, "frees": 0, "used": 6 * MIB, "peak": { "used": 128 * MIB } }),
    );
    assert_eq!(
        [&heap(&report, "pool")["used"], &heap(&report, "vmm")["used"]],
        [32 * MIB, 16 * MIB]
    );
    assert_eq!(report["ledgers"][0]["total"], (526 + 6 + 32 + 16) * MIB);
}

#[test]
fn a_containers_ledger_is_reconciled_per_device() {
    let report = Scratch::new()
        .with_nvml()
        .with_env("STANDIN_FOREIGN_PIDS", "1")
        .record("families", &["vmm"]);
    assert_has(
        &report["ledgers"][0],
        json!({ "per_device": true, "unexplained": 0, "total": (526 + 16) * MIB }),
    );
}

#[test]
fn without_nvml_the_rest_is_unknown() {
    let report = Scratch::new().record("families", &["vmm"]);
    assert_has(&report["ledgers"][0], json!({ "unexplained": null, "other_processes": null }));
}

#[test]
fn each_way_into_the_driver_counts_once() {
    let scratch = Scratch::new();
    let program = build::compile("tests/programs/ways_in.c", "ways_in", &[]);
    succeeded(scratch.tool(&["record", "-o", TRACE, "--"]).arg(program).output().unwrap());
    let report = scratch.report(TRACE, "end");
    assert_has(heap(&report, "driver"), json!({ "allocs": 5, "requested": 31 * KIB }));
    assert_has(heap(&report, "pool"), json!({ "allocs": 2, "requested": 96 * KIB }));
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn another_preloaded_library_keeps_working() {
    let library =
        build::compile("tests/programs/interposer.c", "interposer.so", &["-shared", "-fPIC"]);
    for variable in ["BY_NEXT", "BY_HANDLE"] {
        let scratch = Scratch::new();
        let mut record = scratch.recording("plain", &["overtake", "0"]);
        let output =
            succeeded(record.env("LD_PRELOAD", &library).env(variable, "1").output().unwrap());
        assert_eq!(output.stdout, b"alloc\nalloc\n");
        assert_eq!(heap(&scratch.report(TRACE, "end"), "driver")["allocs"], 2);
    }
}

#[test]
fn cupti_that_is_missing_or_taken_is_never_silent() {
    let scratch = Scratch::new();
    let mut record = scratch.tool(&[
        "record",
        "-o",
        TRACE,
        "--capture",
        "cupti",
        "--cupti-path",
        "none.so",
        "--",
    ]);
    record.arg(build::program("plain")).arg("churn");
    assert!(stderr(&succeeded(record.output().unwrap())).contains("libcupti was not found"));
    assert_eq!(scratch.report(TRACE, "end")["events"], 28);

    let taken = record.env("CUDA_INJECTION64_PATH", "/opt/other.so").output().unwrap();
    assert!(taken.status.code() == Some(2) && stderr(&taken).contains("another tool holds CUPTI"));
}

#[test]
fn a_pool_is_on_its_own_device_whichever_stream_uses_it() {
    let report = Scratch::new().record("families", &["foreign-pool"]);
    assert_has(heap(&report, "pool"), json!({ "device": 1, "label": "default", "used": MIB }));
}
