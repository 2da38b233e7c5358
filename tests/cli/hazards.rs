//! The program is unharmed, whatever it does.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::support::{
    MIB, Scratch, TRACE, assert_has, build, eventually, heap, heaps, stderr, succeeded,
};

#[test]
fn every_call_counts_in_odd_places() {
    for (scenario, calls) in [
        ("small-stack", 1),
        ("exit-handlers", 5),
        ("close-all", 2),
        ("short-threads", 1001),
        ("main-exits", 2),
    ] {
        let report = Scratch::new().record("hazards", &[scenario]);
        let driver = heap(&report, "driver");
        assert_eq!(
            [&driver["allocs"], &driver["frees"], &report["lost_events"]],
            [calls, calls, 0],
            "{scenario}"
        );
    }
}

#[test]
fn errors_errno_descriptors_signal_masks_and_threads_are_as_untraced() {
    let scratch = Scratch::new();
    let ignoring = || {
        let mut command = scratch.command("env");
        command.arg("--ignore-signal=HUP,PIPE,CHLD").arg("--block-signal=USR1");
        command
    };
    let untraced =
        succeeded(ignoring().arg(build::program("hazards")).arg("state").output().unwrap());
    let traced = scratch.recording("hazards", &["state"]);
    let traced =
        succeeded(ignoring().arg(traced.get_program()).args(traced.get_args()).output().unwrap());
    assert!(untraced.stdout.starts_with(b"errno 33, error 2, errno 12"));
    assert_eq!(String::from_utf8(traced.stdout), String::from_utf8(untraced.stdout));
}

#[test]
fn a_fork_while_other_threads_allocate_starts_afresh() {
    let report = Scratch::new().record("hazards", &["fork"]);
    let heaps = heaps(&report, "driver");
    assert_eq!(
        heaps.iter().filter(|heap| heap["used"] == 2 * MIB && heap["allocs"] == 1).count(),
        20
    );
    assert!(heaps.iter().all(|heap| heap["bad_frees"] == 0) && report["complete"] == true);
}

#[test]
fn the_driver_may_be_unloaded_and_loaded_again() {
    let scratch = Scratch::new();
    let program = build::compile("tests/programs/reload.c", "reload", &[]);
    succeeded(scratch.tool(&["record", "-o", TRACE, "--"]).arg(program).output().unwrap());
    assert_eq!(heap(&scratch.report(TRACE, "end"), "driver")["allocs"], 3);
}

#[test]
fn a_program_that_cannot_have_a_ring_runs_and_is_named() {
    let report = Scratch::new().record("hazards", &["file-limit"]);
    assert_eq!(report["complete"], false);
    assert!(report["warnings"][0].as_str().unwrap().contains("could not be recorded"));
}

#[test]
fn a_panic_in_the_agent_is_a_counted_loss() {
    // The agent panics when it calls a function that this driver lacks.
    let folder = build::cached(("lacking", build::standin()), |folder| {
        let driver = std::fs::read(build::standin().join("libcuda.so.1")).unwrap();
        let (name, mut driver) = (b"cuCtxGetCurrent\0", driver);
        let place = driver.windows(name.len()).position(|window| window == name).unwrap();
        driver[place] = b'x';
        std::fs::write(folder.join("libcuda.so.1"), driver).unwrap();
    });
    let scratch = Scratch::new().with_env("LD_LIBRARY_PATH", folder);
    let output = succeeded(scratch.recording("plain", &["churn"]).output().unwrap());
    assert!(!stderr(&output).contains("panicked"));
    let report = scratch.report(TRACE, "end");
    assert_has(&report, json!({ "lost_events": 28, "complete": false }));
    assert!(report["warnings"].to_string().contains("the agent failed"));
}

#[test]
fn death_by_a_signal_is_passed_on_and_loses_no_call() {
    for signal in [libc::SIGKILL, libc::SIGSEGV, libc::SIGTERM] {
        let scratch = Scratch::new();
        let output =
            scratch.recording("hazards", &["killed", &signal.to_string()]).output().unwrap();
        assert_eq!(output.status.signal(), Some(signal));
        assert_has(&scratch.report(TRACE, "end"), json!({ "events": 3, "complete": true }));
    }
}

#[test]
fn a_signal_to_the_launcher_or_its_group_reaches_the_command_once() {
    for (signal, group) in
        [(Signal::TERM, false), (Signal::TERM, true), (Signal::INT, false), (Signal::HUP, true)]
    {
        let scratch = Scratch::new();
        let mut record = scratch.recording("hazards", &["signal"]);
        let mut child =
            record.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        (if group { kill_process_group } else { kill_process })(Pid::from_child(&child), signal)
            .unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(41));
        assert_has(&scratch.report(TRACE, "end"), json!({ "events": 4, "complete": true }));
    }
}

#[test]
fn ctrl_c_and_a_dropped_connection_reach_the_command_once() {
    for ctrl_c in [true, false] {
        let scratch = Scratch::new();
        let record = scratch.recording("hazards", &["signal"]);
        let mut command = portable_pty::CommandBuilder::new(record.get_program());
        command.args(record.get_args());
        command.cwd(scratch.path(""));
        record.get_envs().for_each(|(name, value)| command.env(name, value.unwrap()));
        let terminal = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
        let mut child = terminal.slave.spawn_command(command).unwrap();
        BufReader::new(terminal.master.try_clone_reader().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        if ctrl_c {
            terminal.master.take_writer().unwrap().write_all(b"\x03").unwrap()
        } else {
            drop(terminal.master)
        }
        assert_eq!(child.wait().unwrap().exit_code(), 41);
        assert_has(&scratch.report(TRACE, "end"), json!({ "events": 4, "complete": true }));
    }
}

#[test]
fn record_returns_with_its_command_and_a_daemon_is_still_followed() {
    let scratch = Scratch::new();
    assert_has(&scratch.record("hazards", &["daemon"]), json!({ "events": 2, "complete": false }));
    std::fs::write(scratch.path("go"), "").unwrap();
    let report = eventually(|| {
        Some(scratch.report(TRACE, "end")).filter(|report| report["complete"] == true)
    });
    assert_eq!(report["events"], 3);
}

#[test]
fn a_thread_can_be_cancelled_and_a_fork_handler_can_call_the_driver() {
    for (scenario, calls) in [("cancel", 5), ("fork-handler", 3)] {
        let report = Scratch::new().with_nvml().record("hazards", &[scenario]);
        assert_has(&report, json!({ "events": calls, "complete": true }));
    }
}

#[test]
fn a_context_that_begins_as_the_last_one_ends_is_another() {
    for ending in ["release", "reset", "destroy"] {
        let report = Scratch::new().record("successor", &[ending]);
        let expected = json!({ "allocs": 3, "live_blocks": 1, "used": 6 * MIB, "bad_frees": 0 });
        assert_has(heap(&report, "driver"), expected);
    }
}
