use std::fs;

use serde_json::{Value, json};

use super::{assert_refused, data, report_on};
use crate::support::{Scratch, assert_has, heap};

const HEADER: &str = "Thread,Time,Action,Pointer,Size,Stream\n";

fn log(rows: &[&str]) -> String {
    HEADER.to_owned() + &rows.join("\n") + "\n"
}

fn warnings(rows: &[&str]) -> Value {
    report_on("log", log(rows))["warnings"].take()
}

#[test]
fn a_log_gives_the_same_result_after_a_spreadsheet() {
    let clean = fs::read_to_string(data("h100-rmm.dev0.csv")).unwrap();
    let by_line = |change: &dyn Fn(&str) -> String| clean.lines().map(change).collect::<String>();
    let expected = report_on("log", &clean);
    for saved in [
        format!("\u{feff}{}", clean.replace(',', ";").replace('.', ",").replace('\n', "\r\n")),
        format!("Allocations of the nightly job,,,,,\n\n{}", clean.replace('\n', "\n,,,,,\n\n")),
        clean.to_uppercase().replace(',', "\t"),
        clean.replace('\n', "\r"),
        by_line(&|line| format!("\"{}\"\r\n", line.replace(',', "\",\""))),
        by_line(&|line| format!("note, {}\n", line.rsplit(',').collect::<Vec<_>>().join(", "))),
    ] {
        assert_eq!(report_on("log", &saved), expected, "{}", &saved[..120]);
    }
}

#[test]
fn what_a_log_cannot_say_is_unknown() {
    let report = report_on("job.dev3.csv", log(&["7,10:00:00.000001,allocate,0x100,12,0"]));
    let figures =
        json!({ "device": 3, "requested": 12, "used": null, "reserved": null, "stranded": null });
    assert_has(heap(&report, "rmm"), figures);
}

#[test]
fn time_runs_on_through_midnight() {
    let scratch = Scratch::new();
    let rows = [
        "1,23:59:59.900000,allocate,0x100,1,0",
        "2,00:00:00.100000,allocate,0x200,1,0",
        "1,23:59:59.950000,free,0x100,1,0",
        "2,13:00:00.900000,free,0x200,1,0",
    ];
    fs::write(scratch.path("log"), log(&rows)).unwrap();
    let trace = gpuheap_top::import::open(&[scratch.path("log")]).unwrap();
    assert_eq!(
        (trace.end().time, &trace.catalog().warnings),
        ((13 * 3600 + 1) * 1_000_000_000, &vec![])
    );
}

#[test]
fn lost_digits_are_refused_with_their_line() {
    let rows = "Title\r\nThread;Time;Action;Pointer;Size;Stream\r\n\r\n1;10:00:00,5;allocate;0x100;2,15E+09;0\r\n";
    assert_refused(
        "Thread,Time,Action,Size,Stream\n",
        "line 1: an RMM log needs a `pointer` column",
    );
    assert_refused(rows, "line 4: the size: `2,15E+09` has lost digits");
    assert_refused(
        log(&["1,10:00:00.5,allocate,0x100,4.000,0"]).replace(',', ";"),
        "may be 4 or 4000",
    );
    assert_refused(log(&["1,10:00:00.5,allocate,1.4E+14,4,0"]), "line 2: the pointer `1.4E+14`");
    assert_refused(log(&["1,10:00:00.5,resize,0x100,4,0"]), "line 2: the action is `resize`");
    assert_refused(
        log(&["1,10:00:00.5,free", "1,10:00:00.6,free,0x1,4,0"]),
        "line 2: the row has 3 of",
    );
}

#[test]
fn a_flaw_that_leaves_the_log_usable_is_named_with_its_line() {
    for (rows, start) in [
        (
            ["1,32:15.5,allocate,0x1,4,0", "1,32:15.5,free,0x1,4,0"],
            "line 2 and 1 more: the time is not",
        ),
        (["1,9:32:15.5,allocate,0x1,4,0", "1,9:32:16,free,0x1,4,0"], "line 3: the time has lost"),
        (
            ["1,9:32:15.5,allocate,0x1,4,0", "1,9:32:15.4,free,0x1,4,0"],
            "line 3: a thread's time goes back",
        ),
        (
            ["1,9:32:15.5,allocate,0x1,4,0", "1,9:32:15.6,free,0x2,4,0"],
            "line 3: a block is freed that",
        ),
        (
            ["1,9:32:15.5,allocate,0x1,4,0", "1,9:32:15.6,allocate,0x1,4,0"],
            "line 3: a block is allocated",
        ),
    ] {
        let warnings = warnings(&rows);
        assert!(warnings[0].as_str().unwrap().starts_with(start), "{warnings}");
    }
}

#[test]
fn a_log_that_was_cut_short_is_incomplete() {
    let report =
        report_on("log", log(&["1,9:32:15.5,allocate,0x1,4,0"]) + "1,9:32:15.6,allocate,0x2,40");
    assert_has(
        &report,
        json!({ "complete": false, "warnings": ["line 3: the log is cut short in this row"] }),
    );
    assert_eq!(heap(&report, "rmm")["requested"], 4);
}

#[test]
fn a_second_free_is_a_bad_one_and_a_null_pointer_is_nothing() {
    let rows = ["allocate,0x1,4", "free,0x1,4", "free,0x1,4", "allocate,(nil),0", "free,(nil),0"];
    let rows = rows.map(|row| format!("1,9:32:15.5,{row},0"));
    let report = report_on("log", log(&rows.each_ref().map(String::as_str)));
    assert_has(heap(&report, "rmm"), json!({ "allocs": 1, "frees": 1, "bad_frees": 1 }));
}
