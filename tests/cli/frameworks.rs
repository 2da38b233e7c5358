//! The stand-in PyTorch's tensors, and NVTX's annotations.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use gpuheap_top::event::{Action, Alloc, Fact, HeapKind, MarkKind};
use gpuheap_top::model::site;
use serde_json::json;

use crate::stacks::recorded::{Recorded, has_cpp, needed, python};
use crate::support::build::{cached, compile, standin};
use crate::support::{MIB, Scratch, TRACE, assert_has, heap, source, succeeded};

const SCRIPT: &str = "tests/programs/stacks/tensors.py";

fn torch(release: &str) -> PathBuf {
    let libraries = [
        ("c10", None),
        ("c10_cuda", Some("-lc10")),
        ("torch_cpu", Some("-lc10_cuda")),
        ("torch_cuda", Some("-lc10_cuda")),
    ];
    let file = |name: &str| source(&format!("tests/standin/torch/{name}"));
    let sources = libraries.map(|(name, _)| fs::read(file(&format!("{name}.cpp"))).unwrap());
    cached((sources, fs::read(file("torch.h")).unwrap(), release, standin()), |folder| {
        for (name, needs) in libraries {
            let mut cpp = Command::new("c++");
            cpp.args(["-std=c++17", "-shared", "-fPIC", "-pthread", "-Wl,-rpath,$ORIGIN", release]);
            cpp.arg(file(&format!("{name}.cpp"))).arg(format!("-Wl,-soname,lib{name}.so"));
            cpp.arg("-o")
                .arg(folder.join(format!("lib{name}.so")))
                .arg("-I")
                .arg(source("tests/standin"));
            cpp.arg("-L").arg(folder).arg("-L").arg(standin()).args(needs).arg("-l:libcuda.so.1");
            succeeded(cpp.output().unwrap());
        }
    })
}

fn tensors(release: &str, stacks: &str, scenario: &str) -> Option<Recorded> {
    let python = python().filter(|_| has_cpp())?;
    Some(Recorded::new(stacks, &[&python, &source(SCRIPT), &torch(release), &scenario]))
}

fn allocs_of(run: &Recorded, kind: HeapKind) -> Vec<Alloc> {
    let mut allocs = run.allocs();
    allocs.retain(|alloc| run.catalog.heap(alloc.heap).unwrap().kind == kind);
    allocs
}

/// The line of the script that ends in this comment.
fn line(comment: &str) -> String {
    let script = fs::read_to_string(source(SCRIPT)).unwrap();
    let at = script.lines().position(|line| line.ends_with(&format!("# {comment}"))).unwrap();
    format!("tensors.py:{}", at + 1)
}

/// What happened to PyTorch's heap, with sizes in MiB.
fn story(run: &Recorded) -> String {
    let is_torch = |heap| run.catalog.heap(heap).unwrap().kind == HeapKind::Torch;
    let actions = run.events.iter().map(|event| &event.action);
    let words =
        actions.filter(|action| action.heap().is_some_and(is_torch)).map(|action| match action {
            Action::Alloc(_) => "alloc".into(),
            Action::Free(free) => if free.pending { "pending" } else { "free" }.into(),
            Action::Reusable { .. } => "reusable".into(),
            Action::Fact(fact) => match **fact {
                Fact::RegionAdded { region, .. } => format!("+{}", region.size / MIB),
                Fact::RegionRemoved { size, .. } => format!("-{}", size / MIB),
                Fact::Reserved { bytes, .. } => format!("={}", bytes / MIB),
                Fact::Cap { bytes, .. } => format!("cap{}", bytes / MIB),
                Fact::Failed(failure) => format!("oom{}", failure.requested / MIB),
                Fact::Squeezed { .. } => "squeezed".into(),
                ref other => format!("{other:?}"),
            },
        });
    words.collect::<Vec<String>>().join(" ")
}

#[test]
fn tensors_lie_in_their_segments() {
    let Some(run) = tensors("-DKNOWN", "auto", "life") else { return };
    assert_eq!(
        story(&run),
        "cap20 +2 alloc +6 alloc free +8 alloc pending squeezed -6 reusable -8 oom30 \
         +4 alloc free -4 +2 alloc pending"
    );
    assert_has(
        heap(&run.scratch.report(TRACE, "end"), "torch"),
        json!({ "requested": 1000, "used": 1024, "pending": MIB, "reserved": 4 * MIB, "idle": 0 }),
    );
    let allocs = allocs_of(&run, HeapKind::Torch);
    assert_eq!((run.site(allocs[0].call.stack), allocs[1].stream), (line("first"), 0x70));
    for fact in run.facts() {
        match fact {
            Fact::RegionAdded { region, .. } => {
                let private = region.size == 6 * MIB;
                assert_eq!((region.pool, region.stream), if private { (1, 0x70) } else { (0, 0) });
                assert_eq!(region.small, region.size == 2 * MIB);
            }
            Fact::Failed(failure) => {
                assert_eq!((failure.device_free, failure.stream), (Some(70 << 30), 0x70));
                assert_eq!(run.site(failure.call.stack), line("refused"));
            }
            _ => {}
        }
    }
    let setting = run.catalog.setting(Default::default(), "PYTORCH_CUDA_ALLOC_CONF");
    assert_eq!(setting, Some("max_split_size_mb:64"));
    assert_eq!((run.catalog.processes.len(), run.catalog.warnings.len()), (1, 0));
}

#[test]
fn tensors_are_seen_without_stacks_too() {
    let Some(run) = tensors("-DKNOWN", "none", "life") else { return };
    assert_eq!(allocs_of(&run, HeapKind::Torch)[0].requested, 1000);
}

#[test]
fn a_first_request_may_be_refused_before_any_driver_call() {
    let Some(run) = tensors("-DKNOWN", "auto", "refused at once") else { return };
    assert_eq!(story(&run), "cap20 oom30");
}

#[test]
fn a_segment_from_before_the_attachment_is_recovered() {
    let Some(run) = tensors("-DKNOWN", "auto", "unseen segment") else { return };
    assert_eq!(story(&run), "+2 alloc pending reusable -2");
}

#[test]
fn an_unknown_release_gives_its_blocks_and_says_what_is_missing() {
    let Some(run) = tensors("-DUNKNOWN", "auto", "life") else { return };
    assert_eq!(
        story(&run),
        "=2 alloc =8 alloc free =16 alloc free =2 oom30 =6 alloc free =4 alloc free"
    );
    assert_has(
        heap(&run.scratch.report(TRACE, "end"), "torch"),
        json!({ "requested": null, "used": 1024, "stranded": null, "reserved": 4 * MIB }),
    );
    assert_eq!(run.site(allocs_of(&run, HeapKind::Torch)[0].call.stack), line("first"));
    assert!(run.catalog.warnings[0].contains("not recognised"));
}

#[test]
fn workspaces_and_backward_passes_are_told_apart() {
    let Some(run) = tensors("-DKNOWN", "auto", "step") else { return };
    let allocs = allocs_of(&run, HeapKind::Torch);
    let described = allocs.iter().map(|alloc| {
        let owner = site::owner_in(&run.catalog, alloc.heap, alloc.call.stack).unwrap();
        (run.site(alloc.call.stack), owner.name, owner.workspace)
    });
    let expected =
        [("product", "PyTorch", false), ("product", "cuBLAS", true), ("pass", "PyTorch", false)];
    let expected =
        expected.map(|(comment, name, workspace)| (line(comment), name.to_owned(), workspace));
    assert_eq!(described.collect::<Vec<_>>(), expected);
    let step = "torch::autograd::generated::MulBackward0";
    assert_eq!(run.functions(allocs[2].call.stack), [step, "<module>"]);
}

#[test]
fn the_allocator_never_waits_for_the_loader() {
    let obstacle = crate::loader::library("obstacle", &[]);
    let Some(run) = tensors("-DKNOWN", "auto", obstacle.to_str().unwrap()) else { return };
    assert_eq!(story(&run), "cap20 +2 alloc free squeezed -2 oom30 cap81920 +32 alloc +32 alloc");
    assert_eq!(run.site(allocs_of(&run, HeapKind::Torch)[0].call.stack), line("obstructed"));
}

#[test]
fn a_library_whose_functions_the_agent_calls_stays_loaded() {
    let Some(run) = tensors("-DKNOWN", "auto", "unload") else { return };
    assert_eq!(allocs_of(&run, HeapKind::Torch).len(), 2);
}

fn annotated() -> Option<(PathBuf, Recorded)> {
    let headers = needed("NVTX's headers", std::env::var("GPUHEAP_TOP_TEST_NVTX").ok())?;
    let flags = ["-isystem", &headers, "-Wno-missing-braces", "-l:libcuda.so.1", "-ldl"];
    let program = compile("tests/programs/stacks/annotated.c", "annotated", &flags);
    Some((program.clone(), Recorded::new("auto", &[&program])))
}

#[test]
fn ranges_and_marks_reach_the_trace_and_the_program_cannot_tell() {
    let Some((program, run)) = annotated() else { return };
    let marks = run.facts().filter_map(|fact| match fact {
        Fact::Marked(mark) => Some((mark.kind, mark.name.as_str())),
        _ => None,
    });
    let expected = [
        (MarkKind::Begin(0), "outer"),
        (MarkKind::Begin(1), "wide é"),
        (MarkKind::Begin(2), "left open"),
        (MarkKind::Instant, "mark"),
        (MarkKind::Instant, ""),
        (MarkKind::End(0), ""),
        (MarkKind::End(1), ""),
        (MarkKind::End(2), ""),
    ];
    assert_eq!(marks.collect::<Vec<_>>(), expected);
    assert_eq!(run.output.as_bytes(), Scratch::new().command(program).output().unwrap().stdout);
}

#[test]
fn an_annotated_allocator_is_a_nested_heap() {
    let Some((_, run)) = annotated() else { return };
    assert_has(
        heap(&run.scratch.report(TRACE, "end"), "custom"),
        json!({
            "allocs": 7, "frees": 2, "live_blocks": 1, "used": 5000,
            "reserved": 8 * MIB, "idle": 4 * MIB, "peak": { "reserved": 12 * MIB },
        }),
    );
    let first = allocs_of(&run, HeapKind::Custom)[0];
    let info = run.catalog.heap(first.heap).unwrap();
    assert_eq!((info.label.as_str(), info.nested), ("mine", true));
    assert!(run.site(first.call.stack).starts_with("annotated.c:"));
}
