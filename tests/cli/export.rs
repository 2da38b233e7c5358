//! Each export, read back by this tool or by the format's own reader.

mod readers;

use std::fs;

use serde_json::{Value, json};

use crate::import::data;
use crate::import::made::{entry, pickle, segment, snapshot};
use crate::support::{MIB, Scratch, assert_has, heap, source, stderr};

const TRAINING: &str = "h100-varlen.default.pickle.gz";
const STATE: [&str; 8] =
    ["live_blocks", "requested", "used", "pending", "stranded", "idle", "reserved", "largest_hole"];

/// Exports to the file `out`.
fn export(file: &str, format: &str, options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.stdout(&[&["export", file, "--format", format, "-o", "out"], options].concat());
    scratch
}

fn strand() -> String {
    source("traces/strand.ghtrace").to_str().unwrap().into()
}

fn live_training() -> String {
    source("traces/torch-training.ghtrace").to_str().unwrap().into()
}

fn states(report: &Value) -> Vec<[Value; STATE.len()]> {
    report["heaps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|heap| STATE.map(|field| heap[field].clone()))
        .collect()
}

/// A report's heaps, but for the file's name.
fn unnamed_heaps(report: &Value) -> Value {
    let mut heaps = report["heaps"].clone();
    heaps.as_array_mut().unwrap().iter_mut().for_each(|heap| heap["process"] = Value::Null);
    heaps
}

fn rows(scratch: &Scratch) -> Vec<Value> {
    let mut reader = csv::Reader::from_path(scratch.path("out")).unwrap();
    let names = reader.headers().unwrap().clone();
    reader.records().map(|row| names.iter().zip(&row.unwrap()).collect()).collect()
}

#[test]
fn a_converted_input_reports_the_same() {
    for name in [TRAINING, "h100-oom.default.pickle", "h100-rmm.dev0.csv"] {
        let scratch = export(&data(name), "ghtrace", &[]);
        assert_eq!(scratch.report("out", "peak"), scratch.report(&data(name), "peak"), "{name}");
    }
}

#[test]
fn a_snapshot_survives_the_round_trip() {
    for name in [
        "h100-varlen.expandable.pickle.gz",
        "h100-oom.default.pickle",
        "h200-streams.default.pickle.gz",
    ] {
        let scratch = export(&data(name), "torch", &[]);
        let (copy, original) = (scratch.report("out", "peak"), scratch.report(&data(name), "peak"));
        assert!(unnamed_heaps(&copy) == unnamed_heaps(&original), "{name}");
        assert_eq!(copy["warnings"], json!([]));
    }
}

#[test]
fn each_device_keeps_its_own_history() {
    let history = |tensors| {
        let tensor = ["alloc", "free_requested", "free_completed"].map(|step| entry(step, 0, MIB));
        let steps = std::iter::repeat_n(tensor, tensors).flatten();
        std::iter::once(entry("segment_alloc", 0, 2 * MIB)).chain(steps).collect::<Value>()
    };
    let segments = [1, 3].map(|device| {
        let mut segment = segment(0, &[("inactive", 2 * MIB, 0)]);
        segment["device"] = json!(device);
        segment
    });
    // Both are too long to be held in memory.
    let traces = json!([[], history(5000), [], history(6000)]);
    let scratch = Scratch::new();
    fs::write(scratch.path("s"), pickle(&json!({ "segments": segments, "device_traces": traces })))
        .unwrap();
    scratch.stdout(&["export", "s", "--format", "torch", "-o", "out"]);
    let copy = scratch.report("out", "end");
    assert_has(&copy["heaps"][0], json!({ "device": 1, "allocs": 5000, "frees": 5000 }));
    assert_has(&copy["heaps"][1], json!({ "device": 3, "allocs": 6000, "frees": 6000 }));
    assert_eq!(copy["warnings"], json!([]));
}

#[test]
fn a_snapshot_of_one_device_needs_no_temporary_file() {
    let scratch = Scratch::new().with_env("TMPDIR", "missing");
    scratch.stdout(&["export", &strand(), "--format", "torch", "-o", "out"]);
    assert!(fs::metadata(scratch.path("out")).unwrap().len() > MIB);
}

#[test]
fn a_drivers_blocks_become_segments_of_their_own() {
    let scratch = export(&strand(), "torch", &[]);
    let (copy, original) = (scratch.report("out", "end"), scratch.report(&strand(), "end"));
    for field in ["allocs", "frees", "live_blocks", "requested", "used"] {
        assert_eq!(heap(&copy, "torch")[field], heap(&original, "driver")[field], "{field}");
    }
    assert_eq!(copy["warnings"], json!([]));
}

#[test]
fn a_range_starts_with_the_state_at_its_start() {
    for (file, formats) in [
        (data("h200-streams.default.pickle.gz"), &["ghtrace", "torch"][..]),
        (data("h100-rmm.dev0.csv"), &["ghtrace"]),
        (strand(), &["ghtrace"]),
        (live_training(), &["ghtrace"]),
    ] {
        let trace = gpuheap_top::import::open(&[file.clone().into()]).unwrap();
        let events: Vec<_> = trace.events(0..u64::MAX).flat_map(Result::unwrap).collect();
        let [from, to] = [1, 2].map(|third| format!("{}ns", events[events.len() * third / 3].time));
        for format in formats {
            let scratch = export(&file, format, &["--from", &from, "--to", &to]);
            let (start, end) = (scratch.report(&file, &from), scratch.report(&file, &to));
            let cut = scratch.report("out", "end");
            assert_eq!(
                (states(&cut), &cut["warnings"]),
                (states(&end), &json!([])),
                "{file} as {format}"
            );
            assert!(cut["events"].as_u64() < end["events"].as_u64());
            if *format == "ghtrace" {
                assert_eq!(states(&scratch.report("out", &from)), states(&start), "{file}");
            }
        }
    }
}

#[test]
fn a_range_keeps_the_ledgers_rows() {
    let trace = gpuheap_top::import::open(&[live_training().into()]).unwrap();
    let from = format!("{}ns", trace.summary().unwrap().peak().time);
    let scratch = export(&live_training(), "ghtrace", &["--from", &from]);
    let rows = |file: &str| scratch.report(file, &from)["ledgers"][0]["rows"].take();
    assert!(rows("out").as_array().unwrap().len() > 2);
    assert_eq!(rows("out"), rows(&live_training()));
}

#[test]
fn csv_has_a_row_for_each_event_and_nothing_for_the_unknown() {
    let rows = rows(&export(&data("h100-rmm.dev0.csv"), "csv", &[]));
    assert_eq!(rows.len(), 768 + 762 + 1);
    let free = json!({
        "time_ns": "49000", "action": "free", "address": "0x7f772a000000", "requested": "14834",
        "thread": "658", "lifetime_ns": "49000", "size": "", "duration_ns": "", "heap_reserved": "",
    });
    assert_has(&rows[2], free);
}

#[test]
fn a_name_is_never_a_formula() {
    let scratch = Scratch::new();
    let mut segment = segment(0, &[("active_allocated", 2 * MIB, 2 * MIB)]);
    segment["blocks"][0]["frames"] =
        json!([{ "filename": " =A1;@B\x1b\n,\".py", "name": "f", "line": 1 }]);
    fs::write(scratch.path("+s"), snapshot(&[segment], &[])).unwrap();
    let rows = rows(&export(scratch.path("+s").to_str().unwrap(), "csv", &[]));
    assert_eq!(
        [&rows[1]["program"], &rows[1]["site"]],
        ["'+s", "' =A1;'@B\u{fffd}\u{fffd},\".py:1"]
    );
}

#[test]
fn a_refusal_leaves_every_file_as_it_was() {
    let scratch = export(&strand(), "ghtrace", &[]);
    let before = fs::read(scratch.path("out")).unwrap();
    for (args, cause) in [
        (&["out", "-o", "out", "--force"][..], "is an input"),
        (&[&strand(), "-o", "out"], "--force"),
        (&["out", "-o", "new", "--from", "2s", "--to", "1s"], "--from is after --to"),
        (&["out", "-o", "new", "--from", "9h"], "after the trace's end"),
        (&["out", "-o", "/dev/full"], "No space left"),
    ] {
        let output = scratch.run(&[&["export", "--format", "csv"], args].concat());
        assert!(
            output.status.code() == Some(2) && stderr(&output).contains(cause),
            "{}",
            stderr(&output)
        );
    }
    assert_eq!(
        (fs::read(scratch.path("out")).unwrap(), fs::read_dir(scratch.path(".")).unwrap().count()),
        (before, 1)
    );
}
