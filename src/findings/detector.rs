//! Shows each event to the findings that it concerns, and ranks what they have to say.

use std::cell::LazyCell;
use std::cmp::Reverse;

use foldhash::HashMap;

use super::bad_free::BadFrees;
use super::cache_misses::CacheMisses;
use super::churn::{self, Spares};
use super::leak::{self, Scene};
use super::oom::Failures;
use super::pinned::Pinned;
use super::pool_release::PoolRelease;
use super::retry::{Flushes, Retries};
use super::slow_calls::SlowCalls;
use super::tracks::{Clock, Tracks};
use super::{Finding, Kind, Verdict, kernel_heap};
use crate::event::{
    Action, Alloc, Call, Catalog, Fact, Failure, HeapId, HeapKind, Nanos, ProcessId, Region,
    StackId,
};
use crate::model::{ArenaDemand, Block, Heap, Model, Observer, Step};

/// Must see a history from its first event. Its size grows with the number of stacks, not of events.
#[derive(Clone, Debug, Default)]
pub struct Detector {
    /// Indexed by heap id.
    heaps: Vec<HeapWatch>,
    places: Vec<Place>,
    place_of: HashMap<(ProcessId, u32), usize>,
    ended: HashMap<ProcessId, Nanos>,
    arenas: ArenaDemand,
}

/// One process on one device.
#[derive(Clone, Debug, Default)]
struct Place {
    heaps: Vec<HeapId>,
    clock: Clock,
    retries: Retries,
    /// The last allocation from the driver, which may be about to become a region.
    last_outer: Option<(HeapId, StackId, u64)>,
}

#[derive(Clone, Debug, Default)]
struct HeapWatch {
    place: usize,
    tracks: Tracks,
    failures: Failures,
    bad_frees: BadFrees,
    pinned: Pinned,
    slow_calls: SlowCalls,
    flushes: Flushes,
    pool_release: PoolRelease,
    spares: Spares,
    cache_misses: CacheMisses,
}

/// What one stack did in one heap over the whole history. The empty stack has several.
#[derive(Clone, Copy, Debug)]
pub struct StackTotal {
    pub heap: HeapId,
    pub stack: StackId,
    pub allocs: u64,
    pub peak_bytes: u64,
    /// Its blocks are regions of a nested heap.
    pub lent: bool,
}

impl Observer for Detector {
    #[inline]
    fn observe(&mut self, step: &Step, model: &Model) {
        if self.heaps.len() < model.heaps().len() {
            self.adopt(model);
        }
        let action = &step.event.action;
        let Some(heap) = action.heap().and_then(|id| model.heap(id)) else {
            if let Some(&Fact::Ended { process }) = action.fact() {
                self.ended.insert(process, model.time());
            }
            return;
        };
        let watch = &mut self.heaps[heap.id.index()];
        let place = watch.place;
        match heap.info.kind {
            HeapKind::Kernel => self.arenas.observe(step, model),
            _ => watch.pinned.observe(step, heap, model.moment()),
        }
        match (action, &step.removed) {
            (Action::Alloc(alloc), _) => self.allocated(alloc, heap, model),
            (Action::Free(free), Some(block)) => self.freed(block, &free.call, heap, model),
            (Action::Reusable { .. }, Some(block)) => {
                watch.failures.just_reusable =
                    watch.failures.just_reusable.saturating_add(block.used);
            }
            (Action::Fact(fact), _) => self.learn(fact, step, heap, model),
            _ => {}
        }
        while let Some(refusal) = self.places[place].retries.settled.pop_front() {
            self.heaps[refusal.failure.heap.index()].failures.add(refusal);
        }
    }
}

impl Detector {
    fn adopt(&mut self, model: &Model) {
        for heap in &model.heaps()[self.heaps.len()..] {
            let place =
                *self.place_of.entry((heap.info.process, heap.info.device)).or_insert_with(|| {
                    self.places.push(Place::default());
                    self.places.len() - 1
                });
            self.places[place].heaps.push(heap.id);
            self.heaps.push(HeapWatch { place, ..HeapWatch::default() });
        }
    }

    #[inline]
    fn allocated(&mut self, alloc: &Alloc, heap: &Heap, model: &Model) {
        let (watch, now) = (&mut self.heaps[heap.id.index()], model.moment());
        let place = &mut self.places[watch.place];
        let track = watch.tracks.of(alloc.call.stack, alloc.requested);
        track.add(alloc.used.max(alloc.requested).min(Block::MAX_SIZE));
        track.allocs += 1;
        if heap.info.kind == HeapKind::Kernel {
            return;
        }
        place.clock.allocs += 1;
        track.last = place.clock.allocs;
        if track.allocs == 1 {
            track.first = track.last;
        }
        track.growth.allocated(alloc, track.live, now, place.clock);
        if churn::applies(heap) {
            watch.spares.allocated(alloc, &mut track.reuse, now);
        }
        watch.failures.just_reusable = 0;
        watch.slow_calls.observe(&alloc.call, alloc.requested, heap, now);
        watch.pool_release.allocated(alloc, heap, now);
        watch.cache_misses.allocated(alloc, heap, now);
        if !heap.info.nested {
            place.retries.outer_allocated(alloc);
            place.last_outer = Some((heap.id, alloc.call.stack, alloc.requested));
        } else if let Some(attempt) = place.retries.nested_allocated(alloc, heap) {
            watch.flushes.add(&attempt, alloc, now);
            if let Some((outer, free)) = attempt.free {
                self.heaps[outer.index()].slow_calls.forget(&free);
            }
        }
    }

    #[inline]
    fn freed(&mut self, block: &Block, call: &Call, heap: &Heap, model: &Model) {
        let (watch, now) = (&mut self.heaps[heap.id.index()], model.moment());
        let place = &mut self.places[watch.place];
        let track = watch.tracks.of(block.stack, block.requested);
        track.subtract(block.used);
        // A tensor's free is never the program's own call.
        if heap.info.kind != HeapKind::Torch {
            watch.bad_frees.freed(block, call.stack);
        }
        if heap.info.kind == HeapKind::Kernel {
            return;
        }
        place.clock.frees += 1;
        track.growth.freed(block, true, now.time, place.clock);
        if churn::applies(heap) {
            watch.spares.freed(block, call, &mut track.reuse);
        }
        watch.slow_calls.observe(call, block.requested, heap, now);
        if heap.info.nested {
            place.retries.nested_called(call);
        } else {
            place.retries.outer_freed(heap, call);
        }
    }

    fn learn(&mut self, fact: &Fact, step: &Step, heap: &Heap, model: &Model) {
        let watch = &mut self.heaps[heap.id.index()];
        let place = &mut self.places[watch.place];
        match (fact, step.removed) {
            (Fact::Present { block, pending: false }, _) => {
                watch
                    .tracks
                    .of(block.call.stack, block.requested)
                    .add(block.used.min(Block::MAX_SIZE));
            }
            (Fact::Released { .. }, Some(block)) if !block.pending => {
                let track = watch.tracks.of(block.stack, block.requested);
                track.subtract(block.used);
                track.growth.freed(&block, false, model.time(), place.clock);
            }
            (Fact::Failed(failure), _) => self.failed(failure, heap, model),
            (Fact::BadFree(bad), _) => watch.bad_frees.observe(bad, heap, model),
            (Fact::Returned { requested, call, error: 0, .. }, _) => {
                watch.slow_calls.observe(call, *requested, heap, model.moment());
            }
            (Fact::Reserved { bytes, .. }, _) if heap.info.kind == HeapKind::Pool => {
                watch.pool_release.sampled(*bytes);
            }
            (Fact::Squeezed { .. }, _) => place.retries.squeezed(),
            (Fact::RegionRemoved { size, .. }, _) => place.retries.region_removed(*size),
            (Fact::RegionAdded { region, .. }, _) => self.region_added(region, heap, model),
            _ => {}
        }
    }

    fn failed(&mut self, failure: &Failure, heap: &Heap, model: &Model) {
        let watch = &mut self.heaps[heap.id.index()];
        let place = &mut self.places[watch.place];
        if heap.info.kind == HeapKind::Kernel || !failure.is_out_of_memory() {
            return;
        }
        place.clock.allocs += 1;
        if heap.info.nested || heap.info.kind == HeapKind::Torch {
            place.retries.nested_failed(failure);
            let refusal = watch.failures.examine(failure, heap, model);
            watch.failures.add(refusal);
        } else {
            place.retries.outer_failed(failure, || watch.failures.examine(failure, heap, model));
        }
    }

    fn region_added(&mut self, region: &Region, heap: &Heap, model: &Model) {
        let watch = &mut self.heaps[heap.id.index()];
        let place = &mut self.places[watch.place];
        watch.cache_misses.region_added(*region);
        place.retries.region_added(region, heap);
        if !heap.info.nested {
            return;
        }
        let others =
            place.heaps.iter().filter(|&&id| id != heap.id).filter_map(|&id| model.heap(id));
        let lender = others.filter(|other| !other.info.nested).find_map(|other| {
            other.block(region.start).map(|block| (other.id, block.stack, block.requested))
        });
        if let Some((outer, stack, requested)) =
            lender.or(place.last_outer.filter(|_| region.page != 0))
        {
            self.heaps[outer.index()].tracks.of(stack, requested).lent = true;
        }
    }

    /// A `cudaLimitMallocHeapSize` for an in-kernel heap.
    pub fn recommended_limit(&self, heap: HeapId) -> Option<u64> {
        Some(self.arenas.advice(heap)?.recommended)
    }

    pub fn totals(&self) -> impl Iterator<Item = StackTotal> {
        self.heaps.iter().zip(0..).flat_map(|(watch, id)| {
            watch.tracks.all.iter().map(move |track| StackTotal {
                heap: HeapId(id),
                stack: track.stack,
                allocs: track.allocs,
                peak_bytes: track.peak_bytes,
                lent: track.lent,
            })
        })
    }

    /// `model` is the last that it saw. Failures come first, in their order. The rest are ranked by
    /// their share of the process's memory or of the run's time.
    pub fn findings(&self, model: &Model, catalog: &Catalog) -> Vec<Finding> {
        let at_end = LazyCell::new(|| model.clone().before_teardown());
        let mut ranked = Vec::new();
        for (&(process, _), &place) in &self.place_of {
            let place = &self.places[place];
            let heaps = place
                .heaps
                .iter()
                .filter_map(|&id| Some((model.heap(id)?, &self.heaps[id.index()])));
            let on_host = heaps.clone().filter(|(heap, _)| heap.info.kind != HeapKind::Kernel);
            let scene = Scene {
                catalog,
                tracks: on_host.flat_map(|(_, watch)| &watch.tracks.all).collect(),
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
                let mut found =
                    watch.findings(heap, rested.unwrap_or(heap), place, &scene, flushed);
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
        scene: &Scene,
        flushed: bool,
    ) -> Vec<Finding> {
        let catalog = scene.catalog;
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
        found.extend(leak::findings(heap, &self.tracks.all, scene));
        found.extend(self.slow_calls.findings(heap, catalog));
        found.extend(self.pool_release.finding(heap, catalog));
        found.extend(
            self.flushes
                .finding(heap, catalog)
                .or_else(|| self.cache_misses.finding(heap, catalog)),
        );
        found.extend(churn::findings(heap, &self.tracks.all, flushed, catalog));
        found
    }
}
