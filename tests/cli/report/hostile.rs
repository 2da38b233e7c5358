//! Traces that no well-behaved program leaves: names that are markup, and figures that make no sense.

use std::fs::File;
use std::path::Path;

use gpuheap_top::event::*;
use gpuheap_top::report::{At, Diff, DiffFormat, Format, Report, Side};
use gpuheap_top::trace::{Trace, Writer};

use crate::support::{Scratch, TRACE};

pub const NAME: &str =
    "</script><img src=x onerror=document.title='run'>\x1b[2J|[a](http://b)`*c*`\n# d";

/// Every name is [`NAME`], and each stack is 40 frames deep, each frame with a long name of its own.
pub fn write_named(path: &Path, processes: u32, stacks: u32) {
    let mut history = Registrar::new(Writer::new(File::create(path).unwrap()).unwrap());
    history.define(Definition::Recording(Recording {
        title: NAME.into(),
        timed: true,
        ..Recording::default()
    }));
    history.warn(NAME);
    let mut time = 0;
    for pid in 0..processes {
        let info =
            ProcessInfo { host: Some(NAME.into()), pid: Some(pid), name: NAME.into(), rank: None };
        let process = history.process(info);
        let info = HeapInfo::new(process, 0, HeapKind::Custom, Layout::Pages(2 << 20));
        let heap = history.heap(HeapInfo { label: NAME.into(), ..info });
        history.kernel(KernelInfo {
            name: format!("{NAME}{pid}"),
            uncovered: Some(NAME.into()),
            ..KernelInfo::default()
        });
        let mark = Mark { process, thread: 1, kind: MarkKind::Instant, name: NAME.into() };
        history.event(time, Fact::Marked(mark));
        for number in 0..stacks {
            let frames = (0..40).map(|depth| Frame {
                function: format!("{NAME}{}", "<".repeat(100)),
                file: Some(NAME.replace('/', "")),
                line: Some(1 + (number * 40 + depth) % 1000 + pid),
                ..Frame::default()
            });
            let frames = frames.map(|frame| history.frame(frame)).collect();
            let stack = history.stack();
            history.define(Definition::Stack(stack, frames));
            let call = Call { stack, duration: Some(time), ..Call::default() };
            let (key, used) = (u64::from(number) << 20, 4096 + u64::from(number) * 512 % 500_000);
            time += 1000;
            history.event(
                time,
                Action::Alloc(Alloc { heap, key, requested: used, used, call, ..Alloc::default() }),
            );
            if number + 1 == stacks {
                history.event(
                    time,
                    Fact::Failed(Failure {
                        heap,
                        requested: 4 << 20,
                        error: 2,
                        call,
                        ..Failure::default()
                    }),
                );
            }
        }
    }
    history.sink.finish().unwrap();
}

#[test]
fn names_stay_text_in_a_terminal_and_in_markdown() {
    let scratch = Scratch::new();
    write_named(&scratch.path(TRACE), 2, 3);
    let end = format!("{TRACE}@0s");
    for command in [&["report", TRACE][..], &["diff", &end, TRACE]] {
        let [text, markdown] =
            ["text", "md"].map(|format| scratch.stdout(&[command, &["--format", format]].concat()));
        assert!(text.contains("onerror") && !text.contains('\x1b') && !text.contains("\n# d"));
        for markup in ["<", "\x1b", "[a](", "`*c", "\n# d", "http://", "2J|"] {
            assert!(!markdown.contains(markup), "{markup} in {markdown}");
        }
    }
}

fn senseless(seed: u64) -> Trace {
    let mut random = fastrand::Rng::with_seed(seed);
    let kinds = [
        (HeapKind::Driver, Layout::Pages(2 << 20)),
        (HeapKind::Torch, Layout::Regions),
        (HeapKind::Pool, Layout::Sampled),
        (HeapKind::Kernel, Layout::Arena),
        (HeapKind::Rmm, Layout::Unknown),
    ];
    let write = |writer: &mut Writer| {
        let mut history = Registrar::new(writer);
        history.define(Definition::Recording(Recording {
            timed: random.bool(),
            ..Recording::default()
        }));
        for (kind, layout) in kinds {
            let info = HeapInfo::new(ProcessId(random.u32(..2) * u32::MAX), 0, kind, layout);
            history.heap(HeapInfo { nested: kind == HeapKind::Torch, ..info });
        }
        for time in 0..300 {
            let mut figure =
                || random.choice([0, 1, 4 << 20, 1 << 30, 3 << 30, 1 << 63, u64::MAX]).unwrap();
            let (key, size, stream, duration) = (figure(), figure(), figure(), Some(figure()));
            let (heap, process) = (HeapId(random.u32(..6)), ProcessId(0));
            let call = Call {
                api: *random.choice(Api::ALL).unwrap(),
                stack: StackId(random.u32(..3)),
                duration,
                ..Call::default()
            };
            let block = Alloc {
                heap,
                key,
                handle: random.u8(..) < 20,
                requested: size,
                used: stream,
                stream,
                call,
            };
            let action: Action = match random.u8(..18) {
                0..5 => Action::Alloc(block),
                5..8 => Action::Free(Free { heap, key, pending: random.bool(), call }),
                8 => Action::Reusable { heap, key },
                9 => Fact::Failed(Failure {
                    heap,
                    requested: size,
                    stream,
                    error: 2,
                    device_free: duration,
                    call,
                })
                .into(),
                10 => Fact::BadFree(BadFree { heap, address: key, error: 1, call }).into(),
                11 => Fact::RegionAdded {
                    heap,
                    region: Region { start: key, size, page: stream, ..Region::default() },
                }
                .into(),
                12 => Fact::RegionRemoved { heap, start: key, size }.into(),
                13 => Fact::Reserved { heap, bytes: size }.into(),
                14 => Fact::Cap { heap, bytes: size }.into(),
                15 => Fact::Present { block, pending: random.bool() }.into(),
                16 => Fact::Sampled(DeviceSample {
                    process,
                    device: 0,
                    device_used: size,
                    process_used: duration,
                })
                .into(),
                _ => Fact::Teardown { process }.into(),
            };
            history.event(time << (seed % 56), action);
        }
        anyhow::Ok(())
    };
    Writer::temporary(write).unwrap()
}

#[test]
fn any_history_gets_a_report_and_a_diff() {
    for seed in 0..40 {
        let trace = senseless(seed);
        let report = Report::new(&trace, (seed % 2 == 0).then_some(At::End)).unwrap();
        let mut out = Vec::new();
        report.write(Format::Json, &mut out).unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&out).unwrap()["schema"], 1);
        report.write(Format::Text, &mut out).unwrap();
        report.write(Format::Html, &mut out).unwrap();
        let [a, b] = [At::Peak, At::End].map(|at| Side::new(String::new(), &trace, at).unwrap());
        Diff::new(a, b).write(DiffFormat::Text, &mut out).unwrap();
    }
}
