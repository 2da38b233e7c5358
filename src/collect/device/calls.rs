//! An in-kernel call as an event. What needs the calls before it is worked out first, and the rest
//! can then be done on any thread.

use crate::event::{
    Action, Alloc, Api, BadFree, Call, Caller, Fact, Failure, Free, GpuThread, HeapId, KernelSetId,
    StackId,
};
use crate::model::arena_footprint;
use crate::wire::device::GpuCall;

#[derive(Clone, Copy)]
pub struct Meaning {
    pub api: Api,
    pub kernels: KernelSetId,
    pub stack: StackId,
    /// A malloc gave a block, or a free was of one.
    pub has_block: bool,
}

impl Meaning {
    #[inline]
    pub fn action(self, gpu: &GpuCall, heap: HeapId) -> Action {
        let Self { api, kernels, stack, has_block } = self;
        let thread =
            GpuThread { grid: gpu.grid(), block: gpu.block(), thread: gpu.thread(), kernels };
        let call = Call { api, caller: Caller::Gpu(thread), stack, duration: gpu.duration() };
        let (key, requested) = (gpu.address(), gpu.size());
        match (api, has_block) {
            (Api::KernelFree, true) => Action::Free(Free { heap, key, pending: false, call }),
            (Api::KernelFree, false) => {
                Fact::BadFree(BadFree { heap, address: key, error: 0, call }).into()
            }
            (_, true) => {
                let used = arena_footprint(requested, gpu.alignment());
                Action::Alloc(Alloc { heap, key, requested, used, call, ..Alloc::default() })
            }
            (_, false) => {
                let error = Failure::OUT_OF_MEMORY;
                Fact::Failed(Failure { heap, requested, error, call, ..Failure::default() }).into()
            }
        }
    }
}
