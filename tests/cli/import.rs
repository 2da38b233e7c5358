//! PyTorch snapshots and RMM logs, real, changed and hostile.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, source};

/// Checks a folder of inputs against its `expected.json`.
fn check_figures(folder: &Path) {
    let expected = fs::read(folder.join("expected.json")).unwrap();
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    for (name, facts) in expected {
        let report = Scratch::new().report(folder.join(&name).to_str().unwrap(), "end");
        let (heaps, devices) = (report["heaps"].as_array().unwrap(), &facts["devices"]);
        assert_eq!(heaps.len(), devices.as_object().unwrap().len(), "{name}");
        assert!(
            heaps.is_empty() || report["warnings"] == Value::Array(vec![]),
            "{name}: {}",
            report["warnings"]
        );
        for heap in heaps {
            assert_eq!(heap["inferred"], false, "{name}");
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
    let report =
        Scratch::new().report(folder.join("public-inconsistent.pickle").to_str().unwrap(), "end");
    assert!(report["warnings"][0].as_str().unwrap().contains("do not add up"));
}
