//! What a whole history comes to: timelines, latencies and the moments worth a jump.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::buckets::Buckets;
use super::fullest::Fullest;
use super::highest::Highest;
use super::timings::Uncounted;
use super::{
    Counts, Heap, Kernels, Model, Observer, Peak, Step, Timeline, Timing, Timings, buckets,
};
use crate::event::{
    Action, Call, ExitStatus, Fact, Failure, HeapId, HeapKind, Mark, Nanos, ProcessId,
};

/// A place in a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    /// The number of events up to here.
    pub events: u64,
    pub time: Nanos,
}

/// A cache: a replay rebuilds it, and then calls [`Summary::settle`]. Its size does not grow with
/// the length of the history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub end: Moment,
    /// The first refusal for lack of memory by a heap that serves no other; only the findings can
    /// tell whose the rest were. For a NULL in a kernel, it is when the heap was fullest in that launch.
    pub first_oom: Option<Moment>,
    /// The heap that refused.
    pub oom_heap: Option<HeapId>,
    pub lost: u64,
    /// Of merged traces, that of the first command to fail.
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
    highest: Highest,
    #[serde(skip)]
    uncounted: Uncounted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeapSummary {
    pub counts: Counts,
    pub peak: Peak,
    pub timeline: Timeline,
    /// The first moment of its most used bytes.
    pub peak_moment: Moment,
    pub buckets: Buckets,
    pub timings: Timings,
    /// The [`Summary::MAX_OUTLIERS`] slowest calls, slowest first.
    pub outliers: Vec<Outlier>,

    /// A call must take longer than this to be one of them.
    quickest_outlier: Option<Nanos>,
    most_used: u64,
    fullest: Fullest,
    /// What it adds to the bytes used in innermost heaps.
    share: i64,
    /// A heap of its process is nested, so its new blocks may be that heap's regions.
    lends: bool,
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
    pub const VERSION: u16 = 5;
    pub const MAX_LISTED: usize = 20_000;
    pub const MAX_OUTLIERS: usize = 32;

    pub fn heap(&self, id: HeapId) -> Option<&HeapSummary> {
        self.heaps.get(id.index())
    }

    /// The program's allocation and free calls.
    pub fn calls(&self) -> u64 {
        self.heaps.iter().map(|heap| heap.counts.total()).sum()
    }

    /// The first moment of most used bytes in the innermost heaps.
    pub fn peak(&self) -> Moment {
        self.highest.get().0
    }

    pub fn peak_used(&self) -> u64 {
        self.highest.get().1.max(0).unsigned_abs()
    }

    /// Where a report looks unless told otherwise.
    pub fn default_moment(&self) -> Moment {
        self.first_oom.unwrap_or(self.peak())
    }

    /// Brings the counts, peaks, buckets and timings up to the model that it saw last.
    pub fn settle(&mut self, model: &Model) {
        self.adopt(model);
        self.uncounted.count_in(&mut self.heaps);
        for (summary, heap) in self.heaps.iter_mut().zip(model.heaps()) {
            (summary.counts, summary.peak) = (heap.counts, heap.peak());
            summary.buckets.clone_from(&heap.buckets);
        }
    }

    /// Takes in the heaps that the model has gained.
    #[inline]
    fn adopt(&mut self, model: &Model) {
        if self.heaps.len() >= model.heaps().len() {
            return;
        }
        std::hint::cold_path();
        let new = model.heaps()[self.heaps.len()..].iter();
        let processes: BTreeSet<_> = new.map(|heap| heap.info.process).collect();
        self.heaps.resize_with(model.heaps().len(), HeapSummary::default);
        for own in processes.into_iter().map(|process| model.heaps_of(process)) {
            let nests = own.clone().any(|heap| heap.info.nested);
            own.for_each(|heap| {
                self.heaps[heap.id.index()].lends = nests && heap.info.kind.can_lend()
            });
        }
    }

    /// Returns the change in the bytes used in innermost heaps.
    #[inline(always)]
    fn follow(&mut self, heap: &Heap) -> i64 {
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
        let change = share.wrapping_sub(std::mem::replace(&mut summary.share, share));
        self.innermost_used = self.innermost_used.wrapping_add(change);
        change
    }

    #[inline]
    fn now(&self) -> (Moment, i64) {
        (self.end, self.innermost_used)
    }

    fn learn(&mut self, fact: &Fact, model: &Model) {
        fn list<T>(list: &mut Vec<T>, item: impl FnOnce() -> T) -> bool {
            (list.len() < Summary::MAX_LISTED).then(|| list.push(item())).is_some()
        }
        let now = self.end;
        self.highest.learn(fact, self.now());
        match fact {
            Fact::Failed(failure) => {
                list(&mut self.failures, || (now, *failure));
                // A nested heap reports a failure of its own if its retry fails too.
                let lends = self.heap(failure.heap).is_some_and(|heap| heap.lends);
                if failure.is_out_of_memory() && !lends && self.first_oom.is_none() {
                    (self.first_oom, self.oom_heap) = (Some(now), Some(failure.heap));
                }
            }
            Fact::Lost { process, .. } => {
                list(&mut self.gaps, || (now, *process));
                self.lost = model.lost();
            }
            Fact::Marked(mark) => {
                self.unlisted_marks += u64::from(!list(&mut self.marks, || (now, mark.clone())));
            }
            Fact::Ended { process } => {
                for heap in model.heaps_of(*process) {
                    self.follow(heap);
                }
            }
            Fact::CommandExited(status)
                if matches!(self.exit, None | Some(ExitStatus::Code(0))) =>
            {
                self.exit = Some(*status)
            }
            _ => {}
        }
    }
}

impl Observer for Summary {
    #[inline(always)]
    fn observe(&mut self, step: &Step, model: &Model) {
        self.adopt(model);
        self.end = model.moment();
        let action = &step.event.action;
        let heap = action.heap().and_then(|id| model.heap(id));
        let (change, lends) =
            heap.map_or((0, false), |heap| (self.follow(heap), self.heaps[heap.id.index()].lends));
        if lends || action.fact().is_some() || self.highest.is_undecided() {
            self.highest.judge(action, heap, lends, change, self.end);
        }
        if let Some(heap) = heap {
            self.heaps[heap.id.index()].observe(step, heap, self.end, &mut self.uncounted);
            if self.uncounted.is_full() {
                self.uncounted.count_in(&mut self.heaps);
            }
            if matches!(action, Action::Alloc(_)) {
                self.highest.allocated(self.now());
            }
        }
        self.kernels.observe(step);
        if let Some(fact) = action.fact() {
            self.learn(fact, model);
        }
        if let Some(heap) = self.oom_heap.and_then(|id| self.heap(id))
            && let Some((moment, _)) = heap.fullest.moment()
        {
            self.first_oom = Some(moment);
        }
    }
}

impl AsMut<Timings> for HeapSummary {
    fn as_mut(&mut self) -> &mut Timings {
        &mut self.timings
    }
}

impl HeapSummary {
    #[inline(always)]
    fn observe(&mut self, step: &Step, heap: &Heap, now: Moment, uncounted: &mut Uncounted) {
        let action = &step.event.action;
        if heap.info.kind == HeapKind::Kernel {
            self.fullest.observe(action, heap, now);
        }
        let (requested, allocates) = match (action, action.fact(), &step.removed) {
            (Action::Alloc(alloc), ..) => (alloc.requested, true),
            (Action::Free(_), _, Some(block)) => (block.requested, false),
            (_, Some(Fact::Present { block, .. }), _) => (block.requested, true),
            (_, Some(Fact::Failed(failure)), _) => (failure.requested, true),
            (_, Some(Fact::Returned { requested, .. }), _) => (*requested, false),
            _ => return,
        };
        let bucket = buckets::index(requested);
        if let Some(block) = step.removed.as_ref().filter(|block| !block.inherited) {
            uncounted.push(
                heap.id,
                &self.timings,
                Timing::Lifetime(bucket),
                now.time.saturating_sub(block.born),
            );
        }

        let Some(call @ &Call { duration: Some(duration), .. }) = action.call() else { return };
        let timing = if allocates { Timing::Alloc(bucket) } else { Timing::Free(bucket) };
        uncounted.push(heap.id, &self.timings, timing, duration);
        uncounted.push(heap.id, &self.timings, Timing::Call(call.api), duration);
        if Some(duration) > self.quickest_outlier {
            self.add_outlier(Outlier { moment: now, duration, requested, call: *call });
        }
    }

    #[cold]
    fn add_outlier(&mut self, new: Outlier) {
        let place = self.outliers.partition_point(|outlier| outlier.duration >= new.duration);
        self.outliers.insert(place, new);
        self.outliers.truncate(Summary::MAX_OUTLIERS);
        self.quickest_outlier =
            self.outliers.get(Summary::MAX_OUTLIERS - 1).map(|last| last.duration);
    }
}
