//! `stall`: a stream-ordered pool that gives memory back, only to take it again.

use super::words::{allocator, capitalized};
use super::{Finding, Kind};
use crate::event::{Alloc, Catalog, Nanos, StackId};
use crate::model::{Heap, Moment};
use crate::units::{bytes, count, duration};

const MIN_CYCLES: u64 = 5;

#[derive(Clone, Debug, Default)]
pub struct PoolRelease {
    size: u64,
    /// Given back, and not yet taken again.
    released: u64,
    /// The pool is growing again, for the allocation that comes next.
    regrowing: bool,
    /// The last change was a fall, so the next rise starts a cycle.
    fell: bool,
    cycles: u64,
    retaken: u64,
    time: Nanos,
    /// The slowest allocation that made it grow again, and the threshold then.
    worst: Option<(Nanos, Moment, StackId, Option<u64>)>,
}

impl PoolRelease {
    pub fn sampled(&mut self, size: u64) {
        let before = std::mem::replace(&mut self.size, size);
        if size < before {
            (self.released, self.fell) = (self.released.saturating_add(before - size), true);
        } else if size > before && self.released > 0 {
            let again = self.released.min(size - before);
            self.released -= again;
            self.retaken = self.retaken.saturating_add(again);
            self.cycles += u64::from(std::mem::take(&mut self.fell));
            self.regrowing = true;
        }
    }

    #[inline]
    pub fn allocated(&mut self, alloc: &Alloc, heap: &Heap, now: Moment) {
        if std::mem::take(&mut self.regrowing) {
            let took = alloc.call.duration.unwrap_or(0);
            self.time = self.time.saturating_add(took);
            self.worst =
                self.worst.max(Some((took, now, alloc.call.stack, heap.release_threshold)));
        }
    }

    pub fn finding(&self, heap: &Heap, catalog: &Catalog) -> Option<Finding> {
        let (_, moment, stack, threshold) = self.worst.filter(|_| self.cycles >= MIN_CYCLES)?;
        let finding = Finding::new(Kind::Stall, heap.id, moment, stack, catalog);
        let peak = heap.peak().reserved.unwrap_or(0);
        let (cause, remedy, setting) = match threshold.filter(|&threshold| threshold < peak) {
            Some(threshold) => (
                format!(
                    " at each synchronization, because its release threshold is {}",
                    bytes(threshold)
                ),
                format!(
                    "Raise the threshold to {} or more: cudaMemPoolSetAttribute(pool, \
                     cudaMemPoolAttrReleaseThreshold, &bytes). UINT64_MAX keeps everything.",
                    bytes(peak)
                ),
                Some("async-pool:max".into()),
            ),
            None => (String::new(), "Take cudaMemPoolTrimTo out of the loop.".into(), None),
        };
        let message = format!(
            "{} gives memory back to the driver{cause}. cudaMallocAsync{} had to take it again {} \
             times, {} each, which took {}.",
            capitalized(&allocator(&heap.info)),
            finding.at(),
            count(self.cycles),
            bytes(self.retaken / self.cycles),
            duration(self.time),
        );
        Some(Finding {
            bytes: self.retaken,
            time: Some(self.time),
            count: self.cycles,
            message,
            remedy,
            setting,
            ..finding
        })
    }
}
