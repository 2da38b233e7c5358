//! `churn`: a caching allocator that keeps taking new memory, because what it has cached never fits.

use foldhash::HashMap;

use super::words::{self, allocator, capitalized};
use super::{Finding, Kind};
use crate::event::{Alloc, Catalog, HeapKind, Region};
use crate::model::sites::ByStack;
use crate::model::{Heap, Level, Moment};
use crate::units::{bytes, plural};

const MIN_MISSES: u64 = 4;
const MANY_STREAMS: u64 = 8;
const MIN_EXCESS: u64 = 256 << 20;

#[derive(Clone, Debug, Default)]
pub struct CacheMisses {
    /// The region that was added for the allocation that comes next.
    fresh: Option<Region>,
    /// Of the regions that were taken while as many bytes lay idle.
    misses: u64,
    by_stack: ByStack,
    by_stream: HashMap<u64, u64>,
    paged: bool,
    /// At the last of them that raised the heap to its peak.
    peak: Option<(Moment, Level)>,
}

impl CacheMisses {
    pub fn region_added(&mut self, region: Region) {
        self.fresh = Some(region);
    }

    #[inline]
    pub fn allocated(&mut self, alloc: &Alloc, heap: &Heap, now: Moment) {
        let Some(region) = self.fresh.take() else { return };
        let level = heap.level();
        if level.idle < Some(region.size) {
            return;
        }
        self.misses += 1;
        self.paged |= region.page != 0;
        self.by_stack.add(alloc.call.stack, region.size, 1);
        let on_stream = self.by_stream.entry(region.stream).or_default();
        *on_stream = on_stream.saturating_add(region.size);
        if self.peak.is_none_or(|(_, peak)| level.reserved > peak.reserved) {
            self.peak = Some((now, level));
        }
    }

    pub fn finding(&self, heap: &Heap, catalog: &Catalog) -> Option<Finding> {
        let (moment, level) = self.peak.filter(|_| self.misses >= MIN_MISSES)?;
        let (reserved, most_used, missed) =
            (level.reserved?, heap.peak().used?, self.by_stack.bytes());
        let excess = reserved.saturating_sub(most_used);
        if excess < MIN_EXCESS.max(most_used) || missed < excess / 2 {
            return None;
        }
        let mut culprits = self.by_stack.by_site(catalog);
        culprits.truncate(Finding::MAX_CULPRITS);
        let finding = Finding::new(Kind::Churn, heap.id, moment, culprits.first()?.stack, catalog);
        let by_streams = self.by_stream.values().all(|&bytes| bytes <= missed / 2);
        let streams = self.by_stream.len() as u64;
        let (cause, advice) = match by_streams {
            true => (
                format!(
                    "they were spread over {}, and a stream can only reuse its own",
                    plural(streams, "stream")
                ),
                match streams {
                    ..MANY_STREAMS => "allocate on one stream and hand the blocks to the others",
                    _ => {
                        "create a few streams once and reuse them, instead of taking a new one each time"
                    }
                },
            ),
            false => (
                "none of the cached ones fitted, as happens when sizes keep changing".into(),
                "allocate the largest size first and reuse it",
            ),
        };
        let expands = heap.info.kind == HeapKind::Torch && !self.paged && streams < MANY_STREAMS;
        let (remedy, setting) = words::expandable_or(expands, advice);
        let message = format!(
            "{} reserved {} although at most {} was ever live; {} lay idle. It took {} from the \
             driver while enough was cached, most of them for requests{}: {cause}.",
            capitalized(&allocator(&heap.info)),
            bytes(reserved),
            bytes(most_used),
            bytes(level.idle?),
            plural(self.misses, "new segment"),
            finding
                .site
                .as_ref()
                .map_or(" of an unknown site".into(), |site| format!(" at {site}")),
        );
        Some(Finding {
            bytes: excess,
            count: self.misses,
            message,
            remedy,
            setting,
            culprits,
            ..finding
        })
    }
}
