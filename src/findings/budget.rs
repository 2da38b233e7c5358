//! Keeps a replay linear, although some evidence takes a look at every block.

use crate::model::Heap;

/// The first look is always allowed; later ones are paid for by the heap's calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    spent: u64,
}

impl Budget {
    const ADVANCE: u64 = 200_000;
    const CALLS_PER_BLOCK: u64 = 16;
    /// What a look at an empty heap costs, in blocks.
    const OVERHEAD: u64 = 200;

    pub fn allows(&mut self, heap: &Heap, blocks: impl FnOnce() -> usize) -> bool {
        let allowed = self.spent <= Self::ADVANCE + heap.counts.total() / Self::CALLS_PER_BLOCK;
        if allowed {
            self.spent += Self::OVERHEAD + blocks() as u64;
        }
        allowed
    }
}
