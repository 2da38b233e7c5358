//! The peak, the first OOM and the end, where a trace is cut, merged or over.

use gpuheap_top::event::{
    Api, Call, Fact, Failure, HeapInfo, HeapKind, Layout, ProcessInfo, Registrar,
};
use gpuheap_top::export::Source;
use gpuheap_top::trace::{Trace, Writer};
use serde_json::Value;

use super::path;
use crate::support::{Scratch, heap, source, stderr};

fn diff(scratch: &Scratch, a: &str, b: &str) -> Value {
    serde_json::from_str(&scratch.stdout(&["diff", a, b, "--format", "json"])).unwrap()
}

#[test]
fn a_driver_block_that_is_live_where_a_trace_is_cut_makes_the_peak() {
    let (scratch, whole) = (Scratch::new(), path("traces/cases/held-by-jax.ghtrace"));
    scratch.stdout(&["export", &whole, "--to", "4.5s", "--format", "ghtrace", "-o", "cut"]);
    let report = scratch.report("cut", "peak");
    assert!(report["peak_used"].as_u64() > Some(59 << 30), "{}", report["peak_used"]);
}

#[test]
fn the_programs_own_refusal_beside_a_framework_is_the_oom_of_every_command() {
    let scratch = Scratch::new();
    let mut history =
        Registrar::new(Writer::new(std::fs::File::create(scratch.path("t")).unwrap()).unwrap());
    let process = history.process(ProcessInfo::default());
    let heap = history.heap(HeapInfo::new(process, 0, HeapKind::Driver, Layout::Pages(2 << 20)));
    history.heap(HeapInfo {
        nested: true,
        ..HeapInfo::new(process, 0, HeapKind::Torch, Layout::Regions)
    });
    let (error, call) = (Failure::OUT_OF_MEMORY, Call { api: Api::CudaMalloc, ..Call::default() });
    history.event(
        5,
        Fact::Failed(Failure {
            heap,
            requested: 1 << 40,
            stream: 0,
            error,
            device_free: None,
            call,
        }),
    );
    history.sink.finish().unwrap();
    assert_eq!(scratch.report("t", "oom")["at"]["events"], 1);
    assert_eq!(diff(&scratch, "t@oom", "t@end")["a"], "t@oom");
}

#[test]
fn a_time_after_the_programs_end_is_warned_of() {
    let (scratch, leak) = (Scratch::new(), path("traces/cases/reference-cycle.ghtrace"));
    let warnings = |time| {
        diff(&scratch, &format!("{leak}@{time}"), &format!("{leak}@end"))["warnings"].to_string()
    };
    assert_eq!(warnings("4s"), "[]");
    assert!(warnings("5s").contains("was shutting down") && warnings("10s").contains("had ended"));
    assert!(scratch.report(&leak, "5s")["warnings"].to_string().contains("was shutting down"));
    let export = scratch.run(&["export", &leak, "--format", "pprof", "--at", "10s", "-o", "out"]);
    assert!(stderr(&export).contains("had ended"));
}

#[test]
fn diff_and_report_agree_on_a_kernel_heaps_stranded_bytes() {
    let (scratch, file) = (Scratch::new(), path("traces/cases/unchecked-null.ghtrace"));
    let diff = diff(&scratch, &file, &file);
    let is_wanted = |total: &&Value| total["heap"] == "kernel" && total["figure"] == "stranded";
    let total = diff["totals"].as_array().unwrap().iter().find(is_wanted).unwrap();
    assert!(total["a"].is_u64());
    assert_eq!(total["a"], heap(&scratch.report(&file, "peak"), "kernel")["stranded"]);
}

#[test]
fn a_merge_has_the_status_of_the_command_that_failed() {
    let scratch = Scratch::new();
    scratch.run(&["record", "-o", "failed", "--", "sh", "-c", "exit 3"]);
    scratch.stdout(&["record", "-o", "later", "--", "true"]);
    scratch.stdout(&["export", "failed", "later", "--format", "ghtrace", "-o", "both"]);
    assert_eq!(scratch.report("both", "end")["exit_code"], 3);
}

#[test]
fn a_cut_has_its_peak_after_its_start_and_no_higher_than_the_whole() {
    for file in ["torch-training", "ranks", "cases/fragmented", "cases/new-streams"] {
        let whole = Trace::open(&source(&format!("traces/{file}.ghtrace"))).unwrap();
        let (summary, end) = (whole.summary().unwrap(), whole.end().time);
        let around_peak = [summary.peak().time, summary.peak().time + 1];
        for from in (1..20).map(|step| end / 20 * step).chain(around_peak) {
            let cut = Source { trace: &whole, reached: &|_| {} }.between(from, end).unwrap();
            let own = cut.summary().unwrap();
            assert!(own.peak_used() <= summary.peak_used(), "{file} from {from}");
            assert!(
                own.peak_used() == summary.peak_used() || from > summary.peak().time,
                "{file} from {from}"
            );
            let has_blocks =
                whole.model_at(whole.position_at(from).unwrap()).unwrap().block_count() > 0;
            assert!(own.peak().time >= from || !has_blocks, "{file} from {from}");
        }
    }
}
