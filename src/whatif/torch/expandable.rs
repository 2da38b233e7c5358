//! Expandable segments: one range of addresses for each pool, mapped a page at a time.

use crate::whatif::simulation::Driver;
use crate::whatif::spans::{SpanId, Spans, Use};

/// A multiple of both page sizes.
const ADDRESSES: u64 = 20 << 55;

pub fn reserve_addresses(spans: &mut Spans, pool: u32) {
    let all = spans.add(pool, 0, ADDRESSES);
    spans.release(all, Use::Unmapped, 0);
}

/// Best fit, but a hole counts with the unmapped addresses that it could grow into.
pub fn find(spans: &Spans, pool: u32, size: u64) -> Option<SpanId> {
    let potential = |id: SpanId| {
        let unmapped = spans.that_is(Use::Unmapped, spans[id].after);
        spans[id].size + unmapped.map_or(0, |after| spans[after].size)
    };
    let mut holes = spans.fitting(pool, size);
    let mut best = holes.next()?;
    while let Some(next) = holes.next().filter(|&next| potential(next) < potential(best)) {
        best = next;
    }
    Some(best)
}

/// Maps the pages that the lowest run of free and unmapped addresses lacks to hold `size`.
pub fn map(
    spans: &mut Spans,
    pool: u32,
    size: u64,
    page: u64,
    driver: &mut Driver,
) -> Option<SpanId> {
    let has_room = |first: &SpanId| {
        let run = std::iter::successors(Some(*first), |&id| spans[id].after);
        let mut run = run.take_while(|&id| spans[id].state != Use::Taken);
        run.any(|id| spans[id].end() - spans[*first].start >= size)
    };
    let starts =
        spans.unmapped(pool).map(|id| spans.that_is(Use::Free, spans[id].before).unwrap_or(id));
    let mut id = { starts }.find(has_room)?;
    loop {
        let (next, lacking) = match spans[id].state {
            Use::Free if spans[id].size >= size => return Some(id),
            Use::Free => (spans[id].after?, size - spans[id].size),
            _ => (id, size),
        };
        spans.carve(next, lacking.next_multiple_of(page), 0);
        driver.take(spans[next].size);
        id = spans.release(next, Use::Free, 0);
    }
}

/// Unmaps the whole pages of a hole.
pub fn unmap(spans: &mut Spans, hole: SpanId, page: u64, driver: &mut Driver) {
    let (start, end) = (spans[hole].start.next_multiple_of(page), spans[hole].end() / page * page);
    if start >= end {
        return;
    }
    spans.take(hole);
    let head = start - spans[hole].start;
    let pages = if head == 0 { hole } else { spans.cut(hole, head).unwrap_or(hole) };
    let tail = spans.cut(pages, end - start);
    for edge in (pages != hole).then_some(hole).into_iter().chain(tail) {
        spans.release(edge, Use::Free, 0);
    }
    spans.release(pages, Use::Unmapped, 0);
    driver.give_back(end - start);
}
