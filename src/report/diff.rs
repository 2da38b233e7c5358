//! What changed between two traces, or two moments of one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use super::document::{Document, Part, Table, clean, prose};
use super::sections::bucket_name;
use super::{At, markdown, text, write_json};
use crate::event::Layout;
use crate::model::sites::ByStack;
use crate::model::{Figures, Heap, buckets};
use crate::trace::Trace;
use crate::units::{UNKNOWN, bytes, count, or_unknown, signed_bytes};

const MAX_ROWS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum DiffFormat {
    #[default]
    Text,
    Md,
    Json,
}

type Figure = (&'static str, fn(&Heap, &Figures) -> Option<u64>);

/// Each is summed over the heaps of a kind. Peaks and counts are of the history up to the moment.
const SIZES: [Figure; 8] = [
    ("requested", |_, figures| figures.requested),
    ("used", |_, figures| figures.used),
    ("pending", |_, figures| Some(figures.pending)),
    ("stranded", |_, figures| figures.stranded),
    ("idle", |_, figures| figures.idle),
    ("reserved", |_, figures| figures.reserved),
    ("peak_used", |heap, _| heap.peak().used),
    ("peak_reserved", |heap, _| heap.peak().reserved),
];
const COUNTS: [Figure; 4] = [
    ("live_blocks", |_, figures| Some(figures.live_blocks)),
    ("allocs", |heap, _| Some(heap.counts.allocs)),
    ("frees", |heap, _| Some(heap.counts.frees)),
    ("failed", |heap, _| Some(heap.counts.failed)),
];

/// One trace at one moment.
pub struct Side {
    name: String,
    warnings: Vec<String>,
    /// By kind of heap and place in [`SIZES`] and [`COUNTS`].
    totals: BTreeMap<(&'static str, usize), Option<u64>>,
    sites: BTreeMap<Option<String>, Held>,
    buckets: BTreeMap<usize, Held>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
struct Held {
    bytes: u64,
    blocks: u64,
}

#[derive(Serialize)]
pub struct Diff {
    schema: u32,
    a: String,
    b: String,
    warnings: Vec<String>,
    totals: Vec<Total>,
    sites: Vec<SiteChange>,
    buckets: Vec<BucketChange>,
}

#[derive(Serialize)]
struct Total {
    heap: &'static str,
    figure: &'static str,
    a: Option<u64>,
    b: Option<u64>,
}

#[derive(Serialize)]
struct Change {
    a: Held,
    b: Held,
    /// `b - a`
    bytes: i64,
    blocks: i64,
}

#[derive(Serialize)]
struct SiteChange {
    site: Option<String>,
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize)]
struct BucketChange {
    size: Option<u64>,
    #[serde(flatten)]
    change: Change,
}

impl Held {
    fn add(&mut self, bytes: u64, blocks: u64) {
        *self = Self { bytes: self.bytes.saturating_add(bytes), blocks: self.blocks + blocks };
    }
}

impl Side {
    pub fn new(name: String, trace: &Trace, at: At) -> Result<Self> {
        let model = At::model(Some(at), trace)?;
        let warnings = trace
            .warnings(trace.summary()?.lost)
            .into_iter()
            .chain(At::warning(Some(at), &model))
            .map(|text| format!("{name}: {text}"))
            .collect();
        let mut totals = BTreeMap::new();
        let mut by_bucket = [Held::default(); buckets::COUNT];
        for heap in model.heaps() {
            // Only a look at an arena's blocks tells its stranded bytes.
            let figures = if heap.info.layout == Layout::Arena {
                heap.survey().figures
            } else {
                heap.figures()
            };
            for (place, (_, figure)) in SIZES.iter().chain(&COUNTS).enumerate() {
                let sum = totals.entry((heap.info.kind.name(), place)).or_insert(Some(0u64));
                *sum = sum.zip(figure(heap, &figures)).map(|(sum, more)| sum.saturating_add(more));
            }
            for block in model.own_blocks(heap).filter(|block| !block.pending) {
                by_bucket[usize::from(block.bucket)].add(block.used, 1);
            }
        }
        let mut sites = BTreeMap::<_, Held>::new();
        for site in ByStack::innermost(&model, model.heaps()).by_site(trace.catalog()) {
            sites.entry(site.site).or_default().add(site.bytes, site.blocks);
        }
        Ok(Self {
            name,
            warnings,
            totals,
            sites,
            buckets: by_bucket.into_iter().enumerate().collect(),
        })
    }
}

/// `(key, a, b)` for each key of either.
fn paired<K: Ord, V: Copy>(
    a: BTreeMap<K, V>,
    b: BTreeMap<K, V>,
    absent: V,
) -> impl Iterator<Item = (K, V, V)> {
    let mut pairs: BTreeMap<_, _> = a.into_iter().map(|(key, a)| (key, (a, absent))).collect();
    for (key, b) in b {
        pairs.entry(key).or_insert((absent, absent)).1 = b;
    }
    pairs.into_iter().map(|(key, (a, b))| (key, a, b))
}

/// The largest first.
fn changes<K: Ord>(
    a: BTreeMap<K, Held>,
    b: BTreeMap<K, Held>,
) -> impl Iterator<Item = (K, Change)> {
    let changed = paired(a, b, Held::default()).filter(|(_, a, b)| a != b);
    let changes = changed.map(|(key, a, b)| {
        (
            key,
            Change {
                a,
                b,
                bytes: b.bytes.wrapping_sub(a.bytes) as i64,
                blocks: b.blocks.wrapping_sub(a.blocks) as i64,
            },
        )
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by_key(|(_, change)| Reverse(change.bytes.unsigned_abs()));
    changes.into_iter()
}

fn signed_count(change: i64) -> String {
    format!("{}{}", if change < 0 { "-" } else { "+" }, count(change.unsigned_abs()))
}

impl Diff {
    pub fn new(a: Side, b: Side) -> Self {
        let names: Vec<_> = SIZES.iter().chain(&COUNTS).map(|(name, _)| *name).collect();
        let totals = paired(a.totals, b.totals, Some(0));
        Self {
            schema: 1,
            a: a.name,
            b: b.name,
            warnings: [a.warnings, b.warnings].concat(),
            totals: totals
                .map(|((heap, place), a, b)| Total { heap, figure: names[place], a, b })
                .collect(),
            sites: changes(a.sites, b.sites)
                .map(|(site, change)| SiteChange { site, change })
                .collect(),
            buckets: changes(a.buckets, b.buckets)
                .map(|(index, change)| BucketChange { size: buckets::size(index), change })
                .collect(),
        }
    }

    pub fn write(&self, format: DiffFormat, out: &mut dyn Write) -> Result<()> {
        Ok(match format {
            DiffFormat::Text => text::write(&self.document(), out),
            DiffFormat::Md => markdown::write(&self.document(), out),
            DiffFormat::Json => write_json(self, out),
        }?)
    }

    fn document(&self) -> Document {
        let net =
            self.buckets.iter().fold(0i64, |sum, bucket| sum.saturating_add(bucket.change.bytes));
        let mut document = Document {
            title: format!("From A, {}, to B, {}", clean(&self.a), clean(&self.b)),
            lead: vec![match net {
                0 => "Live memory is the same.".into(),
                _ => format!(
                    "Live memory {} by {}.",
                    if net > 0 { "grew" } else { "shrank" },
                    bytes(net.unsigned_abs())
                ),
            }],
            warnings: self.warnings.iter().map(|warning| prose(warning)).collect(),
            sections: Vec::new(),
        };
        let totals = self.totals.iter().filter(|total| total.a != total.b).map(|total| {
            let is_size = SIZES.iter().any(|(name, _)| *name == total.figure);
            let plain = |figure| if is_size { bytes(figure) } else { count(figure) };
            let signed = |change| if is_size { signed_bytes(change) } else { signed_count(change) };
            let change =
                or_unknown(total.a.zip(total.b), |(a, b)| signed(b.wrapping_sub(a) as i64));
            vec![
                total.heap.into(),
                total.figure.replace('_', " "),
                or_unknown(total.a, plain),
                or_unknown(total.b, plain),
                change,
            ]
        });
        let totals =
            Table::new(&["heap", "figure"], &["A", "B", "change"], totals, usize::MAX).part();
        document.add("Heaps", [totals.unwrap_or_else(|| Part::note("No figure differs."))]);

        let row = |name: String, change: &Change| {
            vec![
                name,
                bytes(change.a.bytes),
                bytes(change.b.bytes),
                signed_bytes(change.bytes),
                signed_count(change.blocks),
            ]
        };
        let sites = self
            .sites
            .iter()
            .map(|of| row(of.site.as_deref().unwrap_or(UNKNOWN).into(), &of.change));
        let buckets = self.buckets.iter().map(|of| row(bucket_name(of.size), &of.change));
        let columns = ["A", "B", "change", "blocks"];
        document
            .add("Live memory by site", Table::new(&["site"], &columns, sites, MAX_ROWS).part());
        document.add(
            "Live memory by bucket",
            Table::new(&["size"], &columns, buckets, MAX_ROWS).part(),
        );
        document
    }
}
