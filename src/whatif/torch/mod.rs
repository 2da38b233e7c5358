//! PyTorch's native caching allocator.

mod expandable;
mod trim;

use foldhash::HashMap;

use super::simulation::{Allocator, Driver, Lane};
use super::spans::{SpanId, Spans, Use};
use crate::model::TorchConfig;

/// Addresses only break ties between holes of one size. The driver hands out falling ones.
const FIRST_ADDRESS: u64 = 1 << 62;

pub struct Torch {
    config: TorchConfig,
    spans: Spans,
    /// Indexed as the pools of `spans`.
    pools: Vec<Pool>,
    pool_ids: HashMap<Pool, u32>,
    lowest_address: u64,
    /// The end of the adopted segments, which lie above all new ones.
    highest_address: u64,
    /// The searches of the large pools so far, which is the unit of a free segment's age.
    clock: u64,
    /// The start of the segment that was adopted last, and its free end.
    adopting: Option<(u64, SpanId)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pool {
    lane: Lane,
    small: bool,
}

impl Torch {
    pub fn new(config: TorchConfig) -> Self {
        Self {
            config,
            spans: Spans::default(),
            pools: Vec::new(),
            pool_ids: HashMap::default(),
            lowest_address: FIRST_ADDRESS,
            highest_address: FIRST_ADDRESS,
            clock: 0,
            adopting: None,
        }
    }

    fn pool(&mut self, lane: Lane, small: bool) -> u32 {
        *self.pool_ids.entry(Pool { lane, small }).or_insert_with_key(|pool| {
            self.pools.push(*pool);
            let id = self.spans.add_pool();
            if self.config.expandable {
                expandable::reserve_addresses(&mut self.spans, id);
            }
            id
        })
    }

    fn find(&self, pool: u32, size: u64) -> Option<SpanId> {
        let id = if self.config.expandable {
            expandable::find(&self.spans, pool, size)
        } else {
            self.spans.fitting(pool, size).next()
        }?;
        let hole = self.spans[id].size;
        let is_too_large = if self.config.is_oversize(size) {
            hole >= size + self.config.max_non_split_rounding
        } else {
            self.config.is_oversize(hole)
        };
        (!is_too_large).then_some(id)
    }

    /// Returns a free span of at least `size`.
    fn grow(&mut self, pool: u32, size: u64, driver: &mut Driver) -> Option<SpanId> {
        let segment = TorchConfig::segment(size);
        if driver.reserved + segment > driver.room() {
            return None;
        }
        if self.config.expandable {
            let page = TorchConfig::page(TorchConfig::is_small(size));
            return expandable::map(&mut self.spans, pool, size, page, driver);
        }
        self.lowest_address = self.lowest_address.checked_sub(segment)?;
        driver.take(segment);
        let id = self.spans.add(pool, self.lowest_address, segment);
        Some(self.spans.release(id, Use::Free, self.clock))
    }

    fn hand_out(&mut self, id: SpanId, size: u64) -> SpanId {
        let hole = self.spans[id].size;
        let splits = self.config.expandable
            || TorchConfig::is_small(size)
            || self.config.splits_large(size, hole);
        self.spans.carve(id, if splits { size } else { hole }, self.clock);
        id
    }
}

impl Allocator for Torch {
    type Block = SpanId;

    fn alloc(&mut self, requested: u64, lane: Lane, driver: &mut Driver) -> Option<SpanId> {
        let size = self.config.round(requested);
        let small = TorchConfig::is_small(size);
        let pool = self.pool(lane, small);
        self.clock += u64::from(!small && lane.pool == 0);
        let id = self.find(pool, size).or_else(|| {
            self.collect_garbage(driver);
            self.grow(pool, size, driver).or_else(|| {
                self.release_oversize(pool, size, driver).then(|| self.grow(pool, size, driver))?
            })
        })?;
        Some(self.hand_out(id, size))
    }

    /// PyTorch asks the driver again, and does not look at the holes that pending frees have left.
    fn retry(&mut self, requested: u64, lane: Lane, driver: &mut Driver) -> Option<SpanId> {
        let size = self.config.round(requested);
        let pool = self.pool(lane, TorchConfig::is_small(size));
        let id = self.grow(pool, size, driver)?;
        Some(self.hand_out(id, size))
    }

    fn prefetch(&self, id: SpanId, deep: bool) {
        self.spans.prefetch(id, deep);
    }

    fn free(&mut self, id: SpanId, _: &mut Driver) {
        self.spans.release(id, Use::Free, self.clock);
    }

    fn empty_cache(&mut self, pool: u64, driver: &mut Driver) {
        self.release_idle(pool, driver);
    }

    fn adopt_segment(
        &mut self,
        start: u64,
        size: u64,
        lane: Lane,
        small: bool,
        driver: &mut Driver,
    ) {
        self.adopting = None;
        let start = FIRST_ADDRESS + start % FIRST_ADDRESS;
        let overlaps = start < self.highest_address;
        if self.config.expandable || overlaps || size == 0 || driver.reserved + size > driver.room()
        {
            return;
        }
        self.highest_address = start + size;
        driver.hold(driver.reserved + size);
        let pool = self.pool(lane, small);
        let id = self.spans.add(pool, start, size);
        self.adopting = Some((start, self.spans.release(id, Use::Free, 0)));
    }

    fn adopt_block(&mut self, offset: u64, used: u64) -> Option<SpanId> {
        let (start, end) = self.adopting.take()?;
        let gap = start.checked_add(offset)?.checked_sub(self.spans[end].start)?;
        if used == 0 || gap.checked_add(used)? > self.spans[end].size {
            return None;
        }
        self.spans.take(end);
        let block = if gap == 0 { end } else { self.spans.cut(end, gap)? };
        let rest = self.spans.cut(block, used);
        if gap > 0 {
            self.spans.release(end, Use::Free, 0);
        }
        self.adopting = rest.map(|rest| (start, self.spans.release(rest, Use::Free, 0)));
        Some(block)
    }
}
