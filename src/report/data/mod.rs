//! The typed report. Its fields are the JSON format's, which `docs/reports.md` describes.

mod heap;
mod kernel;
mod ledger;

use anyhow::Result;
use serde::Serialize;

use super::At;
use crate::event::{Catalog, ExitStatus, Nanos, ProcessId};
use crate::findings::{self, Detector, Finding};
use crate::model::sites::{ByStack, OwnerUse, SiteUse};
use crate::model::{BucketCaches, CacheConfig, Model, Moment, Observer, Step, Summary};
use crate::trace::{Cursor, Trace};
use crate::whatif::{Outcome, WhatIf};
pub use heap::{HeapReport, Quantiles};
pub use kernel::KernelReport;
pub use ledger::{LedgerReport, Row};

#[derive(Serialize)]
pub struct Report {
    schema: u32,
    pub(super) title: String,
    pub(super) events: u64,
    pub(super) lost_events: u64,
    pub(super) complete: bool,
    pub(super) warnings: Vec<String>,
    /// Unknown where the source has no clock.
    pub(super) duration: Option<Nanos>,
    pub(super) exit_code: Option<i32>,
    pub(super) exit_signal: Option<i32>,
    /// The most used bytes in the innermost heaps.
    pub(super) peak_used: u64,
    pub(super) at: Chosen,
    pub(super) findings: Vec<FindingReport>,
    pub(super) heaps: Vec<HeapReport>,
    /// The worst first.
    pub(super) ledgers: Vec<LedgerReport>,
    pub(super) sites: Vec<SiteUse>,
    pub(super) libraries: Vec<OwnerUse>,
    pub(super) kernels: Vec<KernelReport>,
    #[serde(skip)]
    pub(super) source: Source,
}

/// What the pictures are drawn from.
pub struct Source {
    pub trace: Trace,
    pub summary: Summary,
    pub live: ByStack,
    /// Of the what-if replay, if a finding needed one.
    pub outcomes: Vec<Outcome>,
}

/// The moment of the figures.
#[derive(Serialize)]
pub struct Chosen {
    pub name: &'static str,
    #[serde(flatten)]
    pub moment: Moment,
}

/// A process on a device.
#[derive(Clone, Serialize)]
pub struct Place {
    #[serde(skip)]
    pub id: ProcessId,
    pub process: String,
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub device: u32,
    pub device_uuid: Option<String>,
}

#[derive(Serialize)]
pub struct FindingReport {
    #[serde(flatten)]
    pub finding: Finding,
    /// The kind of its heap.
    pub heap: &'static str,
    #[serde(flatten)]
    pub place: Place,
    /// Innermost first.
    pub stack: Vec<String>,
}

impl Place {
    fn new(catalog: &Catalog, id: ProcessId, device: u32) -> Self {
        let process = catalog.process(id).cloned().unwrap_or_default();
        let device_uuid = catalog.device(id, device).and_then(|device| device.uuid.clone());
        Self {
            id,
            process: process.name,
            host: process.host,
            pid: process.pid,
            rank: process.rank,
            device,
            device_uuid,
        }
    }

    pub fn key(&self) -> (ProcessId, u32) {
        (self.id, self.device)
    }
}

/// The one pass over the events.
struct Pass {
    detector: Detector,
    caches: BucketCaches,
    /// The caches stop here, and the model is kept.
    position: u64,
    model: Option<Model>,
}

impl Observer for Pass {
    #[inline(always)]
    fn observe(&mut self, step: &Step, model: &Model) {
        self.detector.observe(step, model);
        if model.moment().events <= self.position {
            self.caches.observe(step, model);
            if model.moment().events == self.position {
                std::hint::cold_path();
                self.model = Some(model.clone());
            }
        }
    }
}

impl Report {
    pub const SIMULATING: &str = "checking the remedies";
    const MAX_SITES: usize = 100;
    const MAX_FRAMES: usize = 64;

    pub fn new(trace: &Trace, at: Option<At>) -> Result<Self> {
        Self::with_cache(trace, at, CacheConfig::default(), &|_, _| {})
    }

    /// `reached` is told what a pass over the events is for, and how many it has done.
    pub fn with_cache(
        trace: &Trace,
        at: Option<At>,
        cache: CacheConfig,
        reached: &dyn Fn(&'static str, u64),
    ) -> Result<Self> {
        let (catalog, mut summary) = (&**trace.catalog(), trace.summary()?);
        let expected = At::position(at, trace, &summary).unwrap_or(0);
        let mut pass = Pass {
            detector: Detector::default(),
            caches: BucketCaches::new(cache),
            position: expected,
            model: None,
        };
        let last = trace.replay_telling(&mut pass, &|done| reached("analysing", done))?;
        let Pass { mut detector, mut caches, model: mut kept, .. } = pass;
        let mut findings = detector.findings(&last, catalog);

        let outcomes = findings::trial(&findings, catalog)
            .map(|trial| simulate(trace, trial, &|done| reached(Self::SIMULATING, done)));
        let outcomes = outcomes.transpose()?.unwrap_or_default();
        findings::quote(&mut findings, &outcomes);

        summary.first_oom = findings::first_oom(&findings);
        let position = At::position(at, trace, &summary)?;
        if position != expected {
            let mut cursor = Cursor::default();
            drop(kept);
            caches = BucketCaches::new(cache);
            cursor.advance(trace, position, &mut caches)?;
            kept = Some(cursor.into_model());
        }
        let (model, at_end) = match at {
            Some(At::End) => (last.before_teardown(), Vec::new()),
            _ if position == last.moment().events => (last, Vec::new()),
            _ => {
                let at_end = last.before_teardown().ledgers();
                (kept.map_or_else(|| trace.model_at(position), Ok)?, at_end)
            }
        };

        let heaps = model.heaps().iter().zip(&summary.heaps);
        let heaps: Vec<_> = heaps
            .map(|(heap, whole)| HeapReport {
                recommended_limit: detector.recommended_limit(heap.id),
                ..HeapReport::new(heap, whole, &caches, &model, catalog)
            })
            .collect();
        let findings: Vec<_> = findings
            .into_iter()
            .filter_map(|found| FindingReport::new(found, &heaps, catalog))
            .collect();
        let moment = match at {
            // The model's own time is that of the last event before.
            Some(At::Time(time)) => Moment { time, ..model.moment() },
            _ => model.moment(),
        };
        let live = ByStack::innermost(&model, model.heaps());
        let mut sites = live.by_site(catalog);
        sites.truncate(Self::MAX_SITES);
        Ok(Self {
            schema: 1,
            title: catalog.recording.title.clone(),
            events: summary.calls(),
            lost_events: summary.lost,
            complete: trace.is_whole() && summary.lost == 0,
            warnings: trace
                .warnings(summary.lost)
                .into_iter()
                .chain(At::warning(at, &model))
                .collect(),
            duration: catalog.recording.timed.then_some(summary.end.time),
            exit_code: if let Some(ExitStatus::Code(code)) = summary.exit {
                Some(code)
            } else {
                None
            },
            exit_signal: if let Some(ExitStatus::Signal(signal)) = summary.exit {
                Some(signal)
            } else {
                None
            },
            peak_used: summary.peak_used(),
            at: Chosen { name: At::name(at, &summary), moment },
            ledgers: LedgerReport::all(&model, &at_end, &heaps, &findings, catalog),
            findings,
            heaps,
            sites,
            libraries: live.by_owner(catalog),
            kernels: summary.kernels.by_name(catalog).into_iter().map(KernelReport::new).collect(),
            source: Source { trace: trace.clone(), summary, live, outcomes },
        })
    }
}

impl FindingReport {
    fn new(finding: Finding, heaps: &[HeapReport], catalog: &Catalog) -> Option<Self> {
        let heap = heaps.get(finding.heap.index())?;
        let frames = catalog.stack(finding.stack).take(Report::MAX_FRAMES);
        let stack = frames.map(super::sections::frame_name).collect();
        Some(Self { finding, heap: heap.kind.name(), place: heap.place.clone(), stack })
    }
}

pub fn simulate(trace: &Trace, mut whatif: WhatIf, reached: &dyn Fn(u64)) -> Result<Vec<Outcome>> {
    trace.replay_telling(&mut whatif, reached)?;
    Ok(whatif.finish())
}
