//! A trace's figures and findings, for people and for programs.

mod at;

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::model::{Latency, LedgerItem, buckets, site};
use crate::trace::Trace;
use crate::units;
pub use at::At;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub struct Report(Value);

fn latency(latency: &Latency) -> Value {
    json!({ "count": latency.count(), "p50": latency.quantile(0.5), "p99": latency.quantile(0.99), "max": latency.max() })
}

impl Report {
    pub fn new(trace: &Trace, at: Option<At>) -> Result<Self> {
        let (catalog, summary) = (trace.catalog(), trace.summary()?);
        let model = At::model(at, trace, &summary)?;
        let heaps = model.heaps().iter().zip(&summary.heaps).map(|(heap, whole)| {
            let (figures, process) = (heap.survey().figures, catalog.process(heap.info.process));
            let buckets = heap.buckets().iter().zip(&whole.buckets).enumerate().map(|(index, (now, whole))| {
                json!({ "size": buckets::size(index), "allocs": whole.allocs, "live_blocks": now.live_blocks })
            });
            json!({
                "kind": heap.info.kind, "label": heap.info.label,
                "host": process.and_then(|p| p.host.as_ref()), "pid": process.and_then(|p| p.pid),
                "device": heap.info.device,
                "device_uuid": catalog.device(heap.info.process, heap.info.device).and_then(|d| d.uuid.as_ref()),
                "allocs": whole.counts.allocs, "frees": whole.counts.frees, "failed": whole.counts.failed,
                "bad_frees": whole.counts.bad_frees, "live_blocks": figures.live_blocks,
                "requested": figures.requested, "used": figures.used, "pending": figures.pending,
                "stranded": figures.stranded, "idle": figures.idle, "reserved": figures.reserved,
                "largest_hole": figures.largest_hole, "inferred": figures.inferred, "peak": whole.peak(),
                "buckets": buckets.collect::<Value>(),
                "latency": { "alloc": latency(&whole.alloc_latency()), "free": latency(&whole.free_latency()) },
            })
        });
        let ledgers = model.ledgers(catalog).into_iter().map(|ledger| {
            let rows = ledger.entries.iter().map(|entry| {
                let stack = if let LedgerItem::Row(_, stack, _) = entry.item { site::site(catalog, stack) } else { None };
                json!({ "name": entry.item.label(catalog), "bytes": entry.bytes, "site": stack.map(site::label) })
            });
            json!({
                "pid": catalog.process(ledger.process).and_then(|p| p.pid), "device": ledger.device,
                "rows": rows.collect::<Value>(), "unexplained": ledger.unexplained, "total": ledger.total(),
                "other_processes": ledger.other_processes, "per_device": ledger.per_device,
            })
        });
        let kernels = summary.kernels.by_name(catalog).into_iter().map(|kernel| {
            let (info, launches, calls) = (kernel.info, kernel.launches, kernel.heap_calls);
            json!({
                "name": info.name, "launches": launches.count, "refused": launches.refused,
                "registers": info.registers, "local_bytes": info.local_bytes, "static_shared": info.static_shared,
                "dynamic_shared_min": launches.dynamic_shared.0, "dynamic_shared_max": launches.dynamic_shared.1,
                "dynamic_shared_limit": launches.dynamic_shared_limit,
                "grid_max": launches.grid.1, "block_max": launches.block.1, "occupancy": launches.occupancy,
                "uncovered": info.uncovered, "heap_call_lines": info.heap_call_lines,
                "allocs": calls.counts.allocs, "frees": calls.counts.frees, "failed": calls.counts.failed,
                "possible_calls": kernel.possible_calls,
                "latency": { "alloc": latency(&calls.alloc), "free": latency(&calls.free) },
            })
        });
        let warnings: Vec<_> =
            trace.integrity().warning().into_iter().chain(catalog.warnings.clone()).collect();
        Ok(Self(json!({
            "schema": 1, "events": summary.calls(), "lost_events": summary.lost,
            "complete": trace.is_whole() && summary.lost == 0, "warnings": warnings,
            "heaps": heaps.collect::<Value>(), "ledgers": ledgers.collect::<Value>(),
            "kernels": kernels.collect::<Value>(), "findings": [],
        })))
    }

    pub fn write(&self, _format: Format, out: &mut dyn Write) -> Result<()> {
        Ok(writeln!(out, "{:#}", self.0)?)
    }
}

/// A few lines for the end of a recording.
pub fn brief(trace: &Trace, path: &Path) -> Result<String> {
    let summary = trace.summary()?;
    let calls = units::count(summary.calls());
    let peak = units::bytes(summary.peak_used);
    let first = format!("recorded {calls} calls to {}; the peak was {peak}", path.display());
    Ok([vec![first], trace.catalog().warnings.clone()].concat().join("\n"))
}
