//! Renumbers one history's ids, so that it can follow another in the same catalog.

use super::{
    Action, Alloc, BadFree, Call, Caller, Catalog, Definition, DeviceInfo, DeviceSample, Fact,
    Failure, Free, HeapId, HeapInfo, KernelId, KernelInfo, KernelSetId, Mark, ProcessId, Setting,
    StackId,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct IdOffsets {
    process: u32,
    heap: u32,
    frame: u32,
    stack: u32,
    kernel: u32,
    kernel_set: u32,
}

fn shift(id: &mut u32, by: u32) {
    *id = id.saturating_add(by);
}

impl IdOffsets {
    /// The offsets for what comes after this catalog.
    pub fn after(mut self, catalog: &Catalog) -> Self {
        shift(&mut self.process, catalog.processes.len() as u32);
        shift(&mut self.heap, catalog.heaps.len() as u32);
        shift(&mut self.frame, catalog.frames.len() as u32);
        shift(&mut self.stack, catalog.stacks.keys().max().map_or(0, |last| last.0));
        shift(&mut self.kernel, catalog.kernels.len() as u32);
        shift(&mut self.kernel_set, catalog.kernel_sets.len() as u32);
        self
    }

    pub fn shift_definition(&self, definition: &mut Definition) {
        match definition {
            Definition::Device(DeviceInfo { process, .. })
            | Definition::Heap(HeapInfo { process, .. })
            | Definition::Kernel(KernelInfo { process, .. })
            | Definition::Setting(Setting { process, .. }) => self.process(process),
            Definition::Stack(id, frames) => {
                self.stack(id);
                frames.iter_mut().for_each(|frame| shift(&mut frame.0, self.frame));
            }
            Definition::KernelSet(kernels) => kernels.iter_mut().for_each(|id| self.kernel(id)),
            Definition::Recording(_)
            | Definition::Process(_)
            | Definition::Frame(_)
            | Definition::Warning(_) => {}
        }
    }

    pub fn shift_action(&self, action: &mut Action) {
        match action {
            Action::Alloc(Alloc { heap, call, .. }) | Action::Free(Free { heap, call, .. }) => {
                self.call(heap, call);
            }
            Action::Reusable { heap, .. } => shift(&mut heap.0, self.heap),
            Action::Fact(fact) => self.fact(fact),
        }
    }

    fn fact(&self, fact: &mut Fact) {
        match fact {
            Fact::Present { block: Alloc { heap, call, .. }, .. }
            | Fact::Failed(Failure { heap, call, .. })
            | Fact::BadFree(BadFree { heap, call, .. })
            | Fact::Returned { heap, call, .. } => self.call(heap, call),
            Fact::Released { heap, .. }
            | Fact::Cleared { heap }
            | Fact::Squeezed { heap }
            | Fact::RegionAdded { heap, .. }
            | Fact::RegionRemoved { heap, .. }
            | Fact::Reserved { heap, .. }
            | Fact::ReleaseThreshold { heap, .. }
            | Fact::Cap { heap, .. }
            | Fact::Mapped { heap, .. }
            | Fact::Unmapped { heap, .. } => shift(&mut heap.0, self.heap),
            Fact::Charged(charge) => {
                self.process(&mut charge.process);
                self.stack(&mut charge.stack);
                charge.kernel.iter_mut().for_each(|id| self.kernel(id));
            }
            Fact::Launched(launches) => self.kernel(&mut launches.kernel),
            Fact::Sampled(DeviceSample { process, .. })
            | Fact::Marked(Mark { process, .. })
            | Fact::Teardown { process }
            | Fact::Ended { process }
            | Fact::Lost { process, .. } => self.process(process),
            Fact::CommandExited(_) => {}
        }
    }

    fn call(&self, heap: &mut HeapId, call: &mut Call) {
        shift(&mut heap.0, self.heap);
        self.stack(&mut call.stack);
        if let Caller::Gpu(thread) = &mut call.caller
            && thread.kernels != KernelSetId::UNKNOWN
        {
            shift(&mut thread.kernels.0, self.kernel_set);
        }
    }

    fn process(&self, id: &mut ProcessId) {
        shift(&mut id.0, self.process);
    }

    fn kernel(&self, id: &mut KernelId) {
        shift(&mut id.0, self.kernel);
    }

    fn stack(&self, id: &mut StackId) {
        if *id != StackId::NONE {
            shift(&mut id.0, self.stack);
        }
    }
}
