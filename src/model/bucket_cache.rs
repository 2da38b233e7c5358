//! What moderngpu's caching allocator would hold, given the same requests.

use std::collections::VecDeque;

use super::buckets::{self, SIZES};
use super::{Model, Observer, Step};
use crate::event::{Action, Fact, HeapId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheConfig {
    /// A soft limit: idle blocks are evicted above it, and live ones never.
    pub capacity: u64,
    /// Larger requests bypass the cache.
    pub largest_object: u64,
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self { capacity: 128 << 20, largest_object: 64 << 20 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct CacheFigures {
    pub capacity: u64,
    /// The bucket bytes held.
    pub allocated: u64,
    /// The part of `allocated` that is in use.
    pub committed: u64,
    pub peak_allocated: u64,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    /// Requests above the largest object.
    pub bypassed: u64,
}

impl CacheFigures {
    /// Unknown before the first request.
    pub fn hit_rate(&self) -> Option<f64> {
        let requests = self.hits + self.misses;
        (requests > 0).then(|| self.hits as f64 / requests as f64)
    }
}

/// Blocks of one bucket are alike, so it keeps only their number and their eviction keys.
#[derive(Clone, Debug)]
pub struct BucketCache {
    largest_object: u64,
    figures: CacheFigures,
    /// For each bucket, the keys of its idle blocks, oldest and so lowest first.
    idle: Vec<VecDeque<i64>>,
    /// A bit for each bucket that has idle blocks.
    any_idle: u128,
    live: Vec<u64>,
    frees: i64,
}

impl BucketCache {
    pub fn new(config: CacheConfig) -> Self {
        Self {
            largest_object: config.largest_object,
            figures: CacheFigures { capacity: config.capacity, ..CacheFigures::default() },
            idle: vec![VecDeque::new(); SIZES.len()],
            any_idle: 0,
            live: vec![0; SIZES.len()],
            frees: 0,
        }
    }

    pub fn figures(&self) -> CacheFigures {
        self.figures
    }

    pub fn idle_blocks(&self, bucket: usize) -> usize {
        self.idle.get(bucket).map_or(0, VecDeque::len)
    }

    /// The bucket that would serve a request; none if it bypasses the cache.
    pub fn bucket(&self, requested: u64) -> Option<usize> {
        let bucket = buckets::index(requested);
        (requested <= self.largest_object && bucket != buckets::OVERSIZE).then_some(bucket)
    }

    pub fn alloc(&mut self, requested: u64) {
        let Some(bucket) = self.bucket(requested) else {
            self.figures.bypassed += 1;
            return;
        };
        if self.idle[bucket].pop_back().is_some() {
            self.note_idle(bucket);
            self.figures.hits += 1;
        } else {
            self.evict_for(SIZES[bucket]);
            self.figures.misses += 1;
            self.figures.allocated += SIZES[bucket];
            self.figures.peak_allocated = self.figures.peak_allocated.max(self.figures.allocated);
        }
        self.live[bucket] += 1;
        self.figures.committed += SIZES[bucket];
    }

    pub fn free(&mut self, requested: u64) {
        let Some(bucket) = self.bucket(requested).filter(|&bucket| self.live[bucket] > 0) else {
            return;
        };
        self.live[bucket] -= 1;
        self.figures.committed -= SIZES[bucket];
        // Large blocks get lower keys, and so go sooner.
        self.idle[bucket].push_back(self.frees - bucket as i64);
        self.frees += 1;
        self.note_idle(bucket);
        self.evict_for(0);
    }

    fn note_idle(&mut self, bucket: usize) {
        self.any_idle &= !(1 << bucket);
        self.any_idle |= u128::from(!self.idle[bucket].is_empty()) << bucket;
    }

    fn evict_for(&mut self, miss: u64) {
        while self.figures.allocated + miss > self.figures.capacity && self.any_idle != 0 {
            let mut rest = self.any_idle;
            let candidates = std::iter::from_fn(|| {
                let bucket = (rest != 0).then_some(rest.trailing_zeros() as usize)?;
                rest &= rest - 1;
                Some(bucket)
            });
            // Of equal keys, the one freed first is in the smaller bucket.
            let Some(bucket) = candidates.min_by_key(|&bucket| self.idle[bucket][0]) else { break };
            self.idle[bucket].pop_front();
            self.note_idle(bucket);
            self.figures.allocated -= SIZES[bucket];
            self.figures.evictions += 1;
        }
    }

    /// Whether both totals agree with the lists.
    #[cfg(test)]
    pub fn check(&self) -> bool {
        let bytes = |blocks: &dyn Fn(usize) -> u64| {
            (0..SIZES.len()).map(|b| blocks(b) * SIZES[b]).sum::<u64>()
        };
        let (live, idle) = (bytes(&|b| self.live[b]), bytes(&|b| self.idle[b].len() as u64));
        (self.figures.committed, self.figures.allocated) == (live, live + idle)
    }
}

/// Runs a bucket cache beside every heap of a replay, which must start at the first event.
#[derive(Clone, Debug, Default)]
pub struct BucketCaches {
    config: CacheConfig,
    caches: Vec<BucketCache>,
}

impl BucketCaches {
    pub fn new(config: CacheConfig) -> Self {
        Self { config, caches: Vec::new() }
    }

    pub fn of(&self, heap: HeapId) -> Option<&BucketCache> {
        self.caches.get(heap.index())
    }
}

impl Observer for BucketCaches {
    #[inline(always)]
    fn observe(&mut self, step: &Step, model: &Model) {
        if self.caches.len() < model.heaps().len() {
            self.caches.resize(model.heaps().len(), BucketCache::new(self.config));
        }
        let action = &step.event.action;
        let Some(cache) = action.heap().and_then(|heap| self.caches.get_mut(heap.index())) else {
            return;
        };
        match (action, action.fact(), &step.removed) {
            (Action::Alloc(block), ..) | (_, Some(Fact::Present { block, pending: false }), _) => {
                cache.alloc(block.requested);
            }
            (.., Some(block)) if !block.pending => cache.free(block.requested),
            (_, Some(Fact::Cleared { .. }), _) => {
                let figures = CacheFigures { allocated: 0, committed: 0, ..cache.figures };
                *cache = BucketCache { figures, ..BucketCache::new(self.config) };
            }
            _ => {}
        }
    }
}
