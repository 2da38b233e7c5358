//! Made-up histories of any size, with random sizes and lifetimes.

use std::collections::VecDeque;

use foldhash::HashMap;
use gpuheap_top::event::{
    Action, Alloc, Api, Call, Caller, Definition, Fact, Frame, FrameId, Free, GpuThread, HeapId,
    HeapInfo, HeapKind, KernelInfo, Language, Layout, ProcessId, ProcessInfo, Recording, Region,
    Registrar, Sink, StackId,
};
use gpuheap_top::model::{arena_footprint, prefetch};

use crate::habit::{Actor, Habit, PERIOD};

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub heap: HeapKind,
    pub events: u64,
    /// Over all processes.
    pub live_blocks: usize,
    pub processes: u32,
    pub stacks: usize,
    pub stack_depth: usize,
    /// Of the first process. Its events come on top of the others.
    pub habit: Option<Habit>,
}

/// Sizes run from 512 B to 32 MiB, or from 8 B to 512 KiB in a kernel, and small ones are commoner.
const CLASSES: usize = 16;
const SEGMENT: u64 = 2 << 20;

/// A caching allocator with a free list for each size class.
struct Allocator {
    heap: HeapId,
    free: [Vec<u64>; CLASSES],
    live: Vec<(u64, usize)>,
    /// The places in `live` of the blocks that go next. They are drawn early and fetched, so that the
    /// benchmark does not time its own cache misses.
    doomed: VecDeque<usize>,
    next_segment: u64,
}

pub fn write(shape: Shape, sink: impl Sink) {
    let (mut history, mut random) = (Registrar::new(sink), fastrand::Rng::with_seed(shape.events));
    history.define(Definition::Recording(Recording {
        title: shape.name.into(),
        timed: true,
        ..Recording::default()
    }));
    let mut frames = HashMap::default();
    let stacks: Vec<_> =
        (0..shape.stacks).map(|_| stack(shape, &mut history, &mut frames, &mut random)).collect();
    let mut allocators: Vec<_> =
        (0..shape.processes).map(|rank| Allocator::new(shape, rank, &mut history)).collect();
    let kernels = (shape.heap == HeapKind::Kernel).then(|| {
        let info = KernelInfo { process: ProcessId(0), name: "grow".into(), ..Default::default() };
        let kernel = history.kernel(info);
        history.kernel_set(vec![kernel])
    });
    let (allocates, frees) = match shape.heap {
        HeapKind::Kernel => (Api::KernelMalloc, Api::KernelFree),
        HeapKind::Driver => (Api::CudaMalloc, Api::CudaFree),
        _ => (Api::Alloc, Api::Free),
    };
    let (most_live, mut time) = (shape.live_blocks / allocators.len(), 0);
    let habit = shape
        .habit
        .map(|habit| (habit, Actor::join(ProcessId(0), allocators[0].heap, &mut history)));

    for event in 0..shape.events {
        time += random.u64(200..4000);
        if let Some((habit, actor)) = habit.filter(|_| event.is_multiple_of(PERIOD)) {
            let stack = stacks[random.usize(..stacks.len())];
            habit.act(event / PERIOD, time, stack, actor, &mut history);
        }
        let chosen = random.usize(..allocators.len());
        let Allocator { heap, free, live, doomed, next_segment } = &mut allocators[chosen];
        let (caller, longest) = match kernels {
            Some(kernels) => {
                let (grid, block, thread) = (event >> 17, random.u64(..256), random.u16(..256));
                (Caller::Gpu(GpuThread { grid, block, thread, kernels }), 5_000_000)
            }
            None => (Caller::Host(heap.0), 3000),
        };
        let call = Call { caller, duration: Some(random.u64(100..longest)), ..Call::default() };
        if live.len() > most_live - random.usize(..most_live / 10 + 1) {
            let (key, class) = {
                let later = random.usize(..live.len());
                prefetch(&live[later]);
                doomed.push_back(later);
                let next = doomed.pop_front().expect("one was just added");
                live.swap_remove(next.min(live.len() - 1))
            };
            free[class].push(key);
            let call = Call { api: frees, ..call };
            history.event(time, Action::Free(Free { heap: *heap, key, pending: false, call }));
            continue;
        }
        let class =
            random.usize(..CLASSES).min(random.usize(..CLASSES)).min(random.usize(..CLASSES));
        let most = if kernels.is_some() { 16 } else { 1024 } << class;
        let occupied = |requested: u64| match kernels {
            Some(_) => arena_footprint(requested, 0),
            None => requested.next_multiple_of(512),
        };
        if free[class].is_empty() {
            let (start, stride) = (*next_segment, occupied(most));
            let size = SEGMENT.max(stride);
            free[class].extend((0..size / stride).map(|place| start + place * stride));
            *next_segment += size;
            if let Some((_, actor)) = habit {
                history.event(time, actor.borrow(start, size));
            }
            if shape.heap == HeapKind::Torch {
                let region =
                    Region { start, size, small: most <= SEGMENT / 2, ..Region::default() };
                history.event(time, Fact::RegionAdded { heap: *heap, region });
            }
        }
        let (key, requested) =
            (free[class].pop().expect("a segment was added"), random.u64(most / 2 + 1..=most));
        live.push((key, class));
        let used = occupied(requested);
        let call = Call { api: allocates, stack: stacks[random.usize(..stacks.len())], ..call };
        history.event(
            time,
            Action::Alloc(Alloc { heap: *heap, key, requested, used, call, ..Alloc::default() }),
        );
    }
}

impl Allocator {
    fn new(shape: Shape, rank: u32, history: &mut Registrar<impl Sink>) -> Self {
        let process = history.process(ProcessInfo {
            pid: Some(1000 + rank),
            name: "train".into(),
            rank: Some(rank),
            host: None,
        });
        let layout = match shape.heap {
            HeapKind::Kernel => Layout::Arena,
            HeapKind::Driver => Layout::Pages(SEGMENT),
            _ => Layout::Regions,
        };
        let info = HeapInfo::new(process, 0, shape.heap, layout);
        let heap = history.heap(HeapInfo { nested: shape.habit.is_some(), ..info });
        if layout == Layout::Arena {
            history.event(0, Fact::Reserved { heap, bytes: 4 << 30 });
        }
        Self {
            heap,
            free: Default::default(),
            live: Vec::new(),
            doomed: [0; 4].into(),
            next_segment: 1 << 46,
        }
    }
}

/// `frames` are those made so far: the recorder too names each frame only once.
fn stack(
    shape: Shape,
    history: &mut Registrar<impl Sink>,
    frames: &mut HashMap<(usize, u32), FrameId>,
    random: &mut fastrand::Rng,
) -> StackId {
    let frame = |depth: usize| {
        // Stacks share their outer frames, and branch more the deeper they go.
        let choice = random
            .u32(..1 + (shape.stack_depth - depth).pow(2) as u32 / 16 + 4 * u32::from(depth < 3));
        *frames.entry((depth, choice)).or_insert_with(|| {
            history.frame(Frame {
                language: Language::Python,
                function: format!("layer_{depth}_{}", choice / 4),
                file: Some(format!("model/part_{depth}.py")),
                line: Some(choice + 1),
                library: None,
            })
        })
    };
    let (frames, id) = ((0..shape.stack_depth).map(frame).collect(), history.stack());
    history.define(Definition::Stack(id, frames));
    id
}
