//! Made-up histories of any size: random sizes and lifetimes in PyTorch-like heaps.

use gpuheap_top::event::{
    Action, Alloc, Api, Call, Caller, Definition, Fact, Frame, Free, HeapId, HeapInfo, HeapKind,
    Language, Layout, ProcessInfo, Recording, Region, Registrar, Sink, StackId,
};

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub events: u64,
    /// Over all processes.
    pub live_blocks: usize,
    pub processes: u32,
    pub stacks: usize,
    pub stack_depth: usize,
}

/// Sizes run from 512 B to 32 MiB, and small ones are commoner.
const CLASSES: usize = 16;
const SEGMENT: u64 = 2 << 20;

/// A caching allocator with a free list for each size class.
struct Allocator {
    heap: HeapId,
    free: [Vec<u64>; CLASSES],
    live: Vec<(u64, usize)>,
    next_segment: u64,
}

pub fn write(shape: Shape, sink: impl Sink) {
    let (mut history, mut random) = (Registrar::new(sink), fastrand::Rng::with_seed(shape.events));
    history.define(Definition::Recording(Recording {
        title: shape.name.into(),
        timed: true,
        ..Recording::default()
    }));
    let stacks: Vec<_> =
        (0..shape.stacks).map(|_| stack(shape, &mut history, &mut random)).collect();
    let allocator = |rank| {
        let process = history.process(ProcessInfo {
            pid: Some(1000 + rank),
            name: "train".into(),
            rank: Some(rank),
            host: None,
        });
        let heap = history.heap(HeapInfo::new(process, 0, HeapKind::Torch, Layout::Regions));
        Allocator { heap, free: Default::default(), live: Vec::new(), next_segment: 1 << 46 }
    };
    let mut allocators: Vec<_> = (0..shape.processes).map(allocator).collect();
    let (most_live, mut time) = (shape.live_blocks / allocators.len(), 0);

    for _ in 0..shape.events {
        time += random.u64(200..4000);
        let chosen = random.usize(..allocators.len());
        let Allocator { heap, free, live, next_segment } = &mut allocators[chosen];
        let call = Call {
            caller: Caller::Host(heap.0),
            duration: Some(random.u64(100..3000)),
            ..Call::default()
        };
        if live.len() > most_live - random.usize(..most_live / 10 + 1) {
            let (key, class) = live.swap_remove(random.usize(..live.len()));
            free[class].push(key);
            history.event(
                time,
                Action::Free(Free {
                    heap: *heap,
                    key,
                    pending: false,
                    call: Call { api: Api::Free, ..call },
                }),
            );
            continue;
        }
        let class =
            random.usize(..CLASSES).min(random.usize(..CLASSES)).min(random.usize(..CLASSES));
        let most = 1024 << class;
        if free[class].is_empty() {
            let region = Region {
                start: *next_segment,
                size: SEGMENT.max(most),
                small: most <= SEGMENT / 2,
                ..Region::default()
            };
            free[class].extend((region.start..region.end()).step_by(most as usize));
            *next_segment = region.end();
            history.event(time, Fact::RegionAdded { heap: *heap, region });
        }
        let (key, requested) =
            (free[class].pop().expect("a segment was added"), random.u64(most / 2 + 1..=most));
        live.push((key, class));
        let (used, call) = (
            requested.next_multiple_of(512),
            Call { stack: stacks[random.usize(..stacks.len())], ..call },
        );
        history.event(
            time,
            Action::Alloc(Alloc { heap: *heap, key, requested, used, call, ..Alloc::default() }),
        );
    }
}

fn stack(shape: Shape, history: &mut Registrar<impl Sink>, random: &mut fastrand::Rng) -> StackId {
    let frame = |depth: usize| {
        // Stacks share their outer frames, and branch more the deeper they go.
        let choice = random
            .u32(..1 + (shape.stack_depth - depth).pow(2) as u32 / 16 + 4 * u32::from(depth < 3));
        let (function, file) =
            (format!("layer_{depth}_{}", choice / 4), Some(format!("model/part_{depth}.py")));
        history.frame(Frame {
            language: Language::Python,
            function,
            file,
            line: Some(choice + 1),
            library: None,
        })
    };
    let (frames, id) = ((0..shape.stack_depth).map(frame).collect(), history.stack());
    history.define(Definition::Stack(id, frames));
    id
}
