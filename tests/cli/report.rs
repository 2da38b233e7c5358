//! The formats of a report, `--fail-on` and `diff`.

mod hostile;
mod html;

use serde_json::{Value, json};

use crate::support::{MIB, Scratch, TRACE, assert_has, source, stderr, succeeded};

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
    let run = record.arg(crate::support::build::program("plain")).arg("failures").output();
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
