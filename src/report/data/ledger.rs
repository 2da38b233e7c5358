//! What makes up the driver's figure for one process on one device.

use std::cmp::Reverse;

use serde::Serialize;

use super::{FindingReport, HeapReport, Place};
use crate::event::Catalog;
use crate::findings::Kind;
use crate::model::{Ledger, LedgerItem, Model, site};

const NOTABLE_GROWTH: u64 = 64 << 20;

#[derive(Serialize)]
pub struct LedgerReport {
    #[serde(flatten)]
    pub place: Place,
    pub device_name: Option<String>,
    pub capacity: Option<u64>,
    pub rows: Vec<Row>,
    /// What the driver itself holds at the end, where that is much more than at the moment.
    pub later_rows: Vec<Row>,
    pub unexplained: Option<i64>,
    pub total: u64,
    pub other_processes: Option<u64>,
    pub per_device: bool,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub bytes: u64,
    pub site: Option<String>,
}

impl LedgerReport {
    /// Those that ran out of memory come first, and then the largest.
    pub fn all(
        model: &Model,
        at_end: &[Ledger],
        heaps: &[HeapReport],
        findings: &[FindingReport],
        catalog: &Catalog,
    ) -> Vec<Self> {
        let ledgers = model.ledgers().into_iter();
        let mut ledgers: Vec<_> =
            ledgers.map(|ledger| Self::new(&ledger, at_end, heaps, catalog)).collect();
        ledgers.sort_by_cached_key(|ledger| {
            let mut own = findings.iter().filter(|found| found.place.key() == ledger.place.key());
            Reverse((own.any(|found| found.finding.kind == Kind::Oom), ledger.total))
        });
        ledgers
    }

    fn new(ledger: &Ledger, at_end: &[Ledger], heaps: &[HeapReport], catalog: &Catalog) -> Self {
        let mut rows = Vec::new();
        for entry in &ledger.entries {
            let (mut rest, mut site) = (entry.bytes, None);
            match entry.item {
                LedgerItem::Row(_, stack, _) => site = site::site(catalog, stack).map(site::label),
                LedgerItem::Heap(id) => {
                    for pool in heaps.get(id.index()).iter().flat_map(|heap| &heap.opaque_pools) {
                        let library = pool.library.as_deref().unwrap_or_default();
                        let (name, bytes) =
                            (format!("{library} pool (inside not visible)"), pool.bytes.min(rest));
                        rest -= bytes;
                        rows.push(Row { name, bytes, site: None });
                    }
                }
            }
            rows.extend((rest > 0).then(|| Row {
                name: entry.item.label(catalog),
                bytes: rest,
                site,
            }));
        }
        let own = at_end
            .iter()
            .filter(|end| (end.process, end.device) == (ledger.process, ledger.device));
        let later_rows = own.flat_map(|end| &end.entries).filter_map(|entry| {
            let LedgerItem::Row(row, stack, _) = entry.item else { return None };
            let now = ledger
                .entries
                .iter()
                .find(|now| matches!(now.item, LedgerItem::Row(same, ..) if same == row));
            let grew = entry.bytes.saturating_sub(now.map_or(0, |now| now.bytes)) >= NOTABLE_GROWTH;
            let site = site::site(catalog, stack).map(site::label);
            grew.then(|| Row { name: entry.item.label(catalog), bytes: entry.bytes, site })
        });
        Self {
            later_rows: later_rows.collect(),
            place: Place::new(catalog, ledger.process, ledger.device),
            device_name: catalog
                .device(ledger.process, ledger.device)
                .and_then(|card| card.name.clone()),
            capacity: ledger.capacity,
            rows,
            unexplained: ledger.unexplained,
            total: ledger.total(),
            other_processes: ledger.other_processes,
            per_device: ledger.per_device,
        }
    }
}
