use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Keyed, buckets};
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
    #[serde(deserialize_with = "bucket")]
    pub bucket: u8,
    pub handle: bool,
    /// Freed by the program, but not yet reusable.
    pub pending: bool,
    /// It was there before the history started, so `born` says nothing.
    pub inherited: bool,
    /// It lies in one of its heap's regions.
    pub placed: bool,
}

impl Keyed for Block {
    #[inline]
    fn key(&self) -> u64 {
        self.key
    }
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
            bucket: buckets::index(requested) as u8,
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

/// Buckets are indexed by it.
fn bucket<'de, D: Deserializer<'de>>(from: D) -> Result<u8, D::Error> {
    let bucket = u8::deserialize(from)?;
    (usize::from(bucket) < buckets::COUNT)
        .then_some(bucket)
        .ok_or_else(|| Error::custom("no such bucket"))
}
