//! The traces that ship are version 1 files from a real GPU. Every release must open them, whole.

use gpuheap_top::model::{Model, Step};
use gpuheap_top::trace::Trace;
use serde_json::json;

use crate::support::{MIB, Scratch, assert_has, heap, source};

#[test]
fn every_recording_opens_whole_and_adds_up() {
    let files = ["traces", "traces/cases"]
        .into_iter()
        .flat_map(|folder| source(folder).read_dir().unwrap());
    let paths = files.map(|entry| entry.unwrap().path()).filter(|path| Trace::is_one(path));
    let mut bytes = 0;
    for path in paths {
        let mut trace = Trace::open(&path).unwrap();
        trace.verify().unwrap();
        let last = trace.replay(&mut |_: &Step, _: &Model| {}).unwrap();
        assert!(trace.is_whole() && last.moment() == trace.end(), "{path:?}");
        let peak = trace.model_at(trace.summary().unwrap().peak().events).unwrap();
        assert_eq!((peak.check(), last.before_teardown().check()), (Ok(()), Ok(())), "{path:?}");
        bytes += path.metadata().unwrap().len();
    }
    assert!((1_000_000..5_000_000).contains(&bytes), "{bytes}");
}

#[test]
fn recordings_keep_their_figures() {
    let report = |name: &str| {
        Scratch::new().report(source(&format!("traces/{name}.ghtrace")).to_str().unwrap(), "end")
    };
    assert_has(
        heap(&report("churn"), "driver"),
        json!({ "allocs": 14, "frees": 14, "live_blocks": 0, "peak": { "used": 32768 } }),
    );
    assert_has(
        heap(&report("strand"), "driver"),
        json!({ "used": 16 * MIB, "stranded": 496 * MIB }),
    );
    let demo = report("demo");
    assert_has(
        heap(&demo, "kernel"),
        json!({ "allocs": 7236, "frees": 7151, "reserved": 8 * MIB }),
    );
    assert_has(&demo["kernels"][0], json!({ "name": "grow_nodes", "launches": 8 }));
    assert_has(&demo["ledgers"][0], json!({ "total": 1078 * MIB, "unexplained": 0 }));
}
