//! Gives each block its paint, by state, site, age, bucket or stream.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::paint::{Legend, Paint};
use super::slabs::Slabs;
use crate::event::{Catalog, HeapId, Nanos, Recording, StackId};
use crate::findings::stream_name;
use crate::model::{Block, buckets, site};
use crate::tui::filter::Matcher;
use crate::tui::state::Colouring;
use crate::units;

/// The bytes of some blocks by stack, stream or bucket, and their longest life.
#[derive(Default)]
pub struct Census {
    bytes: HashMap<u64, u64>,
    first_born: Option<Nanos>,
}

impl Census {
    pub fn add(&mut self, colouring: Colouring, block: &Block) {
        let key = match colouring {
            Colouring::State => return,
            Colouring::Age => {
                self.first_born = Some(block.born.min(self.first_born.unwrap_or(Nanos::MAX)));
                return;
            }
            Colouring::Site => block.stack.0.into(),
            Colouring::Bucket => block.bucket.into(),
            Colouring::Stream => block.stream,
        };
        let bytes = self.bytes.entry(key).or_default();
        *bytes = bytes.saturating_add(block.used);
    }
}

pub struct Palette {
    colouring: Colouring,
    /// By stack, stream or bucket.
    paints: HashMap<u64, Paint>,
    /// The age that one step stands for.
    age_step: Nanos,
    pub legend: Legend,
}

impl Palette {
    /// `now` is the latest moment at which the counted blocks are painted.
    pub fn new(colouring: Colouring, census: Census, catalog: &Catalog, now: Nanos) -> Self {
        let oldest = now.saturating_sub(census.first_born.unwrap_or(now));
        let age_step = oldest / u64::from(Paint::STEPS) + 1;
        let mut palette = Self { colouring, paints: HashMap::default(), age_step, legend: vec![] };
        match colouring {
            Colouring::State => palette.legend.push((Paint::Used, "used".into())),
            Colouring::Site => palette.rank(census, |stack| {
                let frame = site::site(catalog, StackId(stack as u32));
                frame.map_or("no stack".into(), site::label)
            }),
            Colouring::Stream => palette.rank(census, stream_name),
            Colouring::Bucket => palette.grade(census),
            Colouring::Age => palette.legend.extend((0..Paint::STEPS).map(|step| {
                let below = age_step.saturating_mul(u64::from(step) + 1);
                let timed = catalog.recording.timed;
                let age = if timed {
                    units::duration(below)
                } else {
                    units::count(below.div_ceil(Recording::TICK))
                };
                (Paint::Step(step), format!("<{age}"))
            })),
        }
        palette
    }

    /// The largest groups get a paint each, and the rest share one.
    fn rank(&mut self, census: Census, name: impl Fn(u64) -> String) {
        let mut groups: HashMap<String, (u64, Vec<u64>)> = HashMap::default();
        for (key, bytes) in census.bytes {
            let (sum, keys) = groups.entry(name(key)).or_default();
            *sum = sum.saturating_add(bytes);
            keys.push(key);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by(|(a, (x, _)), (b, (y, _))| (Reverse(x), a).cmp(&(Reverse(y), b)));
        let others = groups.len().saturating_sub(Paint::CATEGORIES.into());
        for (rank, (name, (_, keys))) in (0..Paint::CATEGORIES).zip(groups) {
            self.paints.extend(keys.into_iter().map(|key| (key, Paint::Category(rank))));
            self.legend.push((Paint::Category(rank), name));
        }
        if others > 0 {
            self.legend.push((Paint::Category(Paint::CATEGORIES), format!("{others} more")));
        }
    }

    /// Shares the steps among the buckets that occur, in order of size.
    fn grade(&mut self, census: Census) {
        let mut present: Vec<_> = census.bytes.into_keys().collect();
        present.sort_unstable();
        let groups = present.chunks(present.len().div_ceil(Paint::STEPS.into()).max(1));
        let last = groups.len().saturating_sub(1).max(1);
        for (index, group) in groups.enumerate() {
            let paint = Paint::Step((index * usize::from(Paint::STEPS - 1) / last) as u8);
            self.paints.extend(group.iter().map(|&bucket| (bucket, paint)));
            let largest = buckets::size(group[group.len() - 1] as usize);
            let name = largest.map_or("larger".into(), |size| format!("≤{}", units::bytes(size)));
            self.legend.push((paint, name));
        }
    }

    /// Free memory keeps out of the way of blocks that have colours of their own.
    pub fn free(&self, state: Paint) -> Paint {
        if self.colouring == Colouring::State { state } else { Paint::Free }
    }
}

/// A palette, with what overrides it.
pub struct Painter<'a> {
    pub palette: &'a Palette,
    pub matcher: Matcher<'a>,
    pub heap: HeapId,
    pub slabs: &'a mut Slabs,
    pub catalog: &'a Catalog,
}

impl Painter<'_> {
    pub fn paint(&mut self, block: &Block, now: Nanos) -> Paint {
        let Palette { colouring, paints, age_step, .. } = self.palette;
        let by = |key| paints.get(&key).copied().unwrap_or(Paint::Category(Paint::CATEGORIES));
        if !self.matcher.block(block) {
            return Paint::Muted;
        }
        if self.slabs.made_by(self.heap, block.stack, self.catalog) {
            return Paint::Opaque;
        }
        match colouring {
            Colouring::State if block.pending => Paint::Pending,
            Colouring::State => Paint::Used,
            _ if block.pending => Paint::Free,
            Colouring::Site => by(block.stack.0.into()),
            Colouring::Bucket => by(block.bucket.into()),
            Colouring::Stream => by(block.stream),
            Colouring::Age if block.inherited => Paint::Step(Paint::STEPS - 1),
            Colouring::Age => {
                let step = now.saturating_sub(block.born) / age_step;
                Paint::Step(step.min(u64::from(Paint::STEPS) - 1) as u8)
            }
        }
    }
}
