//! What holds for the whole trace: from its saved summary at once, and then from one pass over it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;

use super::job::{Link, STRIDE, Task};
use super::latencies::{Latencies, Spread};
use super::remedies::Check;
use super::slabs::SlabWatch;
use super::tally::{Tally, Totals};
use crate::event::{Catalog, ExitStatus, Failure, HeapId, HeapKind, MarkKind, Nanos, ProcessId};
use crate::findings::{self, Detector, Finding};
use crate::model::{
    Counts, KernelUse, Model, Moment, Observer, Outlier, Point, Step, Summary, Timeline, Timing,
};
use crate::trace::{Cursor, Integrity, Trace};
use crate::tui::filter::Filter;

/// How often a long pass shows what it has so far.
const REFRESH: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub struct Query {
    /// Without one, the heap that matters most.
    pub heap: Option<HeapId>,
    pub filter: Filter,
    /// Rises whenever the trace changes.
    pub revision: u64,
    /// Changes when findings that were put off are due.
    pub retry: u64,
}

pub struct History {
    /// When the first block came, and when the last call before a heap was emptied for good.
    pub first_use: Nanos,
    pub last_use: Nanos,
    pub peak: Moment,
    pub default_moment: Moment,
    pub lost: u64,
    pub exit: Option<ExitStatus>,
    pub failures: Vec<(Moment, Failure)>,
    pub gaps: Vec<(Moment, ProcessId)>,
    pub kernels: Vec<Kernel>,
    /// Not known before the pass has first reached the end.
    pub findings: Option<Arc<[Finding]>>,
    /// The findings are of an earlier end.
    pub findings_are_stale: bool,
    /// The trace has ended and so has every replay for the findings, which now hold no model.
    pub is_final: bool,
    pub heap: Option<HeapHistory>,
}

pub struct HeapHistory {
    pub id: HeapId,
    pub counts: Counts,

    pub timeline: Timeline,
    /// Its `used` is the part of the heap's that is slabs of opaque pools.
    pub slabs: Option<Timeline>,
    /// Of the heap's process, in the order of their starts.
    pub annotations: Vec<Annotation>,
    pub buckets: Vec<BucketHistory>,
    pub latencies: Latencies,
    pub outliers: Vec<Outlier>,
    /// Not known before the pass has first reached the end.
    pub totals: Option<Arc<Totals>>,
}

/// An NVTX range, or an instant.
pub struct Annotation {
    pub start: Nanos,
    pub end: Nanos,
    /// The ranges that were open at its start.
    pub depth: usize,
    pub name: String,
}

pub struct BucketHistory {
    pub calls: u64,
    pub peak_blocks: u64,
    pub peak_used: u64,
    pub median_lifetime: Option<Nanos>,
}

pub struct Kernel {
    pub usage: KernelUse,
    pub alloc: Option<Spread>,
    pub free: Option<Spread>,
}

#[derive(Default)]
pub struct Historian {
    begun: bool,
    cursor: Cursor,
    summary: Summary,
    /// The summary came from the file, so the pass leaves it alone.
    saved: bool,
    detector: Detector,
    tally: Tally,
    slabs: SlabWatch,
    findings: Option<Arc<[Finding]>>,
    findings_due: Option<Instant>,
    findings_are_stale: bool,
    /// The trace has ended, and the pass with it.
    finished: bool,
    /// Follows the pass, if a remedy is a setting.
    check: Option<Check>,
}

impl Task for Historian {
    type Query = Query;
    type Answer = History;
    const DOING: &str = "analysing";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        if !self.finished && self.slabs.missed_some(trace.catalog()) {
            *self = Self::default();
        }
        if !std::mem::replace(&mut self.begun, true)
            && let Some(summary) = trace.saved_summary()
        {
            (self.summary, self.saved) = (summary, true);
        }
        if self.saved && !self.finished {
            link.answer(self.history(trace.catalog(), query));
        }
        if !self.finished {
            self.catch_up(trace, query, link)?;
            self.find(trace);
        }
        link.answer(self.history(trace.catalog(), query));
        if let Some(check) = &mut self.check {
            check.replay(trace, link)?;
            self.findings = self.check.take().map(|check| check.finish().into());
            link.answer(self.history(trace.catalog(), query));
        }
        Ok(())
    }

    fn interrupts(new: &Query, old: &Query) -> bool {
        (new.heap, &new.filter) != (old.heap, &old.filter)
    }
}

impl Historian {
    fn catch_up(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let (catalog, end) = (&**trace.catalog(), trace.end().events);
        let mut due = Instant::now() + if self.saved { REFRESH } else { REFRESH / 10 };
        loop {
            let Self { cursor, summary, saved, detector, tally, slabs, .. } = self;
            cursor.advance(
                trace,
                cursor.position() + STRIDE,
                &mut |step: &Step, model: &Model| {
                    if !*saved {
                        summary.observe(step, model);
                    }
                    detector.observe(step, model);
                    tally.observe(step, model);
                    slabs.observe(step, model, catalog);
                },
            )?;
            if !*saved {
                summary.settle(cursor.model());
            }
            if cursor.position() >= end {
                return Ok(());
            }
            link.progress(cursor.position(), end)?;
            if Instant::now() > due {
                link.answer(self.history(catalog, query));
                due = Instant::now() + REFRESH;
            }
        }
    }

    /// Findings survey whole heaps, so while the trace grows they get a tenth of the time at most.
    fn find(&mut self, trace: &Trace) {
        let began = Instant::now();
        self.finished = trace.integrity() != Integrity::Growing;
        self.findings_are_stale = !self.finished && self.findings_due.is_some_and(|at| began < at);
        if !self.findings_are_stale {
            let mut findings = self.detector.findings(self.cursor.model(), trace.catalog());
            if self.finished {
                self.check = Check::begin(&mut findings, trace.catalog());
            }
            self.findings = Some(findings.into());
            self.findings_due = Some(Instant::now() + (began.elapsed() * 10).max(REFRESH / 2));
        }
        if self.finished {
            (self.cursor, self.detector) = Default::default();
        }
    }

    fn history(&self, catalog: &Catalog, query: &Query) -> History {
        let summary = &self.summary;
        let first_uses = summary.heaps.iter().filter_map(|heap| {
            heap.timeline.points().iter().find(|point| point.high.used > 0).map(|point| point.start)
        });
        let last_uses = summary.heaps.iter().filter_map(|heap| {
            let holds = |point: &&Point| point.high.used > 0 || point.high.idle > Some(0);
            heap.timeline.points().iter().rfind(holds).map(|point| point.end)
        });
        let failed = summary.failures.iter().map(|(moment, _)| moment.time);
        let kernels = summary.kernels.by_name(catalog).into_iter().map(|mut usage| Kernel {
            alloc: Spread::of(&std::mem::take(&mut usage.heap_calls.alloc)),
            free: Spread::of(&std::mem::take(&mut usage.heap_calls.free)),
            usage,
        });
        let findings = self.findings.as_deref().unwrap_or_default();
        let heap = query.heap.or_else(|| chief_heap(summary, findings, catalog));
        History {
            first_use: first_uses.chain(failed.clone()).min().unwrap_or(0),
            last_use: last_uses.chain(failed).max().unwrap_or(summary.end.time),
            peak: summary.peak(),
            default_moment: findings::first_oom(findings).unwrap_or(summary.default_moment()),
            lost: summary.lost,
            exit: summary.exit,
            failures: summary.failures.clone(),
            gaps: summary.gaps.clone(),
            kernels: kernels.collect(),
            findings: self.findings.clone(),
            findings_are_stale: self.findings_are_stale,
            is_final: self.finished && self.check.is_none(),
            heap: heap.and_then(|id| self.heap_history(id, catalog, &query.filter)),
        }
    }

    fn heap_history(&self, id: HeapId, catalog: &Catalog, filter: &Filter) -> Option<HeapHistory> {
        let (heap, mut matcher) = (self.summary.heap(id)?, filter.matcher(catalog));
        let buckets = heap.buckets.iter().enumerate().map(|(index, bucket)| BucketHistory {
            calls: bucket.allocs.saturating_add(bucket.failed),
            peak_blocks: bucket.peak_blocks,
            peak_used: bucket.peak_used,
            median_lifetime: heap.timings.of(Timing::Lifetime(index)).quantile(0.5),
        });
        let outliers = heap.outliers.iter().filter(|Outlier { requested, call, .. }| {
            filter.passes_size(*requested) && matcher.any_of([call.stack], call.api.name())
        });
        Some(HeapHistory {
            id,
            counts: heap.counts,

            timeline: heap.timeline.clone(),
            slabs: self.slabs.timeline(id).cloned(),
            annotations: annotations(&self.summary, catalog.heap(id)?.process),
            buckets: buckets.collect(),
            latencies: Latencies::of(heap),
            outliers: outliers.copied().collect(),
            totals: self.findings.is_some().then(|| Arc::new(self.tally.totals(id))),
        })
    }
}

/// That of the top finding, or before there is one, that of the first OOM. Else the fullest, but a
/// framework's before the driver's around it.
fn chief_heap(summary: &Summary, findings: &[Finding], catalog: &Catalog) -> Option<HeapId> {
    let troubled = findings.first().map(|top| top.heap).or(summary.oom_heap);
    troubled.filter(|&id| catalog.heap(id).is_some()).or_else(|| {
        let heaps = (0..).zip(catalog.heaps.iter().zip(&summary.heaps));
        let ranked = heaps.map(|(id, (info, heap))| {
            let peak = heap.peak.used.or(heap.peak.requested).unwrap_or(0);
            (peak > 0, info.kind != HeapKind::Pinned, info.nested, peak, Reverse(id))
        });
        ranked.max().map(|(.., Reverse(id))| HeapId(id))
    })
}

fn annotations(summary: &Summary, process: ProcessId) -> Vec<Annotation> {
    let (mut all, mut open) = (Vec::<Annotation>::new(), HashMap::default());
    for (Moment { time, .. }, mark) in &summary.marks {
        let (start, depth) = (*time, open.len());
        let until = |end| Annotation { start, end, depth, name: mark.name.clone() };
        match mark.kind {
            _ if mark.process != process => {}
            MarkKind::Instant => all.push(until(start)),
            MarkKind::Begin(id) => {
                open.insert(id, all.len());
                // Where the list of marks is full, an end that is not in it is unknown.
                all.push(until(if summary.unlisted_marks > 0 { start } else { summary.end.time }));
            }
            MarkKind::End(id) => {
                if let Some(index) = open.remove(&id) {
                    all[index].end = start;
                }
            }
        }
    }
    all
}
