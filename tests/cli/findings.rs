//! The right answers for real recordings.

use serde_json::{Value, json};

use crate::support::{MIB, Scratch, assert_has, source};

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
    for file in own.into_iter().chain(public.into_iter().filter(|file| source(file).exists())) {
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
    says(twice, "a double free");
    says(inside, "512 bytes into a live block of 1 MiB");
}
