//! What each stack has done in each heap over the whole history.

use super::aside::Follower;
use super::churn::Reuse;
use super::leak::Growth;
use crate::event::{Api, HeapId, Nanos, StackId};
use crate::model::{Block, Keyed, Moment, Table, buckets, prefetch};

/// With many stacks each update misses the CPU's caches, and the misses of so many overlap.
const AT_ONCE: usize = 64;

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

/// In this order, so that what every update reads lies together.
#[derive(Clone, Debug, Default)]
#[repr(C, align(64))]
pub struct Track {
    pub stack: StackId,
    /// Without a stack, the size class is the best hint at which line made a call.
    class: u8,
    /// Its blocks become regions of a nested heap, where their story is told.
    pub lent: bool,
    pub live: Held,
    pub allocs: u64,
    /// Of its last allocation, on [`Clock::allocs`].
    pub last: u64,
    pub growth: Growth,
    pub first: u64,
    pub reuse: Reuse,
}

/// Something that happened to a block of a stack.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub heap: HeapId,
    pub stack: StackId,
    pub requested: u64,
    pub used: u64,
    pub now: Moment,
    pub clock: Clock,
    pub change: Change,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// `avoidable` is the call's cost, if a cache would have saved it.
    Allocated {
        api: Api,
        duration: Nanos,
        avoidable: Option<Nanos>,
    },
    /// `born` is unknown for a block from before the history, and `cost` where no call freed it.
    Freed {
        born: Option<Nanos>,
        cost: Option<Nanos>,
    },
    Inherited,
    Lent,
    /// The heap lost all its blocks at once.
    Cleared,
}

impl Change {
    pub fn freed(block: &Block, cost: Option<Nanos>) -> Self {
        Self::Freed { born: (!block.inherited).then_some(block.born), cost }
    }
}

impl Track {
    fn add(&mut self, bytes: u64) {
        self.live.bytes = self.live.bytes.saturating_add(bytes.min(Block::MAX_SIZE));
        self.live.blocks += 1;
    }

    #[inline]
    fn apply(&mut self, update: &Update) {
        match update.change {
            Change::Allocated { api, duration, avoidable } => {
                self.add(update.used.max(update.requested));
                (self.allocs, self.last) = (self.allocs + 1, update.clock.allocs);
                if self.allocs == 1 {
                    self.first = self.last;
                }
                self.growth.allocated(update, api, duration, self.live);
                if let Some(cost) = avoidable {
                    self.reuse.repeated(update, api, cost);
                }
            }
            Change::Freed { born, cost } => {
                self.live.bytes = self.live.bytes.saturating_sub(update.used);
                self.live.blocks = self.live.blocks.saturating_sub(1);
                self.growth.freed(update, born, cost.is_some());
                if let Some(cost @ 1..) = cost {
                    self.reuse.spend(cost);
                }
            }
            Change::Inherited => self.add(update.used),
            Change::Lent => self.lent = true,
            Change::Cleared => {
                self.growth.cleared(std::mem::take(&mut self.live).blocks, update.clock)
            }
        }
    }
}

/// Indexed by heap id.
#[derive(Debug, Default)]
pub struct Tracks(Vec<Table<Track>>);

impl Keyed for Track {
    #[inline]
    fn key(&self) -> u64 {
        key(self.stack, self.class)
    }
}

#[inline]
fn key(stack: StackId, class: u8) -> u64 {
    u64::from(class) << u32::BITS | u64::from(stack.0)
}

impl Update {
    #[inline]
    fn class(&self) -> u8 {
        if self.stack == StackId::NONE { buckets::index(self.requested) as u8 } else { 0 }
    }
}

impl Tracks {
    pub fn of(&self, heap: HeapId) -> &[Track] {
        self.0.get(heap.index()).map_or(&[], Table::all)
    }
}

impl Follower for Tracks {
    type Item = Update;

    fn follow(&mut self, updates: &[Update]) {
        for updates in updates.chunks(AT_ONCE) {
            let (mut hashes, mut places) = ([0; AT_ONCE], [0; AT_ONCE]);
            for (update, hash) in updates.iter().zip(&mut hashes) {
                if self.0.len() <= update.heap.index() {
                    self.0.resize_with(update.heap.index() + 1, Table::default);
                }
                *hash =
                    self.0[update.heap.index()].prefetch_slot(key(update.stack, update.class()));
            }
            for ((update, hash), place) in updates.iter().zip(hashes).zip(&mut places) {
                if let Some((likely, track)) = self.0[update.heap.index()].likely(hash) {
                    *place = likely;
                    prefetch(track);
                }
            }
            for (update, place) in updates.iter().zip(places) {
                let (tracks, stack, class) =
                    (&mut self.0[update.heap.index()], update.stack, update.class());
                if let Change::Cleared = update.change {
                    tracks.all_mut().iter_mut().for_each(|track| track.apply(update));
                } else {
                    let new = || Track { stack, class, ..Track::default() };
                    tracks.get_or_insert_with(key(stack, class), place, new).apply(update);
                }
            }
        }
    }
}
