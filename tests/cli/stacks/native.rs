use std::ffi::OsStr;
use std::path::PathBuf;

use gpuheap_top::event::StackId;
use gpuheap_top::model::site;

use super::recorded::{Recorded, has_cpp};
use crate::support::build::compile;

pub fn program() -> PathBuf {
    let flags = ["-O2", "-fomit-frame-pointer", "-l:libcuda.so.1", "-ldl"];
    compile("tests/programs/stacks/native.c", "native", &flags)
}

fn check(scenario: &str, blocks: usize) -> Recorded {
    let run = Recorded::new("auto", &[&program(), &scenario]);
    run.assert_sites(blocks, |_| "native.c".into());
    run
}

fn plugin(name: &str, flags: &[&str]) -> PathBuf {
    let name = format!("-DNAME={name}");
    let flags = [&["-shared", "-fPIC", &name, "-l:libcuda.so.1"], flags].concat();
    compile("tests/programs/stacks/plugin.cpp", "plugin.so", &flags).parent().unwrap().into()
}

#[test]
fn frames_are_found_without_frame_pointers_and_inlined_ones_too() {
    let run = check("frames", 3);
    let stacks: Vec<_> = run.allocs().iter().map(|alloc| run.functions(alloc.call.stack)).collect();
    assert_eq!(stacks[0][..4], ["inlined", "leaf", "with_alloca", "main"]);
    assert_eq!(stacks[0].last(), Some(&"_start"));
    assert_eq!(stacks[1][..5], ["recurse", "recurse", "recurse", "recurse", "main"]);
    assert!((240..=256).contains(&stacks[2].len()), "{}", stacks[2].len());
}

#[test]
fn a_thousand_small_threads_and_their_destructors_share_two_stacks() {
    let mut stacks: Vec<_> =
        check("threads", 2000).allocs().iter().map(|alloc| alloc.call.stack).collect();
    stacks.sort_unstable();
    stacks.dedup();
    assert_eq!(stacks.len(), 2);
}

#[test]
fn coroutines_and_signal_stacks_have_sites() {
    check("foreign", 2);
}

#[test]
fn wrong_unwind_tables_end_the_stack() {
    check("misled", 7);
}

#[test]
fn a_forked_child_describes_its_stacks_again() {
    let run = check("fork", 3);
    assert_eq!(run.catalog.processes.len(), 2);
    assert_eq!(run.allocs()[1].call.stack, run.allocs()[2].call.stack);
}

#[test]
fn no_child_is_forked_with_the_loader_locked() {
    check("loader", 1);
}

#[test]
fn libraries_that_took_turns_at_one_address_keep_their_names() {
    if !has_cpp() {
        return;
    }
    let (first, other, bare) =
        (plugin("first", &[]), plugin("other", &[]), plugin("bare", &["-s"]));
    let command: [&dyn AsRef<OsStr>; 6] = [&program(), &"plugins", &first, &other, &first, &bare];
    let run = Recorded::new("auto", &command);
    let stacks: Vec<_> = run.allocs().iter().map(|alloc| alloc.call.stack).collect();
    let innermost: Vec<_> = stacks.iter().map(|&stack| run.functions(stack)[0]).collect();
    assert_eq!(innermost[..3], ["plugin::first<9>", "plugin::other<9>", "plugin::first<9>"]);
    assert_eq!(run.site(stacks[1]), "plugin.cpp:9");
    assert!(innermost[3].starts_with("plugin.so+0x"), "{}", innermost[3]);
    for stack in stacks {
        assert_eq!(site::owner(&run.catalog, stack).unwrap().name, "plugin.so");
    }
}

#[test]
fn stacks_can_be_left_out() {
    for choice in ["none", "python"] {
        let run = Recorded::new(choice, &[&program(), &"frames"]);
        let stacks: Vec<_> = run.allocs().iter().map(|alloc| alloc.call.stack).collect();
        assert_eq!(stacks, [StackId::NONE; 3]);
        assert!(run.catalog.frames.is_empty());
    }
}
