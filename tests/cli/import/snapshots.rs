use std::fs;

use gpuheap_top::event::{Fact, Language};
use gpuheap_top::trace::Trace;
use serde_json::json;

use super::made::{BASE, entry, pickle, segment, snapshot};
use super::{data, report_on};
use crate::support::{MIB, Scratch, assert_has, heap};

const LIVE: &str = "active_allocated";

fn open(content: &[u8]) -> Trace {
    let scratch = Scratch::new();
    fs::write(scratch.path("s"), content).unwrap();
    gpuheap_top::import::open(&[scratch.path("s")]).unwrap()
}

#[test]
fn a_bare_list_of_segments_has_no_requested_sizes() {
    let blocks = [
        json!({ "size": 512, "state": LIVE }),
        json!({ "size": 2 * MIB - 512, "state": "inactive" }),
    ];
    let segments =
        json!([{ "device": 3, "address": BASE, "total_size": 2 * MIB, "blocks": blocks }]);
    let figures = json!({ "device": 3, "requested": null, "used": 512, "stranded": 2 * MIB - 512 });
    assert_has(heap(&report_on("s", pickle(&segments)), "torch"), figures);
}

#[test]
fn an_old_block_has_its_request_and_stack_in_its_history() {
    let past = json!([{ "addr": BASE, "real_size": 100, "frames": super::made::frames(7) }]);
    let mut segment = segment(0, &[(LIVE, 512, 0), ("inactive", 2 * MIB - 512, 0)]);
    segment["blocks"][0] = json!({ "size": 512, "state": LIVE, "history": past });
    let trace = open(&snapshot(&[segment], &[]));
    let model = trace.model_at(u64::MAX).unwrap();
    let block = model.heaps()[0].block(BASE).unwrap();
    assert_eq!((block.requested, block.used), (100, 512));
    assert_eq!(trace.catalog().stack(block.stack).next().unwrap().line, Some(7));
}

#[test]
fn a_history_that_starts_midway_is_worked_out_from_its_end() {
    // The first segment's one block was not split, since only 1 MiB would have been left.
    let history = [
        entry("free_requested", 0, 19 * MIB),
        entry("free_completed", 0, 19 * MIB),
        entry("segment_free", 0, 20 * MIB),
        entry("alloc", 104 * MIB, 3 * MIB - 1),
    ];
    let kept = segment(
        100 * MIB,
        &[(LIVE, 4 * MIB, 4 * MIB), (LIVE, 3 * MIB, 3 * MIB - 1), ("inactive", 13 * MIB, 9)],
    );
    let report = report_on("s", snapshot(&[kept], &history));
    let peak = json!({ "requested": 23 * MIB, "used": 24 * MIB, "reserved": 40 * MIB });
    assert_has(
        heap(&report, "torch"),
        json!({ "allocs": 1, "frees": 1, "used": 7 * MIB, "peak": peak }),
    );
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn pending_frees_are_neither_used_nor_free() {
    for state in ["active_pending_free", "active_awaiting_free"] {
        let history = [entry("alloc", 0, 4 * MIB), entry("free_requested", 0, 4 * MIB)];
        let segments = [segment(0, &[(state, 4 * MIB, 4 * MIB), ("inactive", 16 * MIB, 0)])];
        let report = report_on("s", snapshot(&segments, &history));
        assert_has(
            heap(&report, "torch"),
            json!({ "used": 0, "pending": 4 * MIB, "frees": 1, "idle": 0 }),
        );
        assert_eq!(report["warnings"], json!([]));
    }
}

#[test]
fn either_half_of_a_free_may_be_missing() {
    for action in ["free_requested", "free_completed"] {
        let history = [entry("alloc", 0, 100), entry(action, 0, 100)];
        let report =
            report_on("s", snapshot(&[segment(0, &[("inactive", 2 * MIB, 100)])], &history));
        assert_has(heap(&report, "torch"), json!({ "frees": 1, "pending": 0, "idle": 2 * MIB }));
        assert_eq!(report["warnings"], json!([]));
    }
}

#[test]
fn the_final_state_wins_over_a_history_that_stopped_early() {
    let history = [entry("segment_alloc", 0, 20 * MIB), entry("alloc", 0, 2 * MIB)];
    let report =
        report_on("s", snapshot(&[segment(100 * MIB, &[(LIVE, 30 * MIB, 30 * MIB)])], &history));
    assert_has(
        heap(&report, "torch"),
        json!({ "live_blocks": 1, "used": 30 * MIB, "reserved": 30 * MIB }),
    );
    assert!(report["warnings"][0].as_str().unwrap().contains("disagree"));
}

#[test]
fn unmapped_pages_are_put_back_for_the_start() {
    let mut kept = segment(0, &[(LIVE, 5 * MIB, 5 * MIB), ("inactive", 15 * MIB, 0)]);
    kept["is_expandable"] = json!(true);
    let trace = open(&snapshot(&[kept], &[entry("segment_unmap", 20 * MIB, 40 * MIB)]));
    let survey = trace.model_at(trace.end().events - 1).unwrap().heaps()[0].survey();
    assert_eq!((survey.regions.len(), survey.figures.idle), (1, Some(40 * MIB)));
    assert_eq!(survey.figures.largest_hole, Some(55 * MIB));
}

#[test]
fn rounding_follows_the_snapshots_settings() {
    let history = [entry("alloc", 0, 5 * MIB + 1), entry("free_completed", 0, 5 * MIB + 1)];
    let report = report_on(
        "s",
        pickle(&json!({
            "segments": [segment(0, &[("inactive", 20 * MIB, 0)])], "device_traces": [history],
            "allocator_settings": { "PYTORCH_CUDA_ALLOC_CONF": "roundup_power2_divisions:2", "max_split_size": -1 },
        })),
    );
    assert_eq!(heap(&report, "torch")["peak"]["used"], 6 * MIB);
}

#[test]
fn devices_merge_by_time() {
    let on = |device: u32, times: [u64; 2]| {
        let mut segment = segment(0, &[("inactive", 2 * MIB, 0)]);
        let mut history = [entry("alloc", 0, 512), entry("free_completed", 0, 512)];
        segment["device"] = json!(device);
        history.iter_mut().zip(times).for_each(|(entry, time)| entry["time_us"] = json!(time));
        (segment, history)
    };
    let (first, second) = (on(0, [10, 30]), on(2, [20, 40]));
    let both = json!({ "segments": [first.0, second.0], "device_traces": [first.1, [], second.1] });
    let trace = open(&pickle(&both));
    assert_eq!((trace.summary().unwrap().peak_used(), trace.end().time), (1024, 30_000));
    assert_eq!(trace.catalog().heaps.iter().map(|heap| heap.device).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn frames_get_their_language() {
    let mut segment = segment(0, &[(LIVE, 2 * MIB, 2 * MIB)]);
    let frames =
        [("??", 0), ("Module.cpp", 31), ("/lib/libc.so.6", 0), ("<string>", 1), ("C:\\a.py", 4)];
    let frames = frames.map(|(file, line)| json!({ "filename": file, "name": "f", "line": line }));
    segment["blocks"][0]["frames"] = json!(frames);
    let trace = open(&snapshot(&[segment], &[]));
    let frames = &trace.catalog().frames;
    let is_python = |file| {
        frames.iter().any(|f| f.file.as_deref() == Some(file) && f.language == Language::Python)
    };
    assert_eq!(["Module.cpp", "<string>", "C:\\a.py"].map(is_python), [false, true, true]);
    assert_eq!(
        (&frames[0].file, frames[0].line, frames[0].language),
        (&None, None, Language::Native)
    );
    assert_eq!(frames[2].library.as_deref(), Some("/lib/libc.so.6"));
}

#[test]
fn a_retry_is_told_from_empty_cache() {
    let retries = |name| {
        let trace = gpuheap_top::import::open(&[data(name).into()]).unwrap();
        let events = trace.events(0..u64::MAX).flat_map(Result::unwrap);
        events.filter(|event| matches!(event.action.fact(), Some(Fact::Squeezed { .. }))).count()
    };
    // PyTorch's `num_alloc_retries` for the two runs.
    assert_eq!(
        ["h200-streams.default.pickle.gz", "h200-experts.default.pickle.gz"].map(retries),
        [2, 0]
    );
}

#[test]
fn annotations_become_ranges() {
    let trace = gpuheap_top::import::open(&[data("h100-varlen.default.pickle.gz").into()]).unwrap();
    let marks = trace.summary().unwrap().marks;
    assert_eq!(
        (marks.len(), marks[0].1.name.as_str()),
        (48, "Optimizer.zero_grad#AdamW.zero_grad")
    );
}
