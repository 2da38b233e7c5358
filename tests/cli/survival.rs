//! The program runs on, and the trace keeps what it can, when the tool's own processes fail.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::json;

use crate::support::{Scratch, TRACE, assert_has, eventually, heap, stderr, succeeded};

/// More than the ring holds.
const FLOOD: u64 = 100_000;

/// A recorded program that allocates and frees when told to.
struct Puppet {
    launcher: Child,
    answers: Lines<BufReader<ChildStdout>>,
    recorder: Pid,
}

impl Puppet {
    fn start(scratch: &Scratch) -> Self {
        let mut record: Command = scratch.recording("hazards", &["on-request"]);
        let mut launcher = record
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut answers = BufReader::new(launcher.stdout.take().unwrap()).lines();
        answers.next().unwrap().unwrap();
        let recorder = scratch.recorder().unwrap();
        eventually(|| {
            (scratch.path(TRACE).exists() && scratch.report(TRACE, "end")["events"] == 2)
                .then_some(())
        });
        Self { launcher, answers, recorder }
    }

    fn run(&mut self, rounds: u64) {
        writeln!(self.launcher.stdin.as_mut().unwrap(), "{rounds}").unwrap();
        assert_eq!(self.answers.next().unwrap().unwrap(), "done");
    }

    fn finish(self) -> Output {
        succeeded(self.launcher.wait_with_output().unwrap())
    }
}

#[test]
fn a_killed_recorder_leaves_the_program_running_and_the_trace_readable() {
    let scratch = Scratch::new();
    let mut puppet = Puppet::start(&scratch);
    kill_process(puppet.recorder, Signal::KILL).unwrap();
    puppet.run(FLOOD);
    assert!(stderr(&puppet.finish()).contains("the recorder ended early"));
    let report = scratch.report(TRACE, "end");
    assert_has(&report, json!({ "events": 2, "complete": false }));
    assert!(report["warnings"].to_string().contains("cut short"));
}

#[test]
fn a_stopped_recorder_costs_calls_that_are_counted() {
    let scratch = Scratch::new();
    let mut puppet = Puppet::start(&scratch);
    kill_process(puppet.recorder, Signal::STOP).unwrap();
    puppet.run(FLOOD);
    kill_process(puppet.recorder, Signal::CONT).unwrap();
    eventually(|| (scratch.report(TRACE, "end")["events"].as_u64() > Some(FLOOD)).then_some(()));
    puppet.run(10);
    puppet.finish();
    let report = scratch.report(TRACE, "end");
    let (events, lost) =
        (report["events"].as_u64().unwrap(), report["lost_events"].as_u64().unwrap());
    // A free whose outcome alone was dropped counts as both.
    assert!(
        lost > 0 && (0..=1).contains(&(events + lost - 2 * (1 + FLOOD + 10))),
        "{events} + {lost}"
    );
    assert_eq!(report["complete"], false);
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().all(|found| found["kind"] != "leak" && found["kind"] != "bad_free"));
    assert_eq!(heap(&report, "driver")["inferred"], true);
}

#[test]
fn record_does_not_wait_for_a_stopped_recorder() {
    let scratch = Scratch::new();
    let mut puppet = Puppet::start(&scratch);
    let recorder = puppet.recorder;
    kill_process(recorder, Signal::STOP).unwrap();
    puppet.run(10);
    assert!(stderr(&puppet.finish()).contains("is stopped"));
    // A stopped process whose parent has gone is continued by the kernel only in the parent's session.
    let _ = kill_process(recorder, Signal::CONT);
    eventually(|| (scratch.report(TRACE, "end")["complete"] == true).then_some(()));
    assert_eq!(scratch.report(TRACE, "end")["events"], 22);
}

#[test]
fn a_full_disk_is_named_and_what_was_written_opens() {
    let scratch = Scratch::new();
    let mut puppet = Puppet::start(&scratch);
    let size = Some(fs::metadata(scratch.path(TRACE)).unwrap().len() + 5000);
    prlimit(Some(puppet.recorder), Resource::Fsize, Rlimit { current: size, maximum: size })
        .unwrap();
    puppet.run(FLOOD);
    assert!(stderr(&puppet.finish()).contains("is incomplete: File too large"));
    let report = scratch.report(TRACE, "end");
    assert!(report["complete"] == false && report["events"].as_u64() >= Some(2));
}

#[test]
fn a_killed_launcher_and_a_signal_to_the_whole_job_cost_nothing() {
    let scratch = Scratch::new();
    let mut puppet = Puppet::start(&scratch);
    for signal in [Signal::TERM, Signal::QUIT, Signal::ALARM, Signal::USR1] {
        kill_process(puppet.recorder, signal).unwrap();
    }
    puppet.launcher.kill().unwrap();
    puppet.run(1000);
    puppet.launcher.wait().unwrap();
    let report = eventually(|| {
        Some(scratch.report(TRACE, "end")).filter(|report| report["complete"] == true)
    });
    assert_eq!(report["events"], 2002);
}
