//! The bucket cache at the cursor's moment, which takes a replay from the first event.

use anyhow::Result;

use super::job::{Link, STRIDE, Task};
use crate::event::HeapId;
use crate::model::{BucketCache, BucketCaches, CacheConfig, CacheFigures, buckets};
use crate::trace::{Cursor, Trace};

const MAX_SAVED: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub struct Query {
    pub heap: HeapId,
    pub position: u64,
    pub config: CacheConfig,
}

pub struct Cache {
    pub figures: CacheFigures,
    /// By bucket; none for one that bypasses the cache.
    pub idle_blocks: Vec<Option<usize>>,
}

#[derive(Default)]
pub struct Simulator {
    cursor: Cursor,
    /// The caches at earlier positions, in order, so that going back need not start over.
    saved: Vec<(u64, BucketCaches)>,
    caches: Option<BucketCaches>,
}

impl Task for Simulator {
    type Query = Query;
    type Answer = Cache;
    const DOING: &str = "running the bucket cache";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let goal = query.position.min(trace.end().events);
        let nearest = self.saved.iter().rfind(|(position, _)| *position <= goal);
        let from = nearest.map_or(0, |(position, _)| *position);
        if !(from..=goal).contains(&self.cursor.position()) {
            self.caches = nearest.map(|(_, caches)| caches.clone());
            self.cursor.seek(trace, from)?;
        }
        let caches = self.caches.get_or_insert_with(|| BucketCaches::new(query.config));
        let spacing = (trace.end().events / MAX_SAVED as u64).max(8 * STRIDE);
        while self.cursor.position() < goal {
            link.progress(self.cursor.position() - from, goal - from)?;
            self.cursor.advance(trace, goal.min(self.cursor.position() + STRIDE), caches)?;
            if self.cursor.position() >= self.saved.last().map_or(0, |last| last.0) + spacing {
                self.saved.push((self.cursor.position(), caches.clone()));
            }
            if self.saved.len() > MAX_SAVED {
                self.saved = self.saved.drain(..).step_by(2).collect();
            }
        }
        let unused = BucketCache::new(query.config);
        let cache = caches.of(query.heap).unwrap_or(&unused);
        let idle_blocks = (0..buckets::COUNT).map(|bucket| {
            let smallest = bucket.checked_sub(1).and_then(buckets::size).unwrap_or(0) + 1;
            cache.bucket(smallest).map(|bucket| cache.idle_blocks(bucket))
        });
        link.answer(Cache { figures: cache.figures(), idle_blocks: idle_blocks.collect() });
        Ok(())
    }

    /// Going on forward wastes nothing.
    fn interrupts(new: &Query, old: &Query) -> bool {
        new.position < old.position
    }
}
