//! The data of the page's pictures. Each list is bounded, so that the page is small for any trace.

use anyhow::Result;
use serde::Serialize;

use super::flame::{self, Bar};
use super::map::Map;
use crate::event::{HeapId, Nanos, Recording};
use crate::findings::Kind;
use crate::model::{HeapSummary, Latency};
use crate::report::Report;
use crate::report::data::HeapReport;
use crate::report::document::clean;
use crate::trace::Cursor;

const MAX_TIMELINES: usize = 8;
const MAX_PEAK_MAPS: usize = 3;
const MAX_OOM_MAPS: usize = 8;
const MAX_HISTOGRAMS: usize = 12;
const MAX_MARKS: usize = 200;

#[derive(Serialize)]
pub struct Pictures {
    timed: bool,
    tick: Nanos,
    end: Nanos,
    /// The program's own annotations.
    marks: Vec<(Nanos, String)>,
    pub timelines: Vec<Timeline>,
    pub maps: Vec<Map>,
    pub flame: Vec<Bar>,
    pub histograms: Vec<Histogram>,
}

#[derive(Serialize)]
pub struct Timeline {
    name: String,
    /// What its used bytes are called.
    used: &'static str,
    /// `(time, used, with pending and stranded, reserved)`, each holding until the next.
    steps: Vec<(Nanos, u64, Option<u64>, Option<u64>)>,
}

#[derive(Serialize)]
pub struct Histogram {
    name: String,
    /// `(bin, calls)`; a bin is a third of a doubling of nanoseconds.
    bins: Vec<(u32, u64)>,
}

impl Pictures {
    pub fn new(report: &Report) -> Result<Self> {
        let (trace, summary) = (&report.source.trace, &report.source.summary);
        let heaps = report.ranked_heaps();
        let wholes = || heaps.iter().map(|&(id, heap)| (heap, &summary.heaps[id]));
        let size = |heap: &HeapReport| heap.peak.reserved.or(heap.peak.requested).unwrap_or(0);
        let largest = report.heaps.iter().map(size).max().unwrap_or(0);
        // The few bytes that a framework pins for itself are not worth a picture.
        let matters = |heap: &HeapReport| size(heap) > largest / 1000 || heap.counts.total() > 100;
        let timelines = wholes()
            .filter(|(heap, whole)| matters(heap) && !whole.timeline.points().is_empty())
            .map(|(heap, whole)| {
                let used = if heap.lent > 0 || heap.opaque() > 0 {
                    "allocated, with pools' slabs"
                } else {
                    "used"
                };
                Timeline { name: clean(&report.heap_name(heap)), used, steps: steps(whole) }
            });
        let histograms = wholes().flat_map(|(heap, whole)| {
            whole.timings.calls().map(move |(api, latency)| Histogram {
                name: clean(&format!("{} ({})", api.name(), report.heap_name(heap))),
                bins: bins(latency),
            })
        });
        let marks = summary.marks.iter().filter(|(_, mark)| !mark.name.is_empty());
        let every = marks.clone().count().div_ceil(MAX_MARKS).max(1);
        Ok(Self {
            timed: report.duration.is_some(),
            tick: Recording::TICK,
            end: summary.end.time,
            marks: marks
                .step_by(every)
                .map(|(moment, mark)| (moment.time, clean(&mark.name)))
                .collect(),
            timelines: timelines.take(MAX_TIMELINES).collect(),
            maps: maps(report)?,
            flame: flame::bars(&report.source.live, trace.catalog()),
            histograms: histograms.take(MAX_HISTOGRAMS).collect(),
        })
    }

    /// Drops the least important pictures until the rest fit.
    pub fn json_within(&mut self, bytes: usize) -> Result<String> {
        loop {
            // With no `<` in it, no name can end the script element that holds it.
            let json = serde_json::to_string(self)?.replace('<', "\\u003c");
            if json.len() <= bytes {
                return Ok(json);
            }
            self.timelines.truncate(self.timelines.len() * 3 / 4);
            self.maps.truncate(self.maps.len() * 3 / 4);
            self.flame.truncate(self.flame.len() / 2);
        }
    }
}

fn steps(whole: &HeapSummary) -> Vec<(Nanos, u64, Option<u64>, Option<u64>)> {
    let levels = whole
        .timeline
        .points()
        .iter()
        .flat_map(|point| [(point.start, point.high), (point.end, point.last)]);
    let steps = levels.map(|(time, level)| {
        let held =
            level.reserved.zip(level.idle).map(|(reserved, idle)| reserved.saturating_sub(idle));
        (time, level.used, held, level.reserved)
    });
    let mut steps: Vec<_> = steps.collect();
    steps.dedup();
    steps
}

fn bins(latency: &Latency) -> Vec<(u32, u64)> {
    let mut bins: Vec<(u32, u64)> = Vec::new();
    for (duration, calls) in latency.bins() {
        let bin = ((duration.max(1) as f64).log2() * 3.0) as u32;
        match bins.last_mut() {
            Some(last) if last.0 == bin => last.1 += calls,
            _ => bins.push((bin, calls)),
        }
    }
    bins
}

/// At each failure and each pinned state, and then at the peak.
fn maps(report: &Report) -> Result<Vec<Map>> {
    let (trace, summary) = (&report.source.trace, &report.source.summary);
    let findings = report.findings.iter().map(|found| &found.finding);
    let shown = findings
        .filter(|finding| matches!(finding.kind, Kind::Oom | Kind::KernelHeap | Kind::Pinned));
    let mut wanted: Vec<_> =
        shown.take(MAX_OOM_MAPS).map(|found| (found.moment, found.heap, found.title())).collect();
    let heaps = report
        .ranked_heaps()
        .into_iter()
        .filter(|(_, heap)| heap.lent == 0 && heap.largest_hole.is_some());
    wanted.extend(
        heaps
            .take(MAX_PEAK_MAPS)
            .map(|(id, _)| (summary.heaps[id].peak_moment, HeapId(id as u32), "its peak".into())),
    );

    let mut order: Vec<_> = wanted.into_iter().enumerate().collect();
    order.sort_by_key(|(_, (moment, ..))| *moment);
    let (mut cursor, mut maps) = (Cursor::default(), Vec::new());
    for (place, (moment, id, occasion)) in order {
        cursor.seek(trace, moment.events)?;
        let (Some(heap), Some(figures)) = (cursor.model().heap(id), report.heaps.get(id.index()))
        else {
            continue;
        };
        let name =
            format!("{}: {occasion}, {}", clean(&report.heap_name(figures)), report.when(moment));
        maps.extend(Map::new(name, heap, trace.catalog()).map(|map| (place, map)));
    }
    maps.sort_by_key(|(place, _)| *place);
    Ok(maps.into_iter().map(|(_, map)| map).collect())
}
