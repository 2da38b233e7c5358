//! Gathers what the findings have to say, and ranks it.

use std::cell::LazyCell;
use std::cmp::Reverse;

use super::{Detector, HeapWatch, Place};
use crate::event::Catalog;
use crate::findings::leak::{self, Scene};
use crate::findings::{Finding, Kind, Verdict, churn, kernel_heap};
use crate::model::{Heap, Model};

impl Detector {
    /// `model` is the last that it saw. Failures come first, in their order. The rest are ranked by
    /// their share of the process's memory or of the run's time.
    pub fn findings(&mut self, model: &Model, catalog: &Catalog) -> Vec<Finding> {
        let tracks = self.tracks.settled();
        let at_end = LazyCell::new(|| model.clone().before_teardown());
        let mut ranked = Vec::new();
        for (&(process, _), &place) in &self.place_of {
            let place = &self.places[place];
            let heaps = place
                .heaps
                .iter()
                .filter_map(|&id| Some((model.heap(id)?, &self.heaps[id.index()])));

            let scene = Scene {
                catalog,
                tracks: place.heaps.iter().flat_map(|&id| tracks.of(id)).collect(),
                clock: place.clock,
                end: self.ended.get(&process).copied().unwrap_or(model.time()),
            };
            let flushed = heaps.clone().any(|(_, watch)| watch.flushes.any());
            let memory = heaps
                .clone()
                .filter_map(|(heap, _)| heap.peak().reserved.or(heap.peak().used))
                .max();
            for (heap, watch) in heaps {
                let rested = watch.pinned.ends_pinned().then(|| at_end.heap(heap.id)).flatten();
                let mut found = watch.findings(heap, rested.unwrap_or(heap), place, catalog);
                found.extend(leak::findings(heap, tracks.of(heap.id), &scene));
                found.extend(churn::findings(heap, tracks.of(heap.id), flushed, catalog));
                found.extend(
                    self.arenas
                        .advice(heap.id)
                        .and_then(|advice| kernel_heap::finding(advice, heap, catalog)),
                );
                for finding in found {
                    let (cost, whole) = match finding.time {
                        Some(time) => (time, scene.end),
                        None => (finding.bytes, memory.unwrap_or(0)),
                    };
                    ranked.push((u128::from(cost) * 1_000_000 / u128::from(whole.max(1)), finding));
                }
            }
        }
        ranked.sort_by_key(|(share, finding)| {
            let Finding { kind, moment, heap, .. } = *finding;
            let rank = if kind.is_failure() { (kind, 0) } else { (Kind::Leak, *share) };
            (rank.0, Reverse(rank.1), moment, heap, kind)
        });
        ranked.into_iter().map(|(_, finding)| finding).collect()
    }
}

impl HeapWatch {
    fn findings(
        &self,
        heap: &Heap,
        at_end: &Heap,
        place: &Place,
        catalog: &Catalog,
    ) -> Vec<Finding> {
        let mut failures = self.failures.clone();
        let held = place.retries.held.iter().filter(|refusal| refusal.failure.heap == heap.id);
        held.for_each(|refusal| failures.add(refusal.clone()));
        let mut found = failures.findings(heap, catalog);
        // A failure that such blocks caused has named them already.
        let blames_pins = |oom: &Finding| {
            matches!(
                oom.verdict,
                Some(Verdict::Fragmented | Verdict::OtherStream | Verdict::Pending)
            )
        };
        if !found.iter().any(blames_pins) {
            found.extend(self.pinned.finding(at_end, catalog));
        }
        found.extend(self.bad_frees.findings(heap, catalog));

        found.extend(self.slow_calls.findings(heap, catalog));
        found.extend(self.pool_release.finding(heap, catalog));
        found.extend(
            self.flushes
                .finding(heap, catalog)
                .or_else(|| self.cache_misses.finding(heap, catalog)),
        );

        found
    }
}
