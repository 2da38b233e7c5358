//! A heap laid out by address: the basis of maps, holes and "what pins what".

use std::ops::Range;

use super::contents::Space;
use super::{Block, Figures, Heap};
use crate::event::Region;

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Complete, with `largest_hole`.
    pub figures: Figures,
    /// In address order. Empty where the heap's layout is not known.
    pub regions: Vec<RegionSurvey>,
    /// The blocks that have an address, in its order.
    pub blocks: Vec<Block>,
    /// In address order.
    pub holes: Vec<Hole>,
}

#[derive(Clone, Debug)]
pub struct RegionSurvey {
    pub region: Region,
    /// Indexes [`Survey::blocks`].
    pub blocks: Range<usize>,
    /// Indexes [`Survey::holes`].
    pub holes: Range<usize>,
}

/// A free run inside one region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hole {
    pub start: u64,
    pub size: u64,
    /// The part that could not be given back; the rest is idle.
    pub stranded: u64,
}

impl Heap {
    /// Sorts every block, so it is for a moment that is looked at, not for each event.
    pub fn survey(&self) -> Survey {
        let mut blocks: Vec<_> = self.blocks().filter(|block| !block.handle).copied().collect();
        blocks.sort_unstable_by_key(|block| block.key);
        let regions = match &self.contents.space {
            Space::Pages(pages) => pages.regions(),
            Space::Segments(segments) => segments.regions(),
            Space::Arena(arena) => arena.regions(&blocks),
            Space::Sampled(_) | Space::Exact | Space::Unknown => Vec::new(),
        };
        let mut survey = Survey { figures: self.figures(), blocks, ..Survey::default() };
        for region in regions {
            survey.add(region);
        }

        let largest = survey.holes.iter().map(|hole| hole.size).max().unwrap_or(0);
        let mut figures = survey.figures;
        match (&self.contents.space, figures.free()) {
            (Space::Arena(arena), Some(free)) => {
                let stranded = arena.stranded(&survey, free);
                // The arena's edges are unseen, so what lies outside its blocks is taken as one run.
                let outside =
                    survey.holes.iter().fold(free, |rest, hole| rest.saturating_sub(hole.size));
                figures.stranded = Some(stranded);
                figures.idle = Some(free - stranded);
                figures.largest_hole = Some(largest.max(outside).min(free));
                figures.inferred = true;
            }
            (Space::Pages(_) | Space::Segments(_) | Space::Exact, _) => {
                figures.largest_hole = Some(largest);
            }
            _ => {}
        }
        Survey { figures, ..survey }
    }
}

impl Survey {
    fn add(&mut self, region: Region) {
        let first = self.blocks.partition_point(|block| block.key < region.start);
        let end = self.blocks.partition_point(|block| block.key < region.end());
        let first_hole = self.holes.len();
        let mut free_from = region.start;
        let placed = self.blocks[first..end].iter().filter(|block| block.placed);
        for (start, end) in placed.map(|block| (block.key, block.end())).chain([(region.end(), 0)])
        {
            if start > free_from {
                self.holes.push(Hole::new(&region, free_from, start));
            }
            free_from = free_from.max(end);
        }
        let holes = first_hole..self.holes.len();
        self.regions.push(RegionSurvey { region, blocks: first..end, holes });
    }

    /// For each of [`Survey::blocks`], its share of the stranded bytes. A region that only goes back
    /// whole shares them evenly among its blocks; in a paged one a hole's neighbours share it.
    pub fn pinned(&self) -> Vec<u64> {
        let mut pinned = vec![0; self.blocks.len()];
        let mut share = |bytes: u64, blocks: Range<usize>| {
            let count = blocks.len() as u64;
            for (place, block) in (0..).zip(blocks) {
                pinned[block] += bytes / count + u64::from(place < bytes % count);
            }
        };
        for RegionSurvey { region, blocks, holes } in &self.regions {
            let holes = &self.holes[holes.clone()];
            if region.page == 0 {
                share(holes.iter().map(|hole| hole.stranded).sum(), blocks.clone());
                continue;
            }
            for hole in holes {
                let next = self.blocks.partition_point(|block| block.key < hole.start);
                let neighbours =
                    next.saturating_sub(1).max(blocks.start)..(next + 1).min(blocks.end);
                share(hole.stranded, neighbours);
            }
        }
        pinned
    }
}

impl Hole {
    fn new(region: &Region, start: u64, end: u64) -> Self {
        let page = if region.page == 0 { region.size } else { region.page };
        let whole_pages =
            ((end - region.start) / page).saturating_sub((start - region.start).div_ceil(page));
        Self { start, size: end - start, stranded: end - start - whole_pages * page }
    }
}
