//! Shows each event to the findings that it concerns.

mod ranking;

use foldhash::HashMap;

use super::aside::Aside;
use super::bad_free::BadFrees;
use super::cache_misses::CacheMisses;
use super::churn::{self, Spares};

use super::oom::Failures;
use super::pinned::Pinned;
use super::pool_release::PoolRelease;
use super::retry::{Flushes, Retries};
use super::slow_calls::SlowCalls;
use super::tracks::{Change, Clock, Tracks, Update};
use crate::event::{
    Action, Alloc, Call, Fact, Failure, HeapId, HeapKind, Nanos, ProcessId, Region, StackId,
};
use crate::model::{ArenaDemand, Block, Heap, Model, Observer, Step};

/// Must see a history from its first event. Its size grows with the number of stacks, not of events.
#[derive(Default)]
pub struct Detector {
    /// Indexed by heap id.
    heaps: Vec<HeapWatch>,
    tracks: Aside<Tracks>,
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
    failures: Failures,
    bad_frees: BadFrees,

    pinned: Pinned,
    slow_calls: SlowCalls,
    flushes: Flushes,
    pool_release: PoolRelease,
    spares: Spares,
    cache_misses: CacheMisses,
}

impl Observer for Detector {
    #[inline(always)]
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
        if heap.info.kind == HeapKind::Kernel {
            return self.in_kernel(step, heap, model);
        }
        watch.pinned.observe(step, heap, model.moment());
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

    fn in_kernel(&mut self, step: &Step, heap: &Heap, model: &Model) {
        self.arenas.observe(step, model);
        let bad_frees = &mut self.heaps[heap.id.index()].bad_frees;
        let action = &step.event.action;

        match (action, action.fact(), &step.removed) {
            (Action::Free(free), _, Some(block)) => bad_frees.freed(block, free.call.stack),
            (_, Some(Fact::BadFree(bad)), _) => bad_frees.observe(bad, heap, model),
            _ => {}
        }
    }

    #[inline(always)]
    fn allocated(&mut self, alloc: &Alloc, heap: &Heap, model: &Model) {
        let (watch, now) = (&mut self.heaps[heap.id.index()], model.moment());
        let place = &mut self.places[watch.place];
        place.clock.allocs += 1;
        let Alloc { requested, used, call: Call { api, stack, duration, .. }, .. } = *alloc;
        let avoidable = churn::applies(heap).then(|| watch.spares.allocated(alloc)).flatten();
        let change = Change::Allocated { api, duration: duration.unwrap_or(0), avoidable };
        self.tracks.push(Update {
            heap: heap.id,
            stack,
            requested,
            used,
            now,
            clock: place.clock,
            change,
        });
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

    #[inline(always)]
    fn freed(&mut self, block: &Block, call: &Call, heap: &Heap, model: &Model) {
        let (watch, now) = (&mut self.heaps[heap.id.index()], model.moment());
        let place = &mut self.places[watch.place];
        place.clock.frees += 1;
        let cost = if churn::applies(heap) { watch.spares.freed(block, call) } else { 0 };
        self.tracks.push(update(heap, block, model, place.clock, Change::freed(block, Some(cost))));
        // A tensor's free is never the program's own call.
        if heap.info.kind != HeapKind::Torch {
            watch.bad_frees.freed(block, call.stack);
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
                let inherited = heap
                    .block(block.key)
                    .map(|block| update(heap, block, model, place.clock, Change::Inherited));
                inherited.into_iter().for_each(|update| self.tracks.push(update));
            }
            (Fact::Released { .. }, Some(block)) if !block.pending => {
                self.tracks.push(update(
                    heap,
                    &block,
                    model,
                    place.clock,
                    Change::freed(&block, None),
                ));
            }
            (Fact::Cleared { .. }, _) => {
                let (now, clock, change) = (model.moment(), place.clock, Change::Cleared);
                let (heap, stack) = (heap.id, StackId::NONE);
                self.tracks.push(Update { heap, stack, requested: 0, used: 0, now, clock, change });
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
        if !failure.is_out_of_memory() {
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
            let (now, clock, change) = (model.moment(), place.clock, Change::Lent);
            self.tracks.push(Update { heap: outer, stack, requested, used: 0, now, clock, change });
        }
    }

    /// A `cudaLimitMallocHeapSize` for an in-kernel heap.
    pub fn recommended_limit(&self, heap: HeapId) -> Option<u64> {
        Some(self.arenas.advice(heap)?.recommended)
    }
}

#[inline(always)]
fn update(heap: &Heap, block: &Block, model: &Model, clock: Clock, change: Change) -> Update {
    let Block { stack, requested, used, .. } = *block;
    Update { heap: heap.id, stack, requested, used, now: model.moment(), clock, change }
}
