//! What `-o` writes, and what it spares.

use std::fs;

use super::{OOM, RMM, path};
use crate::support::{Scratch, stderr};

#[test]
fn a_snapshot_or_a_log_is_overwritten_only_by_force_but_an_export_freely() {
    let (scratch, strand) = (Scratch::new(), path("traces/strand.ghtrace"));
    for recording in [OOM, RMM, "tests/data/h200-pool.csv.gz"].map(path) {
        fs::copy(&recording, scratch.path("old")).unwrap();
        assert!(stderr(&scratch.run(&["report", &strand, "-o", "old"])).contains("--force"));
        assert_eq!(fs::read(scratch.path("old")).unwrap(), fs::read(&recording).unwrap());
        scratch.stdout(&["report", &strand, "-o", "old", "--force"]);
    }
    for format in ["torch", "csv", "torch"] {
        scratch.stdout(&["export", &strand, "--format", format, "-o", "old"]);
    }
}

#[test]
fn the_ending_decides_the_format_of_every_command() {
    let (scratch, file) = (Scratch::new(), path(OOM));
    for command in [&["report", &file][..], &["diff", &file, &file], &["whatif", &file]] {
        scratch.stdout(&[command, &["-o", "out.json"]].concat());
        let json: serde_json::Value =
            serde_json::from_slice(&fs::read(scratch.path("out.json")).unwrap()).unwrap();
        assert_eq!(json["schema"], 1);
    }
}

#[test]
fn a_replay_without_a_terminal_keeps_the_caches_settings() {
    let said = Scratch::new().stdout(&["--cache-capacity", "1GiB", &path("traces/strand.ghtrace")]);
    assert!(said.contains("A bucket cache of 1 GiB"), "{said}");
}
