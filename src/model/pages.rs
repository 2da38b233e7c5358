//! The regions of a heap that holds just the pages that its blocks touch, as the driver does.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Block;
use crate::event::Region;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pages {
    page: u64,
    /// By start: a page of small blocks, or the pages of a large one.
    runs: HashMap<u64, Run>,
    reserved: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Run {
    size: u64,
    blocks: u64,
}

impl Pages {
    pub fn new(page: u64) -> Self {
        let page = page.clamp(1, Block::MAX_SIZE).next_power_of_two();
        Self { page, runs: HashMap::default(), reserved: 0 }
    }

    fn start(&self, block: &Block) -> u64 {
        block.key & !self.page.wrapping_sub(1)
    }

    pub fn place(&mut self, block: &Block) {
        let (start, mask) = (self.start(block), self.page.wrapping_sub(1));
        let size = (block.end() - start).saturating_add(mask) & !mask;
        let run = self.runs.entry(start).or_insert(Run { size: 0, blocks: 0 });
        self.reserved = self.reserved.saturating_add(size.saturating_sub(run.size));
        *run = Run { size: size.max(run.size), blocks: run.blocks + 1 };
    }

    pub fn vacate(&mut self, block: &Block) {
        let Entry::Occupied(mut run) = self.runs.entry(self.start(block)) else { return };
        if run.get().blocks > 1 {
            run.get_mut().blocks -= 1;
        } else {
            self.reserved = self.reserved.saturating_sub(run.remove().size);
        }
    }

    pub fn reserved(&self) -> u64 {
        self.reserved
    }

    /// In address order.
    pub fn regions(&self) -> Vec<Region> {
        let region =
            |(&start, run): (_, &Run)| Region { start, size: run.size, ..Region::default() };
        let mut regions: Vec<_> = self.runs.iter().map(region).collect();
        regions.sort_unstable_by_key(|region| region.start);
        regions
    }
}
