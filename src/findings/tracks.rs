//! What each stack has done in one heap over the whole history.

use foldhash::HashMap;

use super::churn::Reuse;
use super::leak::Growth;
use crate::event::StackId;
use crate::model::buckets;

/// The host calls of one process on one device. As a clock it is blind to pauses and slow starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Refused ones included.
    pub allocs: u64,
    pub frees: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    pub stack: StackId,
    pub allocs: u64,
    /// Of its first and last allocation, on [`Clock::allocs`].
    pub first: u64,
    pub last: u64,
    pub live: Held,
    pub peak_bytes: u64,
    /// Its blocks become regions of a nested heap, where their story is told.
    pub lent: bool,
    pub growth: Growth,
    pub reuse: Reuse,
}

impl Track {
    #[inline]
    pub fn add(&mut self, bytes: u64) {
        self.live =
            Held { bytes: self.live.bytes.saturating_add(bytes), blocks: self.live.blocks + 1 };
        self.peak_bytes = self.peak_bytes.max(self.live.bytes);
    }

    #[inline]
    pub fn subtract(&mut self, bytes: u64) {
        self.live.bytes = self.live.bytes.saturating_sub(bytes);
        self.live.blocks = self.live.blocks.saturating_sub(1);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tracks {
    places: HashMap<u64, u32>,
    pub all: Vec<Track>,
}

impl Tracks {
    /// Without a stack, the size class is the best hint at which line made a call.
    #[inline]
    pub fn of(&mut self, stack: StackId, requested: u64) -> &mut Track {
        let class = if stack == StackId::NONE { buckets::index(requested) as u64 } else { 0 };
        let place = *self.places.entry(class << 32 | u64::from(stack.0)).or_insert_with(|| {
            self.all.push(Track { stack, ..Track::default() });
            self.all.len() as u32 - 1
        });
        &mut self.all[place as usize]
    }
}
