//! What each stack has done in each heap over the whole history.

use std::hint::black_box;

use foldhash::HashMap;

use super::churn::Reuse;
use super::leak::Growth;
use crate::event::{Api, HeapId, Nanos, StackId};
use crate::model::{Block, Moment, buckets};

/// With many stacks each update misses the CPU's caches, and the misses of a batch overlap.
const BATCH: usize = 64;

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
    pub live: Held,
    pub allocs: u64,
    /// Of its last allocation, on [`Clock::allocs`].
    pub last: u64,
    pub growth: Growth,
    pub first: u64,
    pub stack: StackId,
    /// Its blocks become regions of a nested heap, where their story is told.
    pub lent: bool,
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
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tracks {
    /// Indexed by heap id.
    tables: Vec<Table>,
    waiting: Vec<Update>,
}

#[derive(Clone, Debug, Default)]
struct Table {
    /// Without a stack, the size class is the best hint at which line made a call.
    places: HashMap<(StackId, u8), u32>,
    tracks: Vec<Track>,
}

impl Tracks {
    pub fn add_heap(&mut self) {
        self.tables.push(Table::default());
    }

    #[inline]
    pub fn push(&mut self, update: Update) {
        self.waiting.push(update);
        if self.waiting.len() == BATCH {
            self.settle();
        }
    }

    /// Applies the updates that wait.
    pub fn settle(&mut self) {
        let mut places = [0; BATCH];
        for (place, &Update { heap, stack, requested, .. }) in places.iter_mut().zip(&self.waiting)
        {
            let Table { places, tracks } = &mut self.tables[heap.index()];
            let class = if stack == StackId::NONE { buckets::index(requested) as u8 } else { 0 };
            *place = *places.entry((stack, class)).or_insert_with(|| {
                tracks.push(Track { stack, ..Track::default() });
                tracks.len() as u32 - 1
            }) as usize;
        }
        for (&place, update) in places.iter().zip(&self.waiting) {
            let track = &self.tables[update.heap.index()].tracks[place];
            black_box(track.allocs ^ track.growth.steps());
        }
        for (place, update) in places.into_iter().zip(self.waiting.drain(..)) {
            self.tables[update.heap.index()].tracks[place].apply(&update);
        }
    }

    /// The heap lost all its blocks at once.
    pub fn clear(&mut self, heap: HeapId, clock: Clock) {
        self.settle();
        for track in &mut self.tables[heap.index()].tracks {
            track.growth.cleared(std::mem::take(&mut track.live).blocks, clock);
        }
    }

    /// As of the last [`Tracks::settle`].
    pub fn of(&self, heap: HeapId) -> &[Track] {
        &self.tables[heap.index()].tracks
    }
}
