//! `churn`: driver calls that a cache would have saved.

use super::slow_calls;
use super::tracks::{Track, Update};
use super::words;
use super::{Finding, Kind};
use crate::event::{Alloc, Api, Call, Catalog, HeapKind, Nanos};
use crate::model::{Block, Heap, Moment, buckets};
use crate::units::{bytes, count, duration, percent, plural};

const MIN_REPEATS: u64 = 100;
/// Fewer repeats count too where they take this long.
const COSTLY: (u64, Nanos) = (10, 50_000_000);
/// Calls that are rarer than one in this time, and take under 1% of it, cost nothing to speak of.
const RARE: Nanos = 10_000_000;

/// The blocks that a cache without a limit would have at hand.
#[derive(Clone, Debug)]
pub struct Spares {
    by_bucket: [u32; buckets::COUNT],
    /// Oversize requests have no common size, so only the last one's block is kept.
    oversize: u64,
}

/// A stack's allocations that a spare block would have served.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reuse {
    repeats: u64,
    bytes: u64,
    /// In those calls and in the frees of its blocks.
    time: Nanos,
    first: Moment,
    last: Nanos,
    api: Api,
}

impl Default for Spares {
    fn default() -> Self {
        Self { by_bucket: [0; buckets::COUNT], oversize: 0 }
    }
}

/// The other heaps are caches themselves.
pub fn applies(heap: &Heap) -> bool {
    use HeapKind::{Driver, Managed, Pinned, Vmm};
    matches!(heap.info.kind, Driver | Managed | Pinned | Vmm)
}

/// A wait is a stall's cost, and is not counted twice.
fn own_time(call: &Call, requested: u64) -> Nanos {
    call.duration.filter(|_| !slow_calls::is_slow(call, requested)).unwrap_or(0)
}

impl Spares {
    /// The call's cost, if a spare block would have saved it.
    #[inline]
    pub fn allocated(&mut self, alloc: &Alloc) -> Option<Nanos> {
        let bucket = buckets::index(alloc.requested);
        if bucket == buckets::OVERSIZE && alloc.requested > self.oversize {
            return None;
        }
        self.by_bucket[bucket] = self.by_bucket[bucket].checked_sub(1)?;
        Some(own_time(&alloc.call, alloc.requested))
    }

    /// The call's cost.
    #[inline]
    pub fn freed(&mut self, block: &Block, call: &Call) -> Nanos {
        let spares = &mut self.by_bucket[usize::from(block.bucket)];
        *spares = spares.saturating_add(1);
        if usize::from(block.bucket) == buckets::OVERSIZE {
            self.oversize = block.requested;
        }
        own_time(call, block.requested)
    }
}

impl Reuse {
    pub fn repeated(&mut self, update: &Update, api: Api, cost: Nanos) {
        if self.repeats == 0 {
            *self = Self { first: update.now, api, ..Self::default() };
        }
        self.repeats += 1;
        self.last = update.now.time;
        self.bytes = self.bytes.saturating_add(update.requested);
        self.spend(cost);
    }

    pub fn spend(&mut self, cost: Nanos) {
        self.time = self.time.saturating_add(cost);
    }
}

/// `flushed`: a nested heap emptied its cache for lack of room, which is a finding of its own.
pub fn findings(heap: &Heap, tracks: &[Track], flushed: bool, catalog: &Catalog) -> Vec<Finding> {
    let repeating = tracks.iter().filter(|track| track.reuse.repeats > 0);
    let (lent, own): (Vec<_>, Vec<_>) = repeating.partition(|track| track.lent);
    // Which line happens to need a new segment is chance, so a cache's refills are one cause.
    let refills = Some(lent).filter(|lent| !lent.is_empty() && !flushed);
    let causes = words::by_site(catalog, own, |track| track.stack).chain(refills);
    causes.filter_map(|tracks| describe(&tracks, heap, catalog)).collect()
}

fn describe(tracks: &[&Track], heap: &Heap, catalog: &Catalog) -> Option<Finding> {
    let reuses = || tracks.iter().map(|track| track.reuse);
    let sum = |part: fn(Reuse) -> u64| reuses().map(part).fold(0, u64::saturating_add);
    let (repeats, time, moved) = (sum(|r| r.repeats), sum(|r| r.time), sum(|r| r.bytes));
    let first = reuses().map(|reuse| reuse.first).min()?;
    let span = reuses().map(|reuse| reuse.last).max()?.saturating_sub(first.time).max(time).max(1);
    let main = tracks.iter().max_by_key(|track| track.reuse.repeats)?;
    let frequent = repeats >= MIN_REPEATS && (time >= span / 100 || span / repeats <= RARE);
    let costly = repeats >= COSTLY.0 && time >= COSTLY.1 && time >= span / 20;
    // One emptying of a large cache is followed by many new segments, but by one from each stack.
    let recurs = !main.lent || (main.reuse.repeats >= COSTLY.0 && time >= COSTLY.1);
    if !((frequent || costly) && recurs) {
        return None;
    }

    let finding = Finding::new(Kind::Churn, heap.id, first, main.stack, catalog);
    let cost = format!(
        "With their frees these calls took {}, {} of that stretch of the run.",
        duration(time),
        percent(time as f64 / span as f64)
    );
    let (message, remedy, setting) = if main.lent {
        let message = format!(
            "A caching allocator gave memory back to the driver and took it again: {}, most often{}. {cost}",
            plural(repeats, "segment"),
            finding.site.as_ref().map_or(" of one size".into(), |site| format!(" for {site}")),
        );
        (
            message,
            "Take the call that empties the cache, such as torch.cuda.empty_cache(), out of the loop.",
            None,
        )
    } else {
        let message = format!(
            "{}{} asked the driver {} times for a size that had been freed before ({} on average). {cost}",
            main.reuse.api.name(),
            finding.at(),
            count(repeats),
            bytes(moved / repeats),
        );
        match heap.info.kind {
            HeapKind::Driver => (
                message,
                "Allocate the buffer once and reuse it, or put a cache in front: cudaMallocAsync \
                 with a raised release threshold, or a bucket allocator.",
                Some("buckets".into()),
            ),
            _ => (message, "Allocate the buffer once and reuse it.", None),
        }
    };
    Some(Finding {
        bytes: moved,
        time: Some(time),
        count: repeats,
        message,
        remedy: remedy.into(),
        setting,
        ..finding
    })
}
