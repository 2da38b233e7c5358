//! What other allocator settings would have reserved for one heap.

use anyhow::Result;

use super::job::{Link, STRIDE, Task};
use crate::event::HeapId;
use crate::trace::{Cursor, Trace};
use crate::whatif::{Outcome, Plan, WhatIf};

#[derive(Clone, Copy, PartialEq)]
pub struct Query {
    pub heap: HeapId,
    pub events: u64,
}

#[derive(Default)]
pub struct Search;

impl Task for Search {
    type Query = Query;
    /// None for a heap that has no simulator, or no requests.
    type Answer = Option<Outcome>;
    const DOING: &str = "simulating";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let (parts, events) = (parts(trace, query.heap)?, query.events.min(trace.end().events));
        let mut outcomes = Vec::new();
        for part in 0..parts {
            let search = WhatIf::new(trace.catalog(), Plan::Search, None).only(&[query.heap]);
            let (mut search, mut cursor) =
                (search.part(part as usize, parts as usize), Cursor::default());
            while cursor.position() < events {
                link.progress(part * events + cursor.position(), parts * events)?;
                cursor.advance(trace, events.min(cursor.position() + STRIDE), &mut search)?;
            }
            outcomes.extend(search.finish());
        }
        link.answer(Outcome::join(outcomes));
        Ok(())
    }
}

/// The replays to spread a search over, so that its simulations stay within about 100 MB.
fn parts(trace: &Trace, heap: HeapId) -> Result<u64> {
    const BLOCKS_PER_PART: u64 = 120_000;
    const MOST: u64 = 9;
    if trace.end().events <= BLOCKS_PER_PART {
        return Ok(1);
    }
    let summary = trace.summary()?;
    let buckets = summary.heap(heap).into_iter().flat_map(|heap| heap.buckets.iter());
    let blocks = buckets.map(|bucket| bucket.peak_blocks).fold(0, u64::saturating_add);
    Ok(blocks.div_ceil(BLOCKS_PER_PART).clamp(1, MOST))
}
