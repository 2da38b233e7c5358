//! The formats' own readers, which `.ci/needs/formats.sh` installs.

use serde_json::{Value, json};

use super::{TRAINING, export, strand, unnamed_heaps};
use crate::import::data;
use crate::support::{Scratch, assert_has, heap, source, succeeded};

const PEAK_USED: u64 = 2_008_948_224;
const PEAK_RESERVED: u64 = 3_317_694_464;

fn tool(name: &str) -> Option<String> {
    let variable = format!("GPUHEAP_TOP_TEST_{name}");
    let path = std::env::var(&variable).ok();
    if path.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{variable} is not set");
        eprintln!("skipped: {variable} is not set");
    }
    path
}

fn read(scratch: &Scratch, args: &[&str]) -> Option<Value> {
    let mut python = scratch.command(tool("READERS")?);
    let output = python.arg(source("tests/cli/export/readers.py")).args(args).output().unwrap();
    Some(serde_json::from_slice(&succeeded(output).stdout).unwrap())
}

#[test]
fn perfetto_gets_counters_calls_and_ranges() {
    let Some(found) = read(&export(&data(TRAINING), "perfetto", &[]), &["perfetto"]) else {
        return;
    };
    let peaks = json!({ "torch heap on device 0: used": PEAK_USED, "torch heap on device 0: reserved": PEAK_RESERVED });
    let counts = json!({ "alloc": 3279, "free": 3276, "Optimizer.step#AdamW.step": 12 });
    assert_has(&found, json!({ "peaks": peaks, "counts": counts, "open": 0 }));

    let scratch = export(&strand(), "perfetto", &[]);
    let allocs = heap(&scratch.report(&strand(), "end"), "driver")["allocs"].clone();
    assert_has(
        &read(&scratch, &["perfetto"]).unwrap(),
        json!({ "counts": { "cudaMalloc": allocs }, "open": 0 }),
    );
}

#[test]
fn pprof_ranks_the_lines_at_the_peak() {
    let Some(go) = tool("GO") else { return };
    let scratch = export(&data(TRAINING), "pprof", &[]);
    let top = |option: &str| {
        let output =
            scratch.command(&go).args(["tool", "pprof", "-top", "-lines", option, "out"]).output();
        String::from_utf8(succeeded(output.unwrap()).stdout).unwrap()
    };
    let bytes = top("-unit=B");
    assert!(
        bytes.contains(&format!("of {PEAK_USED}B total")) && bytes.contains("workload.py:"),
        "{bytes}"
    );
    assert!(top("-sample_index=alloc_objects").contains("of 3279 total"));
}

#[test]
fn duckdb_runs_the_documented_query_and_sees_the_same_rows_in_csv() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("fleet")).unwrap();
    for (name, format, out) in [
        (TRAINING, "parquet", "fleet/a.parquet"),
        ("h100-oom.default.pickle", "parquet", "fleet/b.parquet"),
        (TRAINING, "csv", "a.csv"),
    ] {
        scratch.stdout(&["export", &data(name), "--format", format, "-o", out]);
    }
    let docs = std::fs::read_to_string(source("docs/exports.md")).unwrap();
    let query = docs.split("```sql").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let Some(found) = read(&scratch, &["tables", query]) else { return };
    let fleet = json!([
        ["fleet/a.parquet", null, null, 0, PEAK_USED, PEAK_RESERVED, 0],
        ["fleet/b.parquet", null, null, 0, 1_887_436_800, 1_887_436_800, 1],
    ]);
    assert_eq!(found, json!({ "query": fleet, "rows": 51 + 3279 + 3276, "csv_is_equal": true }));
}

#[test]
fn pytorch_describes_a_snapshot_as_it_does_the_original() {
    let Some(memory_viz) = tool("MEMORY_VIZ") else { return };
    let original = data("h200-experts.default.pickle.gz");
    let Some(found) = read(&export(&original, "torch", &[]), &["torch", &memory_viz, &original])
    else {
        return;
    };
    assert_eq!(found[0], found[1]);
    assert!(found[0]["segments"].as_str().unwrap().contains("total_reserved"));
}

#[test]
fn snapshots_are_read_in_every_protocol_that_python_writes() {
    let (scratch, original) = (Scratch::new(), data("h200-experts.default.pickle.gz"));
    let Some(names) = read(&scratch, &["protocols", &original]) else { return };
    let expected = unnamed_heaps(&scratch.report(&original, "peak"));
    assert_eq!(names.as_array().unwrap().len(), 9);
    for name in names.as_array().unwrap() {
        assert!(
            unnamed_heaps(&scratch.report(name.as_str().unwrap(), "peak")) == expected,
            "{name}"
        );
    }
}
