//! PyTorch snapshots and RMM logs: real ones, changed ones and hostile ones.

pub mod limits;
pub mod made;
mod rmm;
mod snapshots;

use std::fs;
use std::path::Path;

use gpuheap_top::event::Gap;
use serde_json::{Map, Value, json};

use crate::support::{BINARY, Scratch, source, stderr, succeeded};

/// A folder's `expected.json`.
pub fn expected(folder: &Path) -> Map<String, Value> {
    serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap()
}

/// The path of a file in `tests/data`.
pub fn data(name: &str) -> String {
    source("tests/data").join(name).to_str().unwrap().into()
}

fn report_on(name: &str, content: impl AsRef<[u8]>) -> Value {
    let scratch = Scratch::new();
    fs::write(scratch.path(name), content).unwrap();
    scratch.report(name, "end")
}

/// The message with which an input is refused under the memory cap.
fn refusal(content: impl AsRef<[u8]>) -> String {
    let scratch = Scratch::new();
    fs::write(scratch.path("input"), content).unwrap();
    let output = scratch.run_capped(&["report", "input"]);
    assert_eq!(output.status.code(), Some(2), "{}", stderr(&output));
    stderr(&output)
}

#[track_caller]
fn assert_refused(content: impl AsRef<[u8]>, cause: &str) {
    let message = refusal(content);
    assert!(message.contains(cause), "`{cause}` is not in: {message}");
}

fn check_figures(folder: &Path) {
    for (name, facts) in expected(folder) {
        let report = Scratch::new().report(folder.join(&name).to_str().unwrap(), "end");
        let (heaps, devices) = (report["heaps"].as_array().unwrap(), &facts["devices"]);
        assert_eq!(heaps.len(), devices.as_object().unwrap().len(), "{name}");
        let warnings = if report["events"] == 0 { json!([Gap::NO_HISTORY]) } else { json!([]) };
        for heap in heaps {
            assert_eq!(
                (&report["warnings"], &heap["inferred"]),
                (&warnings, &json!(false)),
                "{name}"
            );
            for (field, figure) in devices[heap["device"].to_string()].as_object().unwrap() {
                let path = format!("/{}", field.replace('.', "/"));
                assert_eq!(heap.pointer(&path), Some(figure), "{name}: {field}");
            }
        }
    }
}

#[test]
fn recorded_inputs_give_their_real_figures() {
    check_figures(&source("tests/data"));
}

#[test]
fn public_snapshots_of_every_age_give_their_figures() {
    let folder = source("../shared/inputs");
    if !folder.exists() {
        return eprintln!("skipped: the public snapshots are not beside the checkout");
    }
    check_figures(&folder);
    let uneven = folder.join("public-inconsistent.pickle");
    let report = Scratch::new().report(uneven.to_str().unwrap(), "end");
    assert!(report["warnings"][0].as_str().unwrap().contains("do not add up"));
}

#[test]
fn an_input_is_told_by_its_content_even_from_a_pipe() {
    let scratch = Scratch::new();
    for (file, kind) in [
        (data("h100-oom.default.pickle"), "torch"),
        (data("h100-rmm.dev0.csv"), "rmm"),
        (source("traces/strand.ghtrace").to_str().unwrap().into(), "driver"),
    ] {
        let piped = ["-c", "gzip <\"$1\" | \"$0\" report - --format json", BINARY, &file];
        let output = succeeded(scratch.command("sh").args(piped).output().unwrap());
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (&report["heaps"][0]["kind"], &report["complete"]),
            (&json!(kind), &json!(true))
        );
    }
    assert_refused("", "it is empty");
    assert_refused("hello\n", "it is not a gpuheap-top trace, a PyTorch snapshot");
}
