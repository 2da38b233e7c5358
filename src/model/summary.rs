//! What a whole history comes to: timelines, latencies and the moments worth a jump.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Counts, Heap, Kernels, Latency, Model, Observer, Peak, Step, Timeline, buckets};
use crate::event::{
    Action, Api, Call, ExitStatus, Fact, Failure, HeapId, HeapKind, Mark, Nanos, ProcessId,
};

/// A place in a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    /// The number of events up to here.
    pub events: u64,
    pub time: Nanos,
}

/// A cache: a replay rebuilds it. Its size does not grow with the length of the history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub end: Moment,
    /// The first moment of most used bytes in the innermost heaps.
    pub peak: Moment,
    pub peak_used: u64,
    /// The first refusal for lack of memory that no allocator's retry made good.
    pub first_oom: Option<Moment>,
    pub lost: u64,
    pub exit: Option<ExitStatus>,
    /// Indexed by heap id.
    pub heaps: Vec<HeapSummary>,
    pub kernels: Kernels,
    /// The first [`Summary::MAX_LISTED`] of each.
    pub failures: Vec<(Moment, Failure)>,
    pub gaps: Vec<(Moment, ProcessId)>,
    pub marks: Vec<(Moment, Mark)>,
    /// Marks that came after those listed.
    pub unlisted_marks: u64,
    innermost_used: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeapSummary {
    pub counts: Counts,
    pub timeline: Timeline,
    /// The first moment of its most used bytes.
    pub peak_moment: Moment,
    /// Indexed as [`buckets::index`] says.
    pub buckets: Vec<BucketSummary>,
    /// Failed calls included.
    pub by_api: BTreeMap<Api, Latency>,
    /// The [`Summary::MAX_OUTLIERS`] slowest calls, slowest first.
    pub outliers: Vec<Outlier>,
    peak: [Option<u64>; 3],
    most_used: u64,
    /// What it adds to the bytes used in innermost heaps.
    share: i64,
    /// A heap of its process is nested, so its new blocks may be that heap's regions.
    lends: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BucketSummary {
    pub allocs: u64,
    pub frees: u64,
    pub failed: u64,
    pub peak_blocks: u64,
    pub peak_used: u64,
    pub alloc: Latency,
    pub free: Latency,
    /// From allocation to free, of the blocks that were freed.
    pub lifetime: Latency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outlier {
    pub moment: Moment,
    pub duration: Nanos,
    pub requested: u64,
    pub call: Call,
}

impl Summary {
    /// Raise this with any change to the summary's fields or meaning: saved ones are then rebuilt.
    pub const VERSION: u16 = 2;
    pub const MAX_LISTED: usize = 20_000;
    pub const MAX_OUTLIERS: usize = 32;

    pub fn heap(&self, id: HeapId) -> Option<&HeapSummary> {
        self.heaps.get(id.index())
    }

    /// The program's allocation and free calls.
    pub fn calls(&self) -> u64 {
        self.heaps.iter().map(|heap| heap.counts.total()).sum()
    }

    /// Where a report looks unless told otherwise.
    pub fn default_moment(&self) -> Moment {
        self.first_oom.unwrap_or(self.peak)
    }

    /// Takes in the heaps that the model has gained.
    pub fn adopt(&mut self, model: &Model) {
        for heap in model.heaps().iter().skip(self.heaps.len()) {
            let [alloc, free, lifetime] = std::array::from_fn(|_| Latency::coarse());
            let buckets = vec![
                BucketSummary { alloc, free, lifetime, ..BucketSummary::default() };
                buckets::COUNT
            ];
            self.heaps.push(HeapSummary { buckets, ..HeapSummary::default() });
            self.heaps[heap.id.index()].copy_counters(heap);
        }
        let nesting: Vec<_> = model.heaps().iter().filter(|heap| heap.info.nested).collect();
        for (summary, heap) in self.heaps.iter_mut().zip(model.heaps()) {
            summary.lends =
                matches!(heap.info.kind, HeapKind::Driver | HeapKind::Vmm | HeapKind::Pool)
                    && nesting.iter().any(|nested| nested.info.process == heap.info.process);
        }
    }

    fn follow(&mut self, heap: &Heap) {
        let (summary, level) = (&mut self.heaps[heap.id.index()], heap.level());
        summary.timeline.push(self.end.time, level);
        if level.used > summary.most_used {
            (summary.most_used, summary.peak_moment) = (level.used, self.end);
        }
        let share = match heap.info.kind {
            HeapKind::Pinned => 0,
            _ if heap.info.nested => {
                level.used.wrapping_sub(level.reserved.unwrap_or(level.used)) as i64
            }
            _ => level.used as i64,
        };
        self.innermost_used = self.innermost_used.wrapping_add(share.wrapping_sub(summary.share));
        summary.share = share;
    }

    fn raise_peak(&mut self, heap: HeapId) {
        let used = self.innermost_used.max(0).unsigned_abs();
        // A new segment is a used block of the driver for an instant, before it becomes a region.
        if used > self.peak_used && (!self.heaps[heap.index()].lends || self.peak.events == 0) {
            self.peak = self.end;
            self.peak_used = if self.heaps[heap.index()].lends { 0 } else { used };
        }
    }

    fn learn(&mut self, fact: &Fact, model: &Model) {
        fn list<T>(list: &mut Vec<T>, item: impl FnOnce() -> T) -> bool {
            (list.len() < Summary::MAX_LISTED).then(|| list.push(item())).is_some()
        }
        let now = self.end;
        match fact {
            Fact::Failed(failure) => {
                list(&mut self.failures, || (now, *failure));
                // A nested heap reports a failure of its own if its retry fails too.
                let lends = self.heap(failure.heap).is_some_and(|heap| heap.lends);
                if failure.is_out_of_memory() && !lends {
                    self.first_oom.get_or_insert(now);
                }
            }
            Fact::Present { block, .. } if self.heap(block.heap).is_some() => {
                self.raise_peak(block.heap)
            }
            Fact::Lost { process, .. } => {
                list(&mut self.gaps, || (now, *process));
                self.lost = model.lost();
            }
            Fact::Marked(mark) => {
                self.unlisted_marks += u64::from(!list(&mut self.marks, || (now, mark.clone())));
            }
            Fact::Ended { process } => {
                for heap in model.heaps().iter().filter(|heap| heap.info.process == *process) {
                    self.follow(heap);
                }
            }
            Fact::CommandExited(status) => self.exit = Some(*status),
            _ => {}
        }
    }
}

impl Observer for Summary {
    fn observe(&mut self, step: &Step, model: &Model) {
        if self.heaps.len() < model.heaps().len() {
            self.adopt(model);
        }
        self.end = model.moment();
        let action = &step.event.action;
        if let Some(heap) = action.heap().and_then(|id| model.heap(id)) {
            self.follow(heap);
            self.heaps[heap.id.index()].observe(step, heap, self.end);
            if matches!(action, Action::Alloc(_)) {
                self.raise_peak(heap.id);
            }
        }
        self.kernels.observe(step);
        if let Some(fact) = action.fact() {
            self.learn(fact, model);
        }
    }
}

impl HeapSummary {
    pub fn peak(&self) -> Peak {
        let [requested, used, reserved] = self.peak;
        Peak { requested, used, reserved }
    }

    pub fn alloc_latency(&self) -> Latency {
        self.merged(false)
    }

    pub fn free_latency(&self) -> Latency {
        self.merged(true)
    }

    fn merged(&self, frees: bool) -> Latency {
        let mut all = Latency::default();
        self.by_api
            .iter()
            .filter(|(api, _)| api.frees() == frees)
            .for_each(|(_, latency)| all.merge(latency));
        all
    }

    fn copy_counters(&mut self, heap: &Heap) {
        let Peak { requested, used, reserved } = heap.peak();
        (self.counts, self.peak) = (heap.counts, [requested, used, reserved]);
    }

    fn observe(&mut self, step: &Step, heap: &Heap, now: Moment) {
        self.copy_counters(heap);
        let action = &step.event.action;
        let (requested, allocates) = match (action, action.fact(), step.removed) {
            (Action::Alloc(alloc), ..) => (alloc.requested, true),
            (Action::Free(_), _, Some(block)) => (block.requested, false),
            (_, Some(Fact::Present { block, .. }), _) => (block.requested, true),
            (_, Some(Fact::Failed(failure)), _) => (failure.requested, true),
            (_, Some(Fact::Returned { requested, .. }), _) => (*requested, false),
            _ => return,
        };
        let index =
            step.removed.map_or_else(|| buckets::index(requested), |block| block.bucket.into());
        let (Some(bucket), kept) = (self.buckets.get_mut(index), &heap.buckets()[index]) else {
            return;
        };
        (bucket.allocs, bucket.frees, bucket.failed) = (kept.allocs, kept.frees, kept.failed);
        (bucket.peak_blocks, bucket.peak_used) = (kept.peak_blocks, kept.peak_used);
        if let Some(block) = step.removed.filter(|block| !block.inherited) {
            bucket.lifetime.record(now.time.saturating_sub(block.born));
        }

        let Some(&call @ Call { duration: Some(duration), .. }) = action.call() else { return };
        if allocates { &mut bucket.alloc } else { &mut bucket.free }.record(duration);
        self.by_api.entry(call.api).or_default().record(duration);
        if self
            .outliers
            .get(Summary::MAX_OUTLIERS - 1)
            .is_none_or(|least| duration > least.duration)
        {
            let place = self.outliers.partition_point(|outlier| outlier.duration >= duration);
            self.outliers.insert(place, Outlier { moment: now, duration, requested, call });
            self.outliers.truncate(Summary::MAX_OUTLIERS);
        }
    }
}
