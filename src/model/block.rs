use serde::{Deserialize, Serialize};

use crate::event::{Alloc, Nanos, StackId};

/// One allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its address, unless `handle` is set.
    pub key: u64,
    pub requested: u64,
    pub used: u64,
    pub stream: u64,
    pub born: Nanos,
    pub stack: StackId,
    pub bucket: u8,
    pub handle: bool,
    /// Freed by the program, but not yet reusable.
    pub pending: bool,
    /// It was there before the history started, so `born` says nothing.
    pub inherited: bool,
    /// It lies in one of its heap's regions.
    pub placed: bool,
}

impl Block {
    /// No device comes near this. Larger sizes, which only a damaged source gives, are cut to it so
    /// that sums stay in range.
    pub const MAX_SIZE: u64 = 1 << 44;

    #[inline]
    pub fn new(alloc: &Alloc, born: Nanos) -> Self {
        let requested = alloc.requested.min(Self::MAX_SIZE);
        Self {
            key: alloc.key,
            requested,
            used: alloc.used.clamp(requested, Self::MAX_SIZE),
            stream: alloc.stream,
            born,
            stack: alloc.call.stack,
            bucket: super::buckets::index(requested) as u8,
            handle: alloc.handle,
            pending: false,
            inherited: false,
            placed: false,
        }
    }

    pub fn address(&self) -> Option<u64> {
        (!self.handle).then_some(self.key)
    }

    pub fn end(&self) -> u64 {
        self.key.saturating_add(self.used)
    }
}
