//! A heap at one moment, with every block that has an address in exactly one stretch of memory.

use std::ops::Range;

use super::palette::Palette;
use crate::event::{HeapId, Region};
use crate::model::{Block, Heap, Model, Survey};
use crate::tui::state::Colouring;

/// Blocks outside any region share a stretch while they are no further apart than this.
const NEAR: u64 = 2 << 20;

pub struct Atlas {
    pub survey: Survey,
    /// Blocks that are seen through mappings, each as if it lay at its mapping's address.
    mapped: Vec<Block>,
    /// These are made when a map first needs them.
    chart: Option<Chart>,
    pub palette: Option<(Colouring, Palette)>,
}

pub struct Chart {
    /// In address order, and never overlapping.
    pub stretches: Vec<Stretch>,
    /// For each of the survey's blocks, the stranded bytes that it keeps from going back.
    pub pinned: Vec<u64>,
    /// Where the map's cursor starts: the block that pins most, or else the largest.
    pub focus: Option<u64>,
    pub holes: HoleSizes,
    /// The memory that heaps inside this one hold.
    pub nested: Vec<(Range<u64>, HeapId)>,
}

/// By the logarithm of their size, rounded down.
pub type HoleSizes = [HoleClass; u64::BITS as usize];

#[derive(Clone, Copy, Default)]
pub struct HoleClass {
    pub count: u64,
    pub bytes: u64,
    pub stranded: u64,
}

impl HoleClass {
    pub fn and(self, other: &Self) -> Self {
        Self {
            count: self.count + other.count,
            bytes: self.bytes.saturating_add(other.bytes),
            stranded: self.stranded.saturating_add(other.stranded),
        }
    }
}

pub struct Stretch {
    pub start: u64,
    pub end: u64,
    /// Indexes the survey's regions. Without one, what lies between the blocks is unknown.
    pub region: Option<u32>,
}

impl Atlas {
    pub fn new(heap: &Heap) -> Self {
        let mapped = heap.mappings().filter_map(|mapping| {
            let block = heap.block(mapping.key).filter(|block| block.handle)?;
            Some(Block { key: mapping.address, used: mapping.size.min(Block::MAX_SIZE), ..*block })
        });
        Self { survey: heap.survey(), mapped: mapped.collect(), chart: None, palette: None }
    }

    /// In address order. A heap's blocks have either addresses or mappings.
    pub fn blocks(&self) -> &[Block] {
        if self.survey.blocks.is_empty() { &self.mapped } else { &self.survey.blocks }
    }

    pub fn region(&self, stretch: &Stretch) -> Option<&Region> {
        stretch.region.map(|index| &self.survey.regions[index as usize].region)
    }

    /// Makes the chart if there is none.
    pub fn charted(&mut self, model: &Model, heap: &Heap) -> (&Self, &Chart) {
        let chart = self.chart.take().unwrap_or_else(|| Chart::new(self, model, heap));
        self.chart = Some(chart);
        (self, self.chart.as_ref().expect("it was just made"))
    }

    fn stretches(&self) -> Vec<Stretch> {
        let (mut all, blocks) = (Vec::<Stretch>::new(), self.blocks());
        let mut add = |start: u64, end: u64, region: Option<u32>| match all.last_mut() {
            Some(last)
                if region.or(last.region).is_none() && start.saturating_sub(last.end) <= NEAR =>
            {
                last.end = last.end.max(end);
            }
            last => {
                let start = last.map_or(start, |last| start.max(last.end));
                all.extend((start < end).then_some(Stretch { start, end, region }));
            }
        };
        let mut next = 0;
        for (index, surveyed) in (0..).zip(&self.survey.regions) {
            let region = &surveyed.region;
            for block in blocks[next..].iter().take_while(|block| block.key < region.start) {
                add(block.key, block.end().min(region.start), None);
                next += 1;
            }
            add(region.start, region.end(), Some(index));
            next = next.max(surveyed.blocks.end);
        }
        blocks[next..].iter().for_each(|block| add(block.key, block.end(), None));
        all
    }
}

impl Chart {
    fn new(atlas: &Atlas, model: &Model, heap: &Heap) -> Self {
        let (pinned, mut holes) = (atlas.survey.pinned(), [HoleClass::default(); _]);
        for hole in &atlas.survey.holes {
            let class = &mut holes[hole.size.max(1).ilog2() as usize];
            *class = class.and(&HoleClass { count: 1, bytes: hole.size, stranded: hole.stranded });
        }
        // Of equals the last wins, so this goes backwards.
        let blocks = atlas.blocks().iter().enumerate().rev();
        let focus = blocks.max_by_key(|(index, block)| (pinned.get(*index), block.used));
        let inner = model.heaps().iter().filter(|inner| {
            inner.info.nested && inner.info.process == heap.info.process && inner.id != heap.id
        });
        let nested = inner.filter(|_| !heap.info.nested).flat_map(|inner| {
            let stretches = Atlas::new(inner).stretches();
            stretches.into_iter().map(|stretch| (stretch.start..stretch.end, inner.id))
        });
        Self {
            stretches: atlas.stretches(),
            focus: focus.map(|(_, block)| block.key),
            pinned,
            holes,
            nested: nested.collect(),
        }
    }
}
