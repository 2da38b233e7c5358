//! A row for each event of a heap, which CSV and Parquet share.

mod csv;
mod parquet;

use anyhow::Result;
use foldhash::HashMap;

pub use self::csv::Csv;
pub use self::parquet::Parquet;
use super::Source;
use super::record::{self, Record, Verb};
use crate::event::{Api, Catalog, HeapInfo};
use crate::model::{names, site};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Number,
    /// A number too long for a spreadsheet's digits.
    Pointer,
    /// The index of a text.
    Text,
}

const COLUMNS: [(&str, Kind); 23] = [
    ("time_ns", Kind::Number),
    ("unix_us", Kind::Number),
    ("host", Kind::Text),
    ("program", Kind::Text),
    ("pid", Kind::Number),
    ("rank", Kind::Number),
    ("device", Kind::Number),
    ("heap", Kind::Text),
    ("heap_id", Kind::Number),
    ("action", Kind::Text),
    ("api", Kind::Text),
    ("address", Kind::Pointer),
    ("requested", Kind::Number),
    ("size", Kind::Number),
    ("stream", Kind::Pointer),
    ("thread", Kind::Number),
    ("duration_ns", Kind::Number),
    ("lifetime_ns", Kind::Number),
    ("site", Kind::Text),
    ("library", Kind::Text),
    ("kernel", Kind::Text),
    ("heap_used", Kind::Number),
    ("heap_reserved", Kind::Number),
];

/// `None` is unknown.
type Row = [Option<u64>; COLUMNS.len()];

pub trait Table {
    /// Takes a text that rows will name by the index returned.
    fn text(&mut self, text: &str) -> u64;
    fn row(&mut self, row: &Row) -> Result<()>;
    fn finish(self) -> Result<()>;
}

pub fn write(source: Source, mut table: impl Table) -> Result<()> {
    let catalog = &**source.trace.catalog();
    let verbs = Verb::NAMES.map(|name| table.text(name));
    let apis: Vec<_> = Api::ALL.iter().map(|api| table.text(api.name())).collect();
    let places: Vec<_> =
        catalog.heaps.iter().map(|heap| place(catalog, heap, &mut table)).collect();
    let (mut sites, mut kernels) = (HashMap::default(), HashMap::default());
    let recording = &catalog.recording;
    source.each_step(|step, model| {
        for heap in record::heaps(step, model) {
            let Some(record) = Record::of(step, heap) else { continue };
            let mut text = |text: Option<String>| text.map(|text| table.text(&text));
            let (site, library) = *sites.entry((heap.id, record.stack)).or_insert_with(|| {
                let owner = site::owner_in(catalog, heap.id, record.stack);
                (text(names::site(catalog, record.stack)), text(owner.map(|owner| owner.name)))
            });
            let kernel = record.kernels().and_then(|set| {
                *kernels.entry(set).or_insert_with(|| text(names::kernels(catalog, set)))
            });
            let time = recording.timed.then_some(step.event.time);
            let ([host, program, pid, rank, device, kind], figures) =
                (places[heap.id.index()], heap.figures());
            table.row(&[
                time,
                time.zip(recording.started).map(|(time, start)| start.saturating_add(time) / 1000),
                host,
                program,
                pid,
                rank,
                device,
                kind,
                Some(heap.id.0.into()),
                Some(verbs[record.verb as usize]),
                record.call.map(|call| apis[call.api as usize]),
                record.address,
                record.requested,
                record.size,
                record.stream,
                record.thread().map(u64::from),
                record.call.and_then(|call| call.duration),
                time.and(record.lifetime),
                site,
                library,
                kernel,
                figures.used,
                figures.reserved,
            ])?;
        }
        Ok(())
    })?;
    table.finish()
}

/// The cells from `host` to `heap`.
fn place(catalog: &Catalog, heap: &HeapInfo, table: &mut impl Table) -> [Option<u64>; 6] {
    let process = catalog.process(heap.process).cloned().unwrap_or_default();
    [
        process.host.map(|host| table.text(&host)),
        Some(table.text(&process.name)),
        process.pid.map(u64::from),
        process.rank.map(u64::from),
        Some(heap.device.into()),
        Some(table.text(heap.kind.name())),
    ]
}
