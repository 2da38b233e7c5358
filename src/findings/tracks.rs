//! What each stack has done in each heap over the whole history.

use super::churn::Reuse;
use super::leak::Growth;
use crate::event::{Api, HeapId, Nanos, StackId};
use crate::model::{Block, Keyed, Moment, Table, buckets, prefetch};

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
    tables: Vec<Table<Track>>,
    /// Each with its class, its key's hash, and whether it bears on reuse.
    waiting: Vec<(Update, u8, u32, bool)>,
}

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

impl Tracks {
    pub fn add_heap(&mut self) {
        self.tables.push(Table::default());
    }

    #[inline(always)]
    pub fn push(&mut self, update: Update) {
        let Update { heap, stack, requested, .. } = update;
        let class = if stack == StackId::NONE { buckets::index(requested) as u8 } else { 0 };
        let hash = self.tables[heap.index()].prefetch_slot(key(stack, class));
        let reuses = matches!(
            update.change,
            Change::Allocated { avoidable: Some(_), .. } | Change::Freed { cost: Some(1..), .. }
        );
        self.waiting.push((update, class, hash, reuses));
        if self.waiting.len() == BATCH {
            self.settle();
        }
    }

    /// Applies the updates that wait.
    pub fn settle(&mut self) {
        let mut places = [0; BATCH];
        for (&(Update { heap, .. }, _, hash, reuses), place) in self.waiting.iter().zip(&mut places)
        {
            if let Some((likely, track)) = self.tables[heap.index()].likely(hash) {
                *place = likely;
                prefetch(&track.stack);
                track.growth.prefetch();
                if reuses {
                    prefetch(&track.reuse);
                }
            }
        }
        for ((update, class, ..), place) in self.waiting.iter().zip(places) {
            let (stack, class) = (update.stack, *class);
            let new = || Track { stack, class, ..Track::default() };
            self.tables[update.heap.index()]
                .get_or_insert_with(key(stack, class), place, new)
                .apply(update);
        }
        self.waiting.clear();
    }

    /// The heap lost all its blocks at once.
    pub fn clear(&mut self, heap: HeapId, clock: Clock) {
        self.settle();
        for track in self.tables[heap.index()].all_mut() {
            track.growth.cleared(std::mem::take(&mut track.live).blocks, clock);
        }
    }

    /// As of the last [`Tracks::settle`].
    pub fn of(&self, heap: HeapId) -> &[Track] {
        self.tables[heap.index()].all()
    }
}
