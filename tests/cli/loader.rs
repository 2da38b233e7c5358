//! The agent's exported symbols and its own look-ups change nothing of how a program is linked.

use std::path::{Path, PathBuf};

use gpuheap_top::wire::ring::{Batch, Reader};
use gpuheap_top::wire::socket::{self, Message};
use gpuheap_top::wire::{Note, env};
use serde_json::json;

use crate::support::{KIB, Scratch, TRACE, assert_has, build, heap, stderr, succeeded};

const DRIVER: &str = "-l:libcuda.so.1";

fn executable(name: &str, flags: &[&str]) -> PathBuf {
    build::compile(&format!("tests/programs/loader/{name}.c"), name, flags)
}

pub fn library(name: &str, flags: &[&str]) -> PathBuf {
    let flags = [&["-shared", "-fPIC"], flags].concat();
    build::compile(&format!("tests/programs/loader/{name}.c"), &format!("lib{name}.so"), &flags)
}

/// Runs a command untraced and then recorded, and gives the recording.
#[track_caller]
fn unchanged(command: &[&Path]) -> Scratch {
    let scratch = Scratch::new();
    let untraced = succeeded(scratch.command(command[0]).args(&command[1..]).output().unwrap());
    let traced = scratch.tool(&["record", "-o", TRACE, "--"]).args(command).output().unwrap();
    assert!(traced.status.success(), "{command:?}: {}: {}", traced.status, stderr(&traced));
    assert!(stderr(&traced).starts_with("gpuheap-top"), "{}", stderr(&traced));
    assert_eq!(traced.stdout, untraced.stdout);
    scratch
}

#[track_caller]
fn assert_allocates(command: &[&Path], allocs: u64, requested: u64) {
    let report = unchanged(command).report(TRACE, "end");
    assert_has(heap(&report, "driver"), json!({ "allocs": allocs, "requested": requested }));
}

#[test]
fn a_library_keeps_its_own_function_or_variable_of_a_drivers_name() {
    for flags in [&["-DFUNCTION"][..], &[], &["-nostartfiles"]] {
        let scratch = unchanged(&[&executable("host", &[]), &library("shim", flags)]);
        assert_eq!(scratch.report(TRACE, "end")["events"], 0);
    }
}

#[test]
fn such_variables_work_before_any_look_up_and_from_other_modules() {
    let host = executable("host", &[]);
    for style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv,-z,now"] {
        let wrangler = library("wrangler", &[style]);
        let wrangler = wrangler.to_str().unwrap();
        assert_allocates(&[&host, &library("wrangled", &[wrangler])], 1, KIB);
        // Only the first reads them through its table; the others have copies.
        for flags in [&["-fPIC"][..], &["-pie"], &["-no-pie", "-fno-pic"]] {
            assert_allocates(&[&executable("wrangled", &[flags, &[wrangler]].concat())], 1, KIB);
        }
    }
}

#[test]
fn each_plugin_finds_the_variables_of_its_own_dependency() {
    let plugin = |level| library("wrangled", &[library("wrangler", &[level]).to_str().unwrap()]);
    assert_allocates(&[&executable("host", &[]), &plugin("-O0"), &plugin("-O2")], 2, 2 * KIB);
}

#[test]
fn a_weak_reference_finds_a_driver_only_if_there_is_one() {
    let host = executable("host", &[]);
    unchanged(&[&executable("linked", &["-DWEAK"])]);
    unchanged(&[&host, &library("linked", &["-DWEAK"])]);
    let linked = library("linked", &["-DWEAK", "-Wl,--no-as-needed", DRIVER]);
    assert_allocates(&[&host, &linked], 2, 3 * KIB);
}

#[test]
fn linked_calls_are_recorded_however_they_are_bound() {
    let host = executable("host", &[]);
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt"] {
        assert_allocates(&[&executable("linked", &[binding, DRIVER])], 2, 3 * KIB);
        assert_allocates(&[&host, &library("linked", &[binding, DRIVER])], 2, 3 * KIB);
    }
    assert_allocates(&[&executable("linked", &["-no-pie", "-fno-pic", DRIVER])], 2, 3 * KIB);
}

#[test]
fn a_program_that_is_built_for_gprof_still_writes_its_profile() {
    let scratch = Scratch::new();
    let mut record = scratch.tool(&["record", "-o", TRACE, "--"]);
    succeeded(record.arg(executable("linked", &["-pg", DRIVER])).output().unwrap());
    assert!(scratch.path("gmon.out").exists());
    assert_eq!(heap(&scratch.report(TRACE, "end"), "driver")["allocs"], 2);
}

#[test]
fn a_program_that_is_built_with_a_sanitizer_is_recorded() {
    for sanitizer in ["address", "thread", "leak", "undefined"] {
        let flag = format!("-fsanitize={sanitizer}");
        for program in [
            executable("linked", &[&flag, DRIVER]),
            build::compile("tests/programs/ways_in.c", "ways_in", &[&flag]),
        ] {
            // Some sanitizers do not work with some kernels, or in a sandbox.
            if Scratch::new().command(&program).output().unwrap().status.success() {
                let report = unchanged(&[&program]).report(TRACE, "end");
                assert!(heap(&report, "driver")["allocs"].as_u64() >= Some(2), "{sanitizer}");
            } else {
                eprintln!("skipped: {program:?} with {flag} does not run here");
            }
        }
    }
}

/// The recorder keeps every id that it is told of, so this test takes its place and counts them.
#[test]
fn unloading_a_library_costs_no_new_stack_ids() {
    let ids = |rounds: &str| {
        let scratch = Scratch::new();
        let name = scratch.path(rounds).display().to_string();
        let listener = socket::listen(&name).unwrap();
        let mut record = scratch.tool(&["record", "--", "env", &format!("{}={name}", env::SOCKET)]);
        record.arg(executable("churn", &[DRIVER])).arg(library("shim", &["-DFUNCTION"]));
        succeeded(record.arg(rounds).output().unwrap());
        let (_, ring) = socket::receive::<Message>(rustix::net::accept(listener).unwrap()).unwrap();
        let mut batch = Batch::default();
        Reader::accept(ring.unwrap()).unwrap().read(&mut batch, true);
        batch.notes.iter().filter(|(_, note)| matches!(note, Note::Stack(_))).count()
    };
    let few = ids("2");
    assert!(few > 0);
    assert_eq!(ids("50"), few);
}
