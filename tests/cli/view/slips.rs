//! Command lines that parse as a replay, and were meant as something else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::{BINARY, Scratch, TRACE, source, stderr};

/// A trace and a script, both executable.
fn folder() -> Scratch {
    let scratch = Scratch::new();
    fs::copy(source("traces/strand.ghtrace"), scratch.path(TRACE)).unwrap();
    fs::write(scratch.path("train"), "#!/bin/sh\n").unwrap();
    for name in [TRACE, "train"] {
        fs::set_permissions(scratch.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    scratch
}

#[track_caller]
fn refused(scratch: &Scratch, args: &[&str], text: &str) {
    let output = scratch.run(args);
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains(text), "no `{text}` in: {}", stderr(&output));
}

#[test]
fn a_program_needs_dashes_before_it() {
    let scratch = folder();
    refused(&scratch, &["sh", "train"], "gpuheap-top -- sh ...");
    refused(&scratch, &["./train", "report"], "gpuheap-top -- ./train ...");
    refused(&scratch, &["-o", "new.ghtrace", "./train"], "./train is a program");
    refused(&scratch, &[BINARY, "1", "10"], "is a program: put the command to run after `--`");
    refused(&scratch, &["./sh"], "cannot read ./sh");
}

#[test]
fn a_misspelt_or_misplaced_subcommand_is_suggested() {
    let scratch = folder();
    refused(&scratch, &["reprot", TRACE], "did you mean `gpuheap-top report ...`");
    refused(&scratch, &["recrod", TRACE], "did you mean `gpuheap-top record ...`");
    refused(&scratch, &[TRACE, "report"], "did you mean `gpuheap-top report ...`");
    refused(&scratch, &[TRACE, "diff", TRACE], "did you mean `gpuheap-top diff ...`");
    refused(&scratch, &["demo.ghtrace"], "cannot read demo.ghtrace");
    refused(&scratch, &["xyzzy"], "cannot read xyzzy");
}

#[test]
fn an_output_file_points_to_report() {
    let scratch = folder();
    refused(&scratch, &[TRACE, "-o", "out.txt"], "gpuheap-top report FILE -o OUT");
    assert!(!scratch.path("out.txt").exists());
    scratch.stdout(&["report", TRACE, "-o", "out.txt"]);
    assert!(scratch.path("out.txt").exists());
}

#[test]
fn a_trace_opens_whatever_its_name_and_mode() {
    let scratch = folder();
    for name in ["sh", "reprot"] {
        fs::copy(scratch.path(TRACE), scratch.path(name)).unwrap();
        assert!(scratch.stdout(&[name]).contains("HEAPS"));
    }
}
