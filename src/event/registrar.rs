//! Hands out ids to whoever makes a history.

use foldhash::{HashMap, HashSet};

use super::{
    Action, Definition, Event, Frame, FrameId, HeapId, HeapInfo, KernelId, KernelInfo, KernelSetId,
    Nanos, ProcessId, ProcessInfo, Sink, StackId,
};

/// Every definition that takes an id must go through the one registrar of its sink.
#[derive(Debug)]
pub struct Registrar<S> {
    pub sink: S,
    processes: u32,
    heaps: u32,
    stacks: u32,
    kernels: u32,
    frames: HashMap<Frame, FrameId>,
    kernel_sets: HashMap<Vec<KernelId>, KernelSetId>,
    warnings: HashSet<String>,
}

fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}

impl<S: Sink> Registrar<S> {
    pub fn new(sink: S) -> Self {
        Self {
            sink,
            processes: 0,
            heaps: 0,
            stacks: 1,
            kernels: 0,
            frames: HashMap::default(),
            kernel_sets: HashMap::default(),
            warnings: HashSet::default(),
        }
    }

    #[inline]
    pub fn event(&mut self, time: Nanos, action: impl Into<Action>) {
        self.sink.event(Event { time, action: action.into() });
    }

    /// For the definitions that take no id from their order.
    pub fn define(&mut self, definition: Definition) {
        self.sink.define(definition);
    }

    pub fn process(&mut self, info: ProcessInfo) -> ProcessId {
        self.sink.define(Definition::Process(info));
        ProcessId(next(&mut self.processes))
    }

    pub fn heap(&mut self, info: HeapInfo) -> HeapId {
        self.sink.define(Definition::Heap(info));
        HeapId(next(&mut self.heaps))
    }

    pub fn kernel(&mut self, info: KernelInfo) -> KernelId {
        self.sink.define(Definition::Kernel(info));
        KernelId(next(&mut self.kernels))
    }

    /// An id for events to use now, and for a [`Definition::Stack`] to fill.
    pub fn stack(&mut self) -> StackId {
        StackId(next(&mut self.stacks))
    }

    /// Equal frames get one id.
    pub fn frame(&mut self, frame: Frame) -> FrameId {
        let id = FrameId(self.frames.len() as u32);
        *self.frames.entry(frame).or_insert_with_key(|frame| {
            self.sink.define(Definition::Frame(frame.clone()));
            id
        })
    }

    /// Equal sets get one id.
    pub fn kernel_set(&mut self, kernels: Vec<KernelId>) -> KernelSetId {
        let id = KernelSetId(self.kernel_sets.len() as u32 + 1);
        *self.kernel_sets.entry(kernels).or_insert_with_key(|kernels| {
            self.sink.define(Definition::KernelSet(kernels.clone()));
            id
        })
    }

    /// Each warning is kept once.
    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if self.warnings.insert(warning.clone()) {
            self.sink.define(Definition::Warning(warning));
        }
    }
}
