//! Fork, exec and spawn into one trace, and the traces of several ranks as one.

use serde_json::{Value, json};

use crate::support::{MIB, Scratch, TRACE, assert_has, build, heaps, succeeded};

/// Each driver heap's used MiB and one other field, smallest first.
fn by_size(report: &Value, field: &str) -> Vec<(u64, Value)> {
    let pair = |heap: &Value| (heap["used"].as_u64().unwrap() / MIB, heap[field].clone());
    let mut pairs: Vec<_> = heaps(report, "driver").into_iter().map(pair).collect();
    pairs.sort_by_key(|pair| pair.0);
    pairs
}

#[test]
fn every_process_that_uses_cuda_has_heaps_of_its_own() {
    let scratch = Scratch::new();
    let wrapper = ["record", "-o", TRACE, "--", "sh", "-c", "\"$0\"; true"];
    succeeded(scratch.tool(&wrapper).arg(build::program("family_tree")).output().unwrap());
    let report = scratch.report(TRACE, "end");
    assert_eq!(
        by_size(&report, "device"),
        [(2, 0), (4, 0), (6, 1), (8, 0), (10, 1)].map(|(size, device)| (size, json!(device)))
    );
    let pids = by_size(&report, "pid");
    assert_eq!(
        pids.iter().filter(|(_, pid)| *pid == pids[1].1).map(|(size, _)| *size).collect::<Vec<_>>(),
        [4, 10]
    );
    assert_has(&report, json!({ "events": 5, "complete": true }));
}

#[test]
fn processes_that_follow_each_other_at_once_never_count_together() {
    let scratch = Scratch::new();
    let relay =
        ["record", "-o", TRACE, "--", "sh", "-c", "for _ in $(seq 30); do \"$0\" 0 2; done"];
    succeeded(scratch.tool(&relay).arg(build::program("family_tree")).output().unwrap());
    assert_has(&scratch.report(TRACE, "peak"), json!({ "events": 30, "peak_used": 2 * MIB }));
}

#[test]
fn ranks_write_their_own_traces_which_open_as_one_with_the_worst_first() {
    let scratch = Scratch::new();
    let start = |(rank, visible, size): (&str, &str, &str)| {
        let mut record = scratch.tool(&["record", "-o", "job.{rank}.ghtrace", "--"]);
        record.arg(build::program("family_tree")).args(["0", size]);
        record
            .env("SLURM_PROCID", rank)
            .env("CUDA_VISIBLE_DEVICES", visible)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut rank in [("0", "0", "2"), ("1", "1", "64"), ("2", "0", "8")].map(start) {
        assert!(rank.wait().unwrap().success());
    }
    let report = scratch.stdout(&[
        "report",
        "job.0.ghtrace",
        "job.1.ghtrace",
        "job.2.ghtrace",
        "--format",
        "json",
        "--at",
        "end",
    ]);
    let report: Value = serde_json::from_str(&report).unwrap();
    let sizes: Vec<_> =
        heaps(&report, "driver").iter().map(|heap| heap["used"].as_u64().unwrap() / MIB).collect();
    assert_eq!(sizes, [64, 8, 2]);
    // All three call their card device 0.
    let card = |digits: &str| json!(format!("GPU-{0}{0}-{0}-{0}-{0}-{0}{0}{0}", digits.repeat(2)));
    assert_eq!(
        by_size(&report, "device_uuid"),
        [(2, card("a0")), (8, card("a0")), (64, card("a1"))]
    );
}

#[test]
fn a_trace_holds_allocator_settings_and_no_other_variable() {
    let scratch = Scratch::new()
        .with_env("PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:64")
        .with_env("API_TOKEN", "hunter2");
    scratch.record("plain", &["churn"]);
    let catalog =
        format!("{:?}", gpuheap_top::trace::Trace::open(&scratch.path(TRACE)).unwrap().catalog());
    assert!(catalog.contains("max_split_size_mb:64") && !catalog.contains("hunter2"));
}

#[test]
fn ranks_that_share_a_card_are_each_others_other_processes() {
    let trace = crate::support::source("traces/ranks.ghtrace");
    let report = Scratch::new().report(trace.to_str().unwrap(), "peak");
    let figure = |rank: usize, name: &str| report["ledgers"][rank][name].as_u64().unwrap();
    let card = |rank| figure(rank, "total") + figure(rank, "other_processes");
    assert_eq!(card(0), card(1));
    assert!(figure(0, "other_processes") >= figure(1, "total") && figure(1, "total") > 500 * MIB);
}
