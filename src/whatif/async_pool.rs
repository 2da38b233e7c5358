//! The driver's stream-ordered pool, as its addresses and totals show it on an H200: best fit in one
//! growing range, behind which pages that no block touches are moved to where they are needed.

use super::simulation::{Allocator, Driver, Lane};
use super::spans::{Span, SpanId, Spans, Use};

const ALIGNMENT: u64 = 512;
const PAGE: u64 = 32 << 20;
const ADDRESSES: u64 = 1 << 60;

pub struct AsyncPool {
    threshold: u64,
    spans: Spans,
    pool: u32,
    /// The bytes of the pages that blocks touch.
    pinned: u64,
    has_freed: bool,
}

impl AsyncPool {
    pub fn new(threshold: u64) -> Self {
        let mut spans = Spans::default();
        let pool = spans.add_pool();
        let all = spans.add(pool, 0, ADDRESSES);
        spans.release(all, Use::Free, 0);
        Self { threshold, spans, pool, pinned: 0, has_freed: false }
    }

    /// The pool gives memory back when the program synchronizes, which a trace does not record. The
    /// worst case is taken: that it does so after every run of frees.
    fn synchronize(&mut self, driver: &mut Driver) {
        let keep = self.pinned.max(self.threshold / PAGE * PAGE);
        if std::mem::take(&mut self.has_freed) && driver.reserved > keep {
            driver.give_back(driver.reserved - keep);
        }
    }
}

/// The bytes of the pages that touch `start..end` and lie wholly in the hole.
fn pages_within(hole: &Span, start: u64, end: u64) -> u64 {
    let first = hole.start.div_ceil(PAGE).max(start / PAGE);
    (hole.end() / PAGE).min(end.div_ceil(PAGE)).saturating_sub(first) * PAGE
}

impl Allocator for AsyncPool {
    type Block = SpanId;

    fn alloc(&mut self, size: u64, _: Lane, driver: &mut Driver) -> Option<SpanId> {
        self.synchronize(driver);
        let size = size.max(1).next_multiple_of(ALIGNMENT);
        let id = self.spans.fitting(self.pool, size).next()?;
        let hole = &self.spans[id];
        let pinned = self.pinned + pages_within(hole, hole.start, hole.start + size);
        if pinned > driver.room() {
            return None;
        }
        if pinned > driver.reserved {
            driver.take(pinned - driver.reserved);
        }
        self.pinned = pinned;
        self.spans.carve(id, size, 0);
        Some(id)
    }

    fn prefetch(&self, id: SpanId, deep: bool) {
        self.spans.prefetch(id, deep);
    }

    fn free(&mut self, id: SpanId, _: &mut Driver) {
        let block = self.spans[id];
        let hole = self.spans.release(id, Use::Free, 0);
        self.pinned -= pages_within(&self.spans[hole], block.start, block.end());
        self.has_freed = true;
    }
}
