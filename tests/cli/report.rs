//! The formats of a report, `--fail-on` and `diff`.

mod hostile;
mod html;
mod moments;
mod outputs;

use gpuheap_top::event::{Fact, ProcessInfo, Registrar};
use gpuheap_top::trace::Writer;
use serde_json::{Value, json};

use crate::import::made::{entry, segment, snapshot};
use crate::support::{MIB, Scratch, TRACE, assert_has, build, source, stderr, succeeded};

fn path(file: &str) -> String {
    source(file).to_str().unwrap().into()
}

const OOM: &str = "tests/data/h100-oom.default.pickle";
const RMM: &str = "tests/data/h100-rmm.dev0.csv";

#[test]
fn text_and_markdown_lead_with_the_finding() {
    for format in ["text", "md"] {
        insta::assert_snapshot!(
            format,
            Scratch::new().stdout(&["report", &path(OOM), "--format", format])
        );
    }
}

#[test]
fn the_format_follows_the_outputs_name_unless_one_is_given() {
    let scratch = Scratch::new();
    for (args, start) in [(&[][..], "<!doctype html>"), (&["--format", "text"], "GPU memory of")] {
        scratch.stdout(&[&["report", &path(OOM), "-o", "out.html"], args].concat());
        assert!(std::fs::read_to_string(scratch.path("out.html")).unwrap().starts_with(start));
    }
}

#[test]
fn what_a_source_lacks_is_unknown() {
    let scratch = Scratch::new();
    let report = scratch.report(&path(RMM), "end");
    assert_has(
        &report["heaps"][0],
        json!({ "reserved": null, "fragmentation": null, "scatter": null }),
    );
    assert_has(&report["heaps"][0]["latency"]["alloc"], json!({ "count": 0, "p50": null }));
    assert_eq!(report["findings"][0]["verdict"], "unknown");
    let refused = scratch.run(&["report", &path(RMM), "--fail-on", "fragmentation>25%"]);
    assert_eq!(refused.status.code(), Some(2));
    assert!(stderr(&refused).contains("does not give that figure"));
}

#[test]
fn rules_set_the_exit_status_and_leave_the_report_whole() {
    let scratch = Scratch::new();
    let rules = [
        ("oom", 1),
        ("any", 1),
        ("leak,stall", 0),
        ("leak,oom", 1),
        ("peak>1GiB", 1),
        ("peak>1800MiB", 0),
        ("peak >= 1800 MiB", 1),
        ("reserved>10GiB", 0),
        ("used>26MiB", 1),
        ("fragmentation>25%", 1),
        ("fragmentation>0.99", 0),
        ("failed>0", 1),
        ("lost>0", 0),
        ("peak", 2),
        ("fragmentation>25", 2),
        ("leaks", 2),
    ];
    for (rule, status) in rules {
        let run = scratch.run(&["report", &path(OOM), "--fail-on", rule]);
        assert_eq!(run.status.code(), Some(status), "{rule}: {}", stderr(&run));
        assert_eq!(
            (run.stdout.is_empty(), run.stderr.is_empty()),
            (status == 2, status == 0),
            "{rule}"
        );
    }
}

#[test]
fn the_bucket_cache_takes_its_settings_and_stops_at_the_moment() {
    let scratch = Scratch::new();
    scratch.record("plain", &["churn"]);
    let cache = |args: &[&str]| {
        let report = scratch.stdout(&[&["report", TRACE, "--format", "json"], args].concat());
        serde_json::from_str::<Value>(&report).unwrap()["heaps"][0]["bucket_cache"].take()
    };
    assert_has(
        &cache(&["--at", "end"]),
        json!({ "hits": 10, "misses": 4, "allocated": 32768, "committed": 0 }),
    );
    assert_has(&cache(&["--at", "peak"]), json!({ "hits": 6, "misses": 4, "committed": 32768 }));
    assert_has(
        &cache(&["--at", "end", "--cache-capacity", "0"]),
        json!({ "hits": 0, "evictions": 14 }),
    );
    assert_has(
        &cache(&["--at", "end", "--cache-largest", "4KiB"]),
        json!({ "bypassed": 14, "hit_rate": null }),
    );
}

#[test]
fn a_recording_ends_with_its_findings_and_the_next_command() {
    let scratch = Scratch::new();
    let mut record = scratch.tool(&["record", "-o", "my run.ghtrace", "--"]);
    let run = record.arg(build::program("plain")).arg("failures").output();
    let said = stderr(&succeeded(run.unwrap()));
    assert!(said.contains("oom (full): cudaMalloc of 160 GiB"), "{said}");
    assert!(said.ends_with("gpuheap-top report 'my run.ghtrace'\n"), "{said}");
}

#[test]
fn diff_compares_moments_and_files_by_site_and_bucket() {
    let (scratch, file) = (Scratch::new(), path(OOM));
    let diff = |a: &str, b: &str| -> Value {
        serde_json::from_str(&scratch.stdout(&["diff", a, b, "--format", "json"])).unwrap()
    };
    let (peak, oom) = (format!("{file}@peak"), format!("{file}@oom"));
    let moments = diff(&peak, &oom);
    assert_has(
        &moments["sites"][1],
        json!({ "site": "workload.py:20", "bytes": 27 * MIB, "blocks": 9 }),
    );
    assert_has(&moments["buckets"][0], json!({ "size": 210_913_792, "bytes": -1800 * MIB as i64 }));
    assert!(scratch.stdout(&["diff", &peak, &oom]).contains("Live memory shrank by 1.73 GiB."));

    std::fs::copy(&file, scratch.path("copy@end")).unwrap();
    assert_has(&diff(&file, "copy@end"), json!({ "sites": [], "buckets": [] }));
    let refused = scratch.run(&["diff", &file, &format!("{file}@noon")]);
    assert!(refused.status.code() == Some(2) && stderr(&refused).contains("write peak, end, oom"));
}

#[test]
fn a_gate_does_not_pass_on_missing_evidence() {
    let (scratch, whole) = (Scratch::new(), path("traces/strand.ghtrace"));
    let mut bytes = std::fs::read(&whole).unwrap();
    std::fs::write(scratch.path("cut"), &bytes[..40_000]).unwrap();
    bytes[2000..40_000].fill(0xff);
    std::fs::write(scratch.path("damaged"), bytes).unwrap();
    scratch.stdout(&["record", "-o", "empty", "--", "true"]);
    let lossy = std::fs::File::create(scratch.path("lossy")).unwrap();
    let mut history = Registrar::new(Writer::new(lossy).unwrap());
    let process = history.process(ProcessInfo::default());
    history.event(0, Fact::Lost { process, count: 3 });
    history.sink.finish().unwrap();
    let gate = |files: &[&str], rule, status, said: &str| {
        let run = scratch.run(&[&["report", "--fail-on", rule], files].concat());
        assert_eq!(run.status.code(), Some(status), "{files:?}: {}", stderr(&run));
        assert!(stderr(&run).contains(said) && !run.stdout.is_empty(), "{}", stderr(&run));
    };
    gate(&[&whole], "oom", 0, "");
    gate(&["cut"], "pinned", 2, "cut short");
    gate(&["damaged"], "oom", 2, "damaged");
    gate(&["lossy"], "leak", 2, "3 calls could not be recorded");
    gate(&["empty"], "any", 2, "nothing was recorded");
    gate(&[&whole, "cut"], "oom", 2, "cut short");
    gate(&[&whole, "cut"], "pinned", 1, "failed on `pinned`");
    scratch.stdout(&["report", "cut"]);

    gate(&[&whole, "empty"], "oom", 2, "empty: nothing was recorded");
    scratch.stdout(&["export", &whole, "empty", "--format", "ghtrace", "-o", "merged"]);
    gate(&["merged"], "oom", 2, "empty: nothing was recorded");

    // Without a linked image to give, the stand-in's linker refuses, and the kernels are uncovered.
    let mut record = scratch.tool(&["record", "-o", TRACE, "--", "sh", "-c"]);
    record.arg(r#""$0" churn && "$1" calls "$2""#).args(["plain", "kernels"].map(build::program));
    succeeded(record.arg(path("tests/images/rows.fatbin")).output().unwrap());
    for rule in ["any", "kernel_heap", "oom,bad_free", "peak>1GiB", "failed>0", "lost>0"] {
        gate(&[TRACE], rule, 2, "in-kernel heap calls of");
    }
    gate(&[TRACE], "oom,leak,pinned,stall,churn,reserved>1GiB", 0, "");

    let segments = [segment(0, &[("active_allocated", 2 * MIB, 2 * MIB)])];
    std::fs::write(scratch.path("still"), snapshot(&segments, &[])).unwrap();
    for rule in ["any", "oom", "leak", "failed>0", "peak>1GiB"] {
        gate(&["still"], rule, 2, "_record_memory_history");
    }
    std::fs::write(scratch.path("marked"), snapshot(&segments, &[entry("snapshot", 0, 0)]))
        .unwrap();
    gate(&["marked"], "oom", 2, "_record_memory_history");
    gate(&["still"], "pinned,used>1GiB,reserved>1GiB,fragmentation>50%", 0, "");

    scratch.stdout(&["export", "cut", "--format", "ghtrace", "-o", "copy"]);
    assert_eq!(
        scratch.report("copy", "end")["warnings"],
        json!(["its source was cut short or damaged"])
    );

    let old = build::compile("tests/programs/old_version.c", "old_version", &["-l:libcuda.so.1"]);
    succeeded(scratch.tool(&["record", "-o", "old", "--"]).arg(old).output().unwrap());
    gate(&["old"], "oom", 2, "calls of cuMemAlloc are not recorded");
}

#[test]
fn a_report_gives_the_time_that_was_asked_for() {
    let (scratch, file) = (Scratch::new(), path("traces/cases/fragmented.ghtrace"));
    let text = |at| scratch.stdout(&["report", &file, "--at", at]);
    assert!(text("7").contains("Sizes are of the moment at 7 s."));
    assert!(text("20s").contains("at 20 s, after the trace's end."));
    assert_eq!(scratch.report(&file, "7")["at"]["time"], 7_000_000_000u64);
}

#[test]
fn a_file_that_is_named_twice_counts_once() {
    let (scratch, file) = (Scratch::new(), path("traces/churn.ghtrace"));
    std::os::unix::fs::symlink(&file, scratch.path("link")).unwrap();
    assert_eq!(
        scratch.stdout(&["report", &file, "link", &file]),
        scratch.stdout(&["report", &file])
    );
}

#[test]
fn standard_input_is_never_overwritten() {
    let scratch = Scratch::new();
    std::fs::copy(path(OOM), scratch.path("in")).unwrap();
    let input = std::fs::File::open(scratch.path("in")).unwrap();
    let run = scratch.tool(&["report", "-", "-o", "in"]).stdin(input).output().unwrap();
    assert!(stderr(&run).contains("in is an input"), "{}", stderr(&run));
}
