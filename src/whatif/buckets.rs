//! The bucket cache, with the requests that bypass it counted too.

use super::simulation::{Allocator, Driver, Lane};
use crate::model::buckets::SIZES;
use crate::model::{BucketCache, CacheConfig};

pub struct Buckets {
    cache: BucketCache,
    bypassed: u64,
    cache_calls: u64,
}

impl Buckets {
    pub fn new(capacity: u64) -> Self {
        let cache = BucketCache::new(CacheConfig { capacity, ..CacheConfig::default() });
        Self { cache, bypassed: 0, cache_calls: 0 }
    }

    /// At the limit, idle blocks would be evicted whatever the capacity.
    fn settle(&mut self, driver: &mut Driver) {
        let figures = self.cache.figures();
        let calls = figures.misses + figures.evictions;
        driver.calls += calls - std::mem::replace(&mut self.cache_calls, calls);
        driver.hold((figures.allocated + self.bypassed).min(driver.room()));
    }
}

impl Allocator for Buckets {
    /// The requested size.
    type Block = u64;

    fn alloc(&mut self, size: u64, _: Lane, driver: &mut Driver) -> Option<u64> {
        let bucket = self.cache.bucket(size);
        let needed = bucket.map_or(size, |bucket| SIZES[bucket]);
        if self.cache.figures().committed + self.bypassed + needed > driver.room() {
            return None;
        }
        self.cache.alloc(size);
        if bucket.is_none() {
            self.bypassed += size;
            driver.calls += 1;
        }
        self.settle(driver);
        Some(size)
    }

    fn free(&mut self, size: u64, driver: &mut Driver) {
        self.cache.free(size);
        if self.cache.bucket(size).is_none() {
            self.bypassed -= size;
            driver.calls += 1;
        }
        self.settle(driver);
    }
}
