//! `record` from end to end: the real agent, ring and recorder.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::{
    BINARY, MIB, Scratch, TRACE, assert_has, build, eventually, heap, source, stderr, succeeded,
};

#[test]
fn churn_is_counted_exactly() {
    let report = Scratch::new().record("plain", &["churn"]);
    assert_has(
        &report,
        json!({ "schema": 1, "events": 28, "lost_events": 0, "complete": true, "warnings": [] }),
    );
    let driver = heap(&report, "driver");
    assert_has(
        driver,
        json!({
            "allocs": 14, "frees": 14, "failed": 0, "live_blocks": 0, "used": 0, "reserved": 0,
            "peak": { "requested": 32768, "used": 32768, "reserved": 2 * MIB },
            "latency": { "alloc": { "count": 14 }, "free": { "count": 14 } },
        }),
    );
    assert_eq!(driver["buckets"].as_array().unwrap().len(), 85);
    assert_has(&driver["buckets"][5], json!({ "size": 8192, "allocs": 14, "live_blocks": 0 }));
}

#[test]
fn scattered_survivors_strand_their_pages() {
    let scratch = Scratch::new();
    let end = scratch.record("plain", &["strand"]);
    let figures = json!({ "used": 16 * MIB, "stranded": 496 * MIB, "idle": 0, "reserved": 512 * MIB, "largest_hole": 31 * 65536 });
    assert_has(heap(&end, "driver"), figures);
    assert_has(
        heap(&scratch.report(TRACE, "peak"), "driver"),
        json!({ "used": 512 * MIB, "stranded": 0 }),
    );
}

/// 1.2 million records, through a ring of 262,144.
#[test]
fn threads_that_reuse_addresses_lose_nothing_in_a_burst() {
    let report = Scratch::new().record("plain", &["threads", "8", "50000"]);
    assert_has(
        &report,
        json!({ "events": 800_000, "lost_events": 0, "complete": true, "warnings": [] }),
    );
    let counts = json!({ "allocs": 400_000, "frees": 400_000, "bad_frees": 0, "live_blocks": 0, "latency": { "free": { "count": 400_000 } } });
    assert_has(heap(&report, "driver"), counts);
}

#[test]
fn failures_are_recorded_and_change_no_total() {
    let report = Scratch::new().record("plain", &["failures"]);
    assert_has(
        heap(&report, "driver"),
        json!({ "allocs": 2, "frees": 1, "failed": 1, "bad_frees": 2, "used": MIB }),
    );
}

#[test]
fn a_free_comes_before_the_allocation_that_overtakes_it() {
    let report = Scratch::new().record("plain", &["overtake", "0"]);
    let driver = heap(&report, "driver");
    assert_has(driver, json!({ "allocs": 2, "frees": 1, "bad_frees": 0, "used": 4 * MIB }));
    assert!(driver["latency"]["free"]["max"].as_u64().unwrap() >= 300_000_000);

    let report = Scratch::new().record("plain", &["overtake", "512"]);
    assert_has(
        heap(&report, "driver"),
        json!({ "allocs": 2, "frees": 0, "bad_frees": 1, "used": 8 * MIB }),
    );
}

#[test]
fn the_command_keeps_its_streams_and_status() {
    let scratch = Scratch::new();
    let mut record =
        scratch.tool(&["record", "-o", TRACE, "--", "sh", "-c", "cat; echo oops >&2; exit 7"]);
    let mut child =
        record.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"typed").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"typed"[..]));
    let said = stderr(&output);
    assert!(
        said.starts_with("oops\n") && said.contains("never used CUDA") && said.lines().count() == 2,
        "{said}"
    );
}

#[test]
fn a_program_runs_where_there_is_no_driver() {
    if gpuheap_top::launch::has_driver() {
        return;
    }
    let scratch = Scratch::new().with_env("LD_LIBRARY_PATH", "");
    let program = build::compile("tests/programs/ways_in.c", "ways_in", &[]);
    let output = scratch.tool(&["record", "-o", TRACE, "--"]).arg(program).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"no driver\n"[..]));
    assert_eq!(stderr(&output).matches("no CUDA driver").count(), 1);
}

#[test]
fn a_driver_that_does_not_start_is_named() {
    let scratch = Scratch::new().with_env("STANDIN_NO_DEVICE", "1");
    let output = scratch.recording("plain", &["churn"]).output().unwrap();
    assert!(stderr(&output).contains("cuInit gave error 100"), "{}", stderr(&output));
}

#[test]
fn a_missing_program_gets_one_message_and_leaves_nothing() {
    let scratch = Scratch::new();
    let output = scratch.run(&["--", "./no-such-app"]);
    assert_eq!(
        (output.status.code(), &*stderr(&output)),
        (Some(2), "gpuheap-top: cannot run ./no-such-app: no such program\n")
    );
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn an_unreadable_file_gets_one_message() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("notes.txt"), "hello").unwrap();
    for file in ["missing.ghtrace", "notes.txt", "."] {
        let output = scratch.run(&["report", file]);
        let said = stderr(&output);
        assert_eq!((output.status.code(), said.lines().count()), (Some(2), 1), "{said}");
        assert!(said.starts_with(&format!("gpuheap-top: cannot read {file}: ")), "{said}");
    }
}

#[test]
fn a_trace_is_overwritten_only_by_force_and_an_input_never() {
    let scratch = Scratch::new();
    scratch.record("plain", &["churn"]);
    let before = std::fs::read(scratch.path(TRACE)).unwrap();
    for refused in [
        &["record", "-o", TRACE, "--", "true"][..],
        &["record", "-o", TRACE, "--force", "--", "./no-such-app"],
        &["record", "-o", TRACE, "--force", "--", "cat", TRACE],
        &["report", TRACE, "-o", TRACE, "--force"],
    ] {
        assert_eq!(scratch.run(refused).status.code(), Some(2), "{refused:?}");
        assert_eq!(std::fs::read(scratch.path(TRACE)).unwrap(), before, "{refused:?}");
    }
    succeeded(scratch.run(&["record", "-o", TRACE, "--force", "--", "true"]));
    assert_has(&scratch.report(TRACE, "end"), json!({ "events": 0, "complete": true }));
}

#[test]
fn it_works_from_a_path_with_spaces() {
    let scratch = Scratch::new();
    let (home, copy) = (scratch.path("my home"), scratch.path("my home/gpuheap top"));
    std::fs::create_dir(&home).unwrap();
    // Another thread's fork would keep a file that this process wrote open, and so not executable.
    succeeded(scratch.command("cp").arg(BINARY).arg(&copy).output().unwrap());
    let mut record = scratch.command(copy);
    record.env("XDG_CACHE_HOME", &home).env("TMPDIR", scratch.path(""));
    succeeded(
        record
            .args(["record", "-o", "my home/a trace", "--"])
            .arg(build::program("plain"))
            .arg("churn")
            .output()
            .unwrap(),
    );
    assert_eq!(scratch.report("my home/a trace", "end")["events"], 28);
}

#[test]
fn output_goes_to_a_dash_and_a_missing_folder_is_named() {
    let scratch = Scratch::new();
    scratch.record("plain", &["churn"]);
    assert_eq!(
        scratch
            .stdout(&["export", TRACE, "--format", "csv", "-o", "-"])
            .matches("cudaMalloc")
            .count(),
        14
    );
    for args in
        [&["report", TRACE, "-o", "no/file"][..], &["record", "-o", "no/file", "--", "true"]]
    {
        assert_eq!(
            stderr(&scratch.run(args)),
            "gpuheap-top: cannot write no/file: there is no such folder\n"
        );
    }
}

#[test]
fn a_trace_that_is_being_recorded_is_not_replaced_even_by_force() {
    let scratch = Scratch::new();
    let mut first =
        scratch.tool(&["record", "-o", TRACE, "--", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
    eventually(|| scratch.path(TRACE).exists().then_some(()));
    let strand = source("traces/strand.ghtrace");
    for second in [
        &["record", "--force", "-o", TRACE, "--", "true"][..],
        &["report", strand.to_str().unwrap(), "--force", "-o", TRACE],
    ] {
        assert!(stderr(&scratch.run(second)).contains("is being recorded"), "{second:?}");
    }
    assert!(first.wait().unwrap().success());
    assert_has(&scratch.report(TRACE, "end"), json!({ "title": "cat", "complete": true }));
}

#[test]
fn slips_in_names_get_their_cause() {
    let scratch = Scratch::new();
    succeeded(
        scratch
            .command("sh")
            .args(["-c", "echo '#!/gone/python' > train.py; chmod +x train.py"])
            .output()
            .unwrap(),
    );
    for (args, said) in [
        (&["record", "--", "train.py"][..], "as in `python train.py`"),
        (&["record", "--", "./train.py"], "its interpreter was not found"),
        (&["record", "-o", "-", "--", "true"], "standard output is the command's"),
        (&["record", "-o", "new/", "--", "true"], "not a folder's"),
    ] {
        let run = scratch.run(args);
        assert!(run.status.code() == Some(2) && stderr(&run).contains(said), "{}", stderr(&run));
    }
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}
