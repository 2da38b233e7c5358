//! The in-kernel heap and the table of kernels: the real hooks, ring and collector, with host threads
//! of the stand-in playing the GPU.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use gpuheap_top::event::{Action, Caller, Catalog, Event, Fact};
use gpuheap_top::model::{ArenaDemand, Model, Step};
use gpuheap_top::trace::Trace;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{KIB, MIB, Scratch, TRACE, assert_has, heap, heaps, source, succeeded};

fn scratch() -> Scratch {
    Scratch::new().with_env("STANDIN_LINKED", source("tests/images/rows.linked.cubin"))
}

fn recording(scratch: &Scratch, scene: &str) -> Command {
    scratch.recording("kernels", &[scene, source("tests/images/rows.fatbin").to_str().unwrap()])
}

fn record(scratch: &Scratch, scene: &str) -> Value {
    succeeded(recording(scratch, scene).output().unwrap());
    scratch.report(TRACE, "end")
}

fn kernel<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["kernels"].as_array().unwrap().iter().find(|kernel| kernel["name"] == name).expect(name)
}

/// Each in-kernel call as `KERNELS: FRAMES`.
fn attributions(scratch: &Scratch) -> Vec<String> {
    let (trace, mut all) = (Trace::open(&scratch.path(TRACE)).unwrap(), Vec::new());
    let catalog: &Catalog = trace.catalog();
    let mut note = |step: &Step, _: &Model| {
        let Some(call) = step.event.action.call() else { return };
        let Caller::Gpu(thread) = call.caller else { return };
        assert_eq!(
            (thread.grid, thread.block, thread.thread, call.duration),
            (1, 3, 17, Some(1000))
        );
        let kernels =
            catalog.kernel_set(thread.kernels).iter().map(|&id| &*catalog.kernel(id).unwrap().name);
        let frames = catalog
            .stack(call.stack)
            .map(|frame| format!("{}:{}", frame.function, frame.line.unwrap_or(0)));
        all.push(format!(
            "{}: {}",
            kernels.collect::<Vec<_>>().join(" or "),
            frames.collect::<Vec<_>>().join(" ")
        ));
    };
    trace.replay(&mut note).unwrap();
    all
}

#[test]
fn each_call_has_its_footprint_kernel_and_line() {
    let scratch = scratch();
    let report = record(&scratch, "calls");
    assert_has(&report, json!({ "complete": true, "warnings": [] }));
    let counts = json!({ "allocs": 3, "frees": 1, "failed": 1, "bad_frees": 1, "requested": 264, "used": 400, "reserved": 8 * MIB });
    assert_has(heap(&report, "kernel"), counts);
    assert_has(
        kernel(&report, "grow"),
        json!({ "launches": 1, "allocs": 2, "failed": 1, "possible_calls": 0 }),
    );
    assert_has(
        kernel(&report, "clear"),
        json!({ "launches": 1, "allocs": 0, "heap_call_lines": [] }),
    );
    let expected = [
        "grow: grow:16",
        "grow: make_row:8 grow:0",
        "grow: grow:16",
        "replace: replace:20",
        "replace: replace:20",
        "replace: make_row:8 replace:0",
    ];
    assert_eq!(attributions(&scratch), expected);

    let (trace, mut demand) = (Trace::open(&scratch.path(TRACE)).unwrap(), ArenaDemand::default());
    let advice = trace
        .replay(&mut demand)
        .unwrap()
        .heaps()
        .iter()
        .find_map(|heap| demand.advice(heap.id))
        .unwrap();
    let first_null = advice.first_null.map(|null| (null.failure.requested, null.used));
    assert_eq!(
        (advice.limit, advice.lower_bound, first_null),
        (Some(8 * MIB), true, Some((5000, 400)))
    );
    assert!(advice.needed > 400 + 6624 && advice.recommended > 8 * MIB);
}

#[test]
fn a_shared_function_names_every_kernel_that_may_be_running() {
    let scratch = scratch();
    let report = record(&scratch, "overlapping");
    assert_eq!(
        attributions(&scratch),
        ["grow: make_row:8 grow:0", "grow: grow:16", "replace or grow: make_row:8"]
    );
    assert_has(kernel(&report, "replace"), json!({ "allocs": 0, "possible_calls": 1 }));
}

#[test]
fn contexts_share_a_heap_and_take_their_part_with_them() {
    let scratch = scratch();
    let report = record(&scratch, "contexts");
    let figures = json!({ "allocs": 3, "frees": 0, "live_blocks": 2, "reserved": 8 * MIB, "peak": { "reserved": 40 * MIB } });
    assert_has(heap(&report, "kernel"), figures);
    assert_has(kernel(&report, "grow"), json!({ "launches": 2, "allocs": 3 }));
}

#[test]
fn calls_keep_their_side_of_another_contexts_end() {
    let scratch = scratch();
    record(&scratch, "endings");
    let trace = Trace::open(&scratch.path(TRACE)).unwrap();
    let letter = |event: Event| match event.action {
        Action::Alloc(_) => Some('a'),
        Action::Free(_) => Some('f'),
        _ => matches!(event.action.fact(), Some(Fact::Teardown { .. })).then_some('|'),
    };
    let events = trace.events(0..trace.end().events).flat_map(Result::unwrap);
    assert_eq!(String::from_iter(events.filter_map(letter)), "a|f".repeat(200));
}

#[test]
fn a_module_is_tied_in_again_after_an_unload_and_a_reset() {
    let scratch = scratch();
    let report = record(&scratch, "reload");
    assert_has(
        heap(&report, "kernel"),
        json!({ "allocs": 3, "live_blocks": 1, "reserved": 8 * MIB }),
    );
    assert_eq!(attributions(&scratch), ["grow: grow:16"; 3]);
}

/// The ring has 524,288 slots, and its limit runs 253,952 ahead.
#[test]
fn a_burst_larger_than_the_ring_loses_nothing() {
    let report = record(&scratch(), "flood");
    assert_has(&report, json!({ "lost_events": 0, "complete": true }));
    assert_has(
        heap(&report, "kernel"),
        json!({ "allocs": 300_000, "frees": 300_000, "bad_frees": 0 }),
    );
}

#[test]
fn a_kernel_outlasts_a_stopped_recorder_and_what_it_drops_is_counted() {
    let scratch = scratch();
    let mut child =
        recording(&scratch, "on_cue").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut cue, mut said) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    said.find(|line| line.as_ref().unwrap() == "launched");
    let recorder = scratch.recorder().unwrap();
    kill_process(recorder, Signal::STOP).unwrap();
    writeln!(cue).unwrap();
    let called = said.next();
    kill_process(recorder, Signal::CONT).unwrap();
    assert_eq!(called.unwrap().unwrap(), "called");
    drop(cue);
    assert!(child.wait().unwrap().success());
    let report = scratch.report(TRACE, "end");
    assert_has(
        &report,
        json!({ "events": 253_953, "lost_events": 300_000 - 253_953, "complete": false }),
    );
}

#[test]
fn calls_behind_an_unfinished_slot_and_launch_counts_survive_a_kill() {
    let scratch = scratch();
    assert!(!recording(&scratch, "fault").output().unwrap().status.success());
    let report = scratch.report(TRACE, "end");
    assert_has(
        heap(&report, "kernel"),
        json!({ "allocs": 1, "frees": 1, "failed": 1, "latency": { "free": { "count": 0 } } }),
    );
    assert_eq!(
        (&report["lost_events"], &kernel(&report, "clear")["launches"]),
        (&json!(1), &json!(100_000))
    );

    let mut launch_events = 0;
    let mut count = |step: &Step, _: &Model| {
        launch_events += u32::from(
            matches!(&step.event.action, Action::Fact(fact) if matches!(**fact, Fact::Launched(_))),
        );
    };
    Trace::open(&scratch.path(TRACE)).unwrap().replay(&mut count).unwrap();
    assert!(launch_events < 200, "{launch_events}");
}

#[test]
fn launches_have_their_extremes_refusals_and_occupancy() {
    let report = record(&scratch(), "shapes");
    let tile = json!({
        "launches": 3, "refused": 1, "registers": 24, "static_shared": 400, "grid_max": [10, 2, 1], "block_max": [256, 1, 1],
        "dynamic_shared_min": 512, "dynamic_shared_max": 100 * KIB, "dynamic_shared_limit": 100 * KIB,
        "occupancy": { "warps": 16, "max_warps": 64, "bound": "SharedMemory" },
    });
    assert_has(kernel(&report, "tile<float>"), tile);
    assert_has(
        kernel(&report, "heavy"),
        json!({ "occupancy": { "warps": 16, "bound": "Registers" } }),
    );
    assert_has(kernel(&report, "wide"), json!({ "occupancy": { "warps": 64, "bound": "Warps" } }));
    assert_has(
        kernel(&report, "node"),
        json!({ "launches": 7, "occupancy": { "warps": 32, "bound": "Blocks" } }),
    );
    assert!(heaps(&report, "kernel").is_empty(), "no kernel has made the driver take the heap");
}

#[test]
fn the_ledger_tells_code_local_memory_and_the_heap_apart() {
    let report = record(&scratch().with_nvml(), "costs");
    let rows = report["ledgers"][0]["rows"].as_array().unwrap().iter();
    let rows: Value = rows
        .map(|row| (row["name"].as_str().unwrap(), row["bytes"].as_u64().unwrap() / MIB))
        .collect();
    let expected = json!({
        "context": 526, "module code and globals": 4, "local memory (deep)": 8184, "kernel heap": 8,
        "in-kernel heap overhead": 150, "gpuheap-top": 2,
    });
    assert_eq!((rows, &report["ledgers"][0]["unexplained"]), (expected, &json!(0)));
}

#[test]
fn a_module_that_cannot_be_instrumented_runs_untouched_and_its_kernels_are_named() {
    let causes = [
        (Scratch::new(), "linker refused"),
        (
            Scratch::new().with_env("STANDIN_LINKED", source("tests/images/rows.cu")),
            "cubin cannot be read",
        ),
        (scratch().with_env("STANDIN_REFUSES_CUBINS", "1"), "refused the relinked module"),
        (scratch().with_env("STANDIN_MIXED", "1"), "differ in architecture"),
    ];
    for (scratch, cause) in causes {
        assert_eq!(
            succeeded(recording(&scratch, "calls").output().unwrap()).stdout,
            b"untouched\n"
        );
        let report = scratch.report(TRACE, "end");
        for name in ["grow", "replace"] {
            assert!(
                kernel(&report, name)["uncovered"].as_str().unwrap().contains(cause),
                "{cause}"
            );
            assert!(
                report["warnings"]
                    .to_string()
                    .contains(&format!("calls of {name} are not recorded"))
            );
        }
        assert_eq!(kernel(&report, "clear")["uncovered"], Value::Null);
    }
}

#[test]
fn a_module_without_heap_calls_reaches_the_driver_as_it_is() {
    let scratch = scratch();
    std::fs::write(scratch.path("plain.ptx"), ".entry grow() { ret; }").unwrap();
    let output =
        succeeded(scratch.recording("kernels", &["shapes", "plain.ptx"]).output().unwrap());
    assert_eq!(output.stdout, b"untouched\n");
}

#[test]
fn a_damaged_image_gets_the_drivers_own_error() {
    assert_has(&record(&scratch(), "damaged"), json!({ "complete": true, "warnings": [] }));
}
