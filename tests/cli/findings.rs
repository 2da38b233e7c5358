//! The right answers for real recordings.

use serde_json::{Value, json};

use crate::support::{MIB, Scratch, assert_has, heap, source};

fn report(file: &str, at: &[&str]) -> Value {
    let file = source(file);
    let args = [&["report", file.to_str().unwrap(), "--format", "json"], at].concat();
    serde_json::from_str(&Scratch::new().stdout(&args)).unwrap()
}

fn findings(file: &str) -> Vec<Value> {
    report(file, &[])["findings"].as_array().unwrap().clone()
}

#[track_caller]
fn says(finding: &Value, phrase: &str) {
    let text = ["message", "remedy"].map(|field| finding[field].as_str().unwrap()).join(" ");
    assert!(text.contains(phrase), "no `{phrase}` in: {text}");
}

#[test]
fn each_case_gets_its_answer_and_no_control_gets_any() {
    let answers = std::fs::read_to_string(source("examples/cases/answers.json")).unwrap();
    for (name, case) in serde_json::from_str::<Value>(&answers).unwrap().as_object().unwrap() {
        let (found, answers) = (
            findings(&format!("traces/cases/{name}.ghtrace")),
            case["findings"].as_array().unwrap(),
        );
        assert_eq!(found.len(), answers.len(), "{name}: {found:#?}");
        for (found, answer) in found.iter().zip(answers) {
            assert_has(found, answer["fields"].clone());
            answer["says"]
                .as_array()
                .unwrap()
                .iter()
                .for_each(|phrase| says(found, phrase.as_str().unwrap()));
        }
    }
}

#[test]
fn a_refusal_leaves_the_live_totals_alone() {
    let report = report("traces/cases/too-large.ghtrace", &["--at", "end"]);
    assert_has(heap(&report, "driver"), json!({ "allocs": 2, "failed": 1, "used": 96 * MIB }));
}

#[test]
fn idle_bytes_are_told_by_stream() {
    let report = report("traces/cases/new-streams.ghtrace", &["--at", "end"]);
    let streams = heap(&report, "torch")["streams"].as_array().unwrap();
    assert_eq!(streams.iter().map(|stream| &stream["idle"]).collect::<Vec<_>>(), [256 * MIB; 16]);
}

#[test]
fn a_slab_is_never_shown_as_used() {
    let file = "traces/cases/held-by-jax.ghtrace";
    let report = report(file, &[]);
    let vmm = heap(&report, "vmm");
    assert_has(&vmm["opaque_pools"][0], json!({ "library": "XLA", "bytes": vmm["used"] }));
    let text = Scratch::new().stdout(&["report", source(file).to_str().unwrap()]);
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.contains("XLA pool (inside not visible) 59.4 GiB")
            && words.contains("vmm 59.4 GiB 0 B 59.4 GiB"),
        "{text}"
    );
}

#[test]
fn what_survives_an_emptied_cache_is_named_as_a_workspace() {
    let report = report("traces/cases/workspace.ghtrace", &["--at", "end"]);
    let libraries = report["libraries"].as_array().unwrap();
    let workspace = libraries.iter().find(|owner| owner["workspace"] == true).unwrap();
    assert_has(workspace, json!({ "library": "cuBLAS", "bytes": heap(&report, "torch")["used"] }));
}

#[test]
fn a_kernels_local_memory_is_named_although_it_came_after_the_peak() {
    for (at, rows) in [("peak", "later_rows"), ("end", "rows")] {
        let report = report("traces/cases/local-array.ghtrace", &["--at", at]);
        let rows = report["ledgers"][0][rows].as_array().unwrap();
        let row = rows.iter().find(|row| row["name"] == "local memory (scratch_table)").unwrap();
        assert_eq!(row["bytes"], 8184 * MIB);
    }
}

#[test]
fn the_first_null_is_told_although_the_context_died() {
    let [found] = &findings("traces/cases/unchecked-null.ghtrace")[..] else {
        panic!("not one finding")
    };
    assert_has(found, json!({ "kind": "kernel_heap", "site": "unchecked_null.cu:6", "count": 18 }));
    says(found, "NULL in kernel append_rows");
    says(found, "filled 6.88 MiB of its 8 MiB");
    says(found, "a lower bound");
}

#[test]
fn in_kernel_latency_is_told_by_kernel_and_bucket() {
    let report = report("traces/cases/contention.ghtrace", &[]);
    let [few, many] = &report["kernels"].as_array().unwrap()[..] else { panic!("not two kernels") };
    let median = |kernel: &Value| kernel["latency"]["alloc"]["p50"].as_u64().unwrap();
    assert_eq!([&few["allocs"], &many["allocs"]], [32, 100_000]);
    assert!(median(many) > 10 * median(few));
    assert_eq!(heap(&report, "kernel")["buckets"][0]["latency"]["alloc"]["count"], 100_032);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn live_bytes_count_a_segment_once() {
    let report = report("traces/torch-training.ghtrace", &["--at", "peak"]);
    let sum = |list: &str| -> u64 {
        report[list].as_array().unwrap().iter().map(|row| row["bytes"].as_u64().unwrap()).sum()
    };
    let pinned = heap(&report, "pinned")["used"].as_u64().unwrap();
    assert_eq!(
        [sum("sites"), sum("libraries")],
        [report["peak_used"].as_u64().unwrap() + pinned; 2]
    );
    assert_eq!(heap(&report, "driver")["lent"], heap(&report, "torch")["reserved"]);
}

#[test]
fn a_snapshots_oom_is_fragmented_and_its_remedy_is_tried() {
    let [oom] = &findings("tests/data/h100-oom.default.pickle")[..] else {
        panic!("not one finding")
    };
    assert_has(
        oom,
        json!({ "kind": "oom", "verdict": "fragmented", "device": 0, "bytes": 600 * MIB, "site": "workload.py:22" }),
    );
    assert_has(&oom["culprits"][0], json!({ "site": "workload.py:20", "blocks": 9 }));
    says(oom, "expandable_segments:True serves every request");
}

#[test]
fn a_growing_cache_quotes_the_predicted_saving() {
    let [churn] = &findings("tests/data/h100-decode.default.pickle.gz")[..] else {
        panic!("not one finding")
    };
    says(churn, "from 12,028 MiB to 982 MiB");
    says(churn, "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
}

#[test]
fn healthy_training_and_histories_that_start_midway_raise_nothing() {
    let own =
        ["default", "expandable"].map(|name| format!("tests/data/h100-varlen.{name}.pickle.gz"));
    let public = ["complete-history", "midrun-start", "one-event", "legacy-history"]
        .map(|name| format!("../shared/inputs/public-{name}.pickle"));
    for file in own
        .into_iter()
        .chain(["traces/torch-training.ghtrace".into()])
        .chain(public.into_iter().filter(|file| source(file).exists()))
    {
        assert_eq!(findings(&file), [] as [Value; 0], "{file}");
    }
}

#[test]
fn failures_of_a_recorded_program_are_told_apart() {
    let report = Scratch::new().record("plain", &["failures"]);
    let [oom, twice, inside] = &report["findings"].as_array().unwrap()[..] else {
        panic!("{:#}", report["findings"])
    };
    assert_has(oom, json!({ "kind": "oom", "verdict": "full", "bytes": 160u64 << 30 }));
    says(twice, "already freed at plain.c:");
    assert!(twice["site"].as_str().unwrap().starts_with("plain.c:"));
    says(inside, "512 bytes into a live block of 1 MiB");
}

#[test]
fn a_null_among_concurrent_calls_is_told_with_the_full_heap() {
    let report = report("traces/cases/small-objects.ghtrace", &[]);
    let found = &report["findings"][0];
    assert_has(found, json!({ "kind": "kernel_heap", "count": 54_665 }));
    says(found, "filled 6.92 MiB of its 8 MiB (86.5%)");
    assert_eq!(found["moment"]["events"], report["at"]["events"]);
    assert_has(heap(&report, "kernel"), json!({ "live_blocks": 45_335, "used": 45_335 * 160 }));
}

#[test]
fn a_setting_that_fails_too_gives_way_to_the_search() {
    says(&findings("traces/cases/fragmented.ghtrace")[0], "`gpuheap-top whatif` tries");
}

#[test]
fn the_demo_leads_with_what_its_sessions_strand() {
    let first = &findings("traces/demo.ghtrace")[0];
    assert_has(
        first,
        json!({ "kind": "pinned", "site": "gpuheap_top::workload::server::keep_session" }),
    );
    says(first, "255 MiB of free memory");
}
