//! A made-up history with one of everything that no single real trace has.

use gpuheap_top::event::*;
use gpuheap_top::trace::{Error, Trace, Writer};

use crate::support::MIB;

pub const MS: Nanos = 1_000_000;
/// A block of the driver that is a segment of PyTorch.
pub const SEGMENT: u64 = 0x7f00_0000_0000;

pub fn made_by(write: impl FnOnce(&mut Registrar<&mut Writer>)) -> Trace {
    let written = Writer::temporary(|writer| {
        let mut history = Registrar::new(writer);
        history.define(Definition::Recording(Recording { timed: true, ..Recording::default() }));
        write(&mut history);
        Ok::<_, Error>(())
    });
    written.unwrap()
}

pub fn process(history: &mut Registrar<impl Sink>, name: &str) -> ProcessId {
    history.process(ProcessInfo { name: name.into(), ..ProcessInfo::default() })
}

fn stack(history: &mut Registrar<impl Sink>, frames: &[Frame]) -> StackId {
    let frames = frames.iter().map(|frame| history.frame(frame.clone())).collect();
    let id = history.stack();
    history.define(Definition::Stack(id, frames));
    id
}

fn python(function: &str, line: u32) -> Frame {
    let (function, file, line) = (function.into(), Some("/srv/train.py".into()), Some(line));
    Frame { language: Language::Python, function, file, line, library: None }
}

pub fn alloc(heap: HeapId, key: u64, size: u64, stack: StackId) -> Action {
    let call = Call { stack, duration: Some(2_000), ..Call::default() };
    Action::Alloc(Alloc { heap, key, requested: size, used: size, call, ..Alloc::default() })
}

pub fn free(heap: HeapId, key: u64, duration: Nanos) -> Action {
    let call = Call { api: Api::Free, duration: Some(duration), ..Call::default() };
    Action::Free(Free { heap, key, pending: false, call })
}

pub fn story() -> Trace {
    made_by(|history| {
        let (trainer, server) = (process(history, "trainer"), process(history, "server"));
        let pages = |process, device| {
            HeapInfo::new(process, device, HeapKind::Driver, Layout::Pages(2 * MIB))
        };
        let driver = history.heap(pages(trainer, 0));
        let torch = HeapInfo::new(trainer, 0, HeapKind::Torch, Layout::Regions);
        let torch = history.heap(HeapInfo { nested: true, ..torch });
        let (second_card, xla) = (history.heap(pages(trainer, 1)), history.heap(pages(server, 0)));
        let weights = stack(history, &[python("load", 10), python("main", 90)]);
        let cache = stack(history, &[python("remember\x1b[2J\u{202e}", 20), python("main", 91)]);
        let library = Some("/lib/xla_cuda_plugin.so".into());
        let slab = stack(
            history,
            &[Frame { function: "tsl::BFCAllocator::Extend".into(), library, ..Frame::default() }],
        );
        let uncovered = Some("it was loaded without relocations".into());
        let kernel = KernelInfo { name: "build_tree".into(), uncovered, ..KernelInfo::default() };
        history.define(Definition::Kernel(kernel));
        history.define(Definition::Warning("the clock jumped".into()));

        let mark = |kind, name: &str| {
            Fact::Marked(Mark { process: trainer, thread: 1, kind, name: name.into() })
        };
        history.event(MS, alloc(driver, SEGMENT, 64 * MIB, StackId::NONE));
        let region = Region { start: SEGMENT, size: 64 * MIB, ..Region::default() };
        history.event(MS, Fact::RegionAdded { heap: torch, region });
        history.event(2 * MS, alloc(torch, SEGMENT, 16 * MIB, weights));
        history.event(3 * MS, mark(MarkKind::Begin(1), "forward"));
        for index in 0..4 {
            history.event(
                (4 + index) * MS,
                alloc(torch, SEGMENT + (16 + 4 * index) * MIB, 4 * MIB, cache),
            );
        }
        history.event(8 * MS, mark(MarkKind::End(1), ""));
        history.event(9 * MS, free(torch, SEGMENT + 20 * MIB, 700_000));
        let failure = Failure {
            heap: torch,
            requested: 34 * MIB,
            error: Failure::OUT_OF_MEMORY,
            ..Failure::default()
        };
        history.event(10 * MS, Fact::Failed(failure));
        history.event(11 * MS, alloc(second_card, 1 << 40, 2 * MIB, weights));
        history.event(12 * MS, alloc(xla, 2 << 40, 600 * MIB, slab));
        history.event(13 * MS, Fact::Lost { process: trainer, count: 7 });
    })
}

/// Sizes, addresses and times at the ends of their ranges, in a heap of each layout.
pub fn extremes() -> Trace {
    let ends = [0, 1, 4096, 1 << 44, u64::MAX / 2, u64::MAX - 1, u64::MAX];
    made_by(|history| {
        let (owner, mut random) = (process(history, "界界界"), fastrand::Rng::with_seed(7));
        let layouts = [
            Layout::Pages(2 * MIB),
            Layout::Regions,
            Layout::Arena,
            Layout::Sampled,
            Layout::Exact,
            Layout::Unknown,
        ];
        let heaps =
            layouts.map(|layout| history.heap(HeapInfo::new(owner, 0, HeapKind::Custom, layout)));
        for time in ends.into_iter().flat_map(|time| [time; 30]) {
            let [key, size, other] = [(); 3].map(|()| ends[random.usize(..ends.len())]);
            let heap = heaps[random.usize(..heaps.len())];
            let region = Region { start: key, size, page: other, ..Region::default() };
            history.event(
                time,
                match random.u8(..7) {
                    0 => free(heap, key, other),
                    1 => Fact::RegionAdded { heap, region }.into(),
                    2 => Fact::Reserved { heap, bytes: size }.into(),
                    3 => {
                        Fact::Mapped { heap, mapping: Mapping { key, address: other, size } }.into()
                    }
                    _ => alloc(heap, key, size, StackId(random.u32(..2))),
                },
            );
        }
    })
}
