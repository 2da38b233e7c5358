//! One allocator's blocks, regions and counters.

use serde::{Deserialize, Serialize};

use super::arena::Arena;
use super::buckets::Buckets;
use super::contents::{Contents, Space};
use super::{Block, BucketUse, Counts, Figures, Level, Peak, buckets};
use crate::event::{Action, Certainty, Fact, HeapId, HeapInfo, Mapping, Nanos};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heap {
    pub id: HeapId,
    pub info: HeapInfo,
    pub counts: Counts,
    /// See [`Fact::ReleaseThreshold`].
    pub release_threshold: Option<u64>,
    /// See [`Fact::Cap`].
    pub cap: Option<u64>,
    /// Calls of its process were lost before this moment.
    pub after_loss: bool,
    pub(super) contents: Contents,
    pub(super) buckets: Buckets,
    peak_requested: u64,
    peak_used: u64,
    peak_reserved: u64,
    /// It has allocated since its process last began a teardown.
    #[serde(skip)]
    pub(super) awake: bool,
}

impl Heap {
    pub(super) fn new(id: HeapId, info: HeapInfo) -> Self {
        Self {
            id,
            contents: Contents::new(info.layout),
            info,
            counts: Counts::default(),
            release_threshold: None,
            cap: None,
            after_loss: false,
            buckets: Buckets::default(),
            peak_requested: 0,
            peak_used: 0,
            peak_reserved: 0,
            awake: false,
        }
    }

    /// Live and pending blocks, in no order.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = &Block> {
        self.contents.blocks.all().iter()
    }

    #[inline]
    pub fn block(&self, key: u64) -> Option<&Block> {
        self.contents.blocks.get(key)
    }

    /// In address order.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.contents.mappings.values()
    }

    /// Indexed as [`buckets::index`] says.
    pub fn buckets(&self) -> &[BucketUse] {
        &self.buckets
    }

    /// Takes constant time. [`Heap::survey`] adds the figures that need a look at every block.
    pub fn figures(&self) -> Figures {
        let Level { used, pending, reserved, idle } = self.level();
        let info = &self.info;
        Figures {
            live_blocks: self.contents.live_blocks,
            requested: info.requested.of(self.contents.requested),
            used: info.used.of(used),
            pending,
            stranded: self.level().stranded(),
            idle,
            reserved,
            largest_hole: None,
            inferred: self.after_loss || [info.requested, info.used].contains(&Certainty::Inferred),
        }
    }

    #[inline]
    pub fn level(&self) -> Level {
        let Contents { used, pending, .. } = self.contents;
        Level { used, pending, reserved: self.contents.reserved(), idle: self.contents.idle() }
    }

    /// What it keeps from others, as far as that is known.
    pub(super) fn held(&self) -> u64 {
        self.contents.reserved().unwrap_or(self.contents.used)
    }

    pub fn peak(&self) -> Peak {
        let sized = self.peak_reserved > 0 || self.contents.reserved().is_some();
        Peak {
            requested: self.info.requested.of(self.peak_requested),
            used: self.info.used.of(self.peak_used),
            reserved: sized.then_some(self.peak_reserved),
        }
    }

    /// Sets `removed` to the block that the action frees, makes reusable or releases.
    #[inline(always)]
    pub(super) fn apply(&mut self, action: &Action, time: Nanos, removed: &mut Option<Block>) {
        match action {
            Action::Alloc(alloc) => {
                let block = Block::new(alloc, time);
                self.counts.allocs += 1;
                self.bucket(&block).allocs += 1;
                self.insert(block);
            }
            Action::Free(free) => {
                self.counts.frees += 1;
                if free.pending {
                    *removed = self.hold(free.key)
                } else {
                    self.remove(free.key, removed)
                }
                if let Some(block) = removed {
                    self.bucket(block).frees += 1;
                }
            }
            Action::Reusable { key, .. } => self.remove(*key, removed),
            Action::Fact(fact) => self.learn(fact, time, removed),
        }
    }

    #[inline(never)]
    fn learn(&mut self, fact: &Fact, time: Nanos, removed: &mut Option<Block>) {
        match *fact {
            Fact::Present { ref block, pending } => {
                self.insert(Block { inherited: true, pending, ..Block::new(block, time) });
            }
            Fact::Released { key, .. } => return self.remove(key, removed),
            Fact::Cleared { .. } => drop(self.replace(Contents::new(self.info.layout))),
            Fact::Failed(failure) => {
                self.counts.failed += 1;
                self.buckets.at(buckets::index(failure.requested)).failed += 1;
            }
            Fact::BadFree(_) => self.counts.bad_frees += 1,
            Fact::Returned { requested, error: 1.., .. } => {
                let bucket = self.buckets.at(buckets::index(requested));
                bucket.frees = bucket.frees.saturating_sub(1);
                self.counts.frees = self.counts.frees.saturating_sub(1);
            }
            Fact::RegionAdded { region, .. } => {
                self.remove_range(region.start, region.end());
                if let Space::Segments(segments) = &mut self.contents.space {
                    segments.add(region);
                }
            }
            Fact::RegionRemoved { start, size, .. } => {
                self.remove_range(start, start.saturating_add(size));
            }
            Fact::Reserved { bytes, .. } => {
                if let Space::Arena(Arena { limit: size, .. }) | Space::Sampled(size) =
                    &mut self.contents.space
                {
                    *size = Some(bytes.min(Block::MAX_SIZE));
                }
            }
            Fact::ReleaseThreshold { bytes, .. } => self.release_threshold = Some(bytes),
            Fact::Cap { bytes, .. } => self.cap = Some(bytes),
            Fact::Mapped { mapping, .. } => {
                self.contents.mappings.insert(mapping.address, mapping);
            }
            Fact::Unmapped { address, .. } => drop(self.contents.mappings.remove(&address)),
            _ => {}
        }
        self.raise_peaks();
    }

    /// Swaps what the heap holds, and leaves its counters and peaks.
    pub(super) fn replace(&mut self, contents: Contents) -> Contents {
        self.buckets.empty();
        for block in contents.blocks.all().iter().filter(|block| !block.pending) {
            self.bucket(block).add(block);
        }
        std::mem::replace(&mut self.contents, contents)
    }

    #[inline]
    fn bucket(&mut self, block: &Block) -> &mut BucketUse {
        self.buckets.at(block.bucket.into())
    }

    #[inline(always)]
    fn insert(&mut self, mut block: Block) {
        self.contents.place(&mut block);
        // A block that is still there under this key had its free lost.
        if let Some(stale) = self.contents.blocks.insert(block) {
            std::hint::cold_path();
            self.forget(&stale);
        }
        if block.pending {
            self.contents.pending = self.contents.pending.wrapping_add(block.used);
        } else {
            self.contents.live_blocks += 1;
            self.contents.requested = self.contents.requested.wrapping_add(block.requested);
            self.contents.used = self.contents.used.wrapping_add(block.used);
            self.bucket(&block).add(&block);
        }
        self.raise_peaks();
    }

    fn hold(&mut self, key: u64) -> Option<Block> {
        let held = self.contents.blocks.get_mut(key).filter(|block| !block.pending)?;
        let block = *held;
        held.pending = true;
        self.retire(&block);
        self.contents.pending = self.contents.pending.wrapping_add(block.used);
        Some(block)
    }

    #[inline(always)]
    fn remove(&mut self, key: u64, removed: &mut Option<Block>) {
        self.contents.blocks.remove(key, removed);
        if let Some(block) = removed {
            self.forget(block);
        }
    }

    #[inline(always)]
    fn forget(&mut self, block: &Block) {
        self.contents.vacate(block);
        if block.pending {
            self.contents.pending = self.contents.pending.wrapping_sub(block.used);
        } else {
            self.retire(block);
        }
    }

    #[inline(always)]
    fn retire(&mut self, block: &Block) {
        self.contents.live_blocks = self.contents.live_blocks.wrapping_sub(1);
        self.contents.requested = self.contents.requested.wrapping_sub(block.requested);
        self.contents.used = self.contents.used.wrapping_sub(block.used);
        self.bucket(block).subtract(block);
    }

    /// Blocks that are still in the range go with it.
    fn remove_range(&mut self, start: u64, end: u64) {
        let Space::Segments(segments) = &self.contents.space else { return };
        for span in segments.occupied_within(start, end) {
            let inside = |block: &&Block| {
                block.placed
                    && block.key < span.end
                    && (block.end() > span.start || block.key == span.start)
            };
            for key in self.blocks().filter(inside).map(|block| block.key).collect::<Vec<_>>() {
                self.remove(key, &mut None);
            }
        }
        if let Space::Segments(segments) = &mut self.contents.space {
            segments.remove(start, end);
        }
    }

    #[inline]
    fn raise_peaks(&mut self) {
        self.peak_requested = self.peak_requested.max(self.contents.requested);
        self.peak_used = self.peak_used.max(self.contents.used);
        self.peak_reserved = self.peak_reserved.max(self.contents.reserved().unwrap_or(0));
    }
}
