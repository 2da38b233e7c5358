//! A heap's blocks, and the space that they lie in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::arena::Arena;
use super::{Block, Table, prefetch};

use super::pages::Pages;
use super::segments::Segments;
use crate::event::{Layout, Mapping};

/// What a heap holds, as against what it has counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Contents {
    pub blocks: Table<Block>,
    /// By address.
    pub mappings: BTreeMap<u64, Mapping>,
    pub space: Space,
    pub live_blocks: u64,
    pub requested: u64,
    pub used: u64,
    pub pending: u64,
    /// The bytes of blocks outside any region, each of which stands for its own.
    pub unplaced: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Space {
    Pages(Pages),
    Segments(Segments),
    Arena(Arena),
    Sampled(Option<u64>),
    Exact,
    Unknown,
}

impl Contents {
    pub fn new(layout: Layout) -> Self {
        let space = match layout {
            Layout::Pages(page) => Space::Pages(Pages::new(page)),
            Layout::Regions => Space::Segments(Segments::default()),
            Layout::Arena => Space::Arena(Arena::default()),
            Layout::Sampled => Space::Sampled(None),
            Layout::Exact => Space::Exact,
            Layout::Unknown => Space::Unknown,
        };
        Self {
            blocks: Table::default(),
            mappings: BTreeMap::new(),
            space,
            live_blocks: 0,
            requested: 0,
            used: 0,
            pending: 0,
            unplaced: 0,
        }
    }

    #[inline(always)]
    pub fn reserved(&self) -> Option<u64> {
        let held = match &self.space {
            Space::Pages(pages) => pages.reserved().saturating_add(self.unplaced),
            Space::Segments(segments) => segments.reserved().saturating_add(self.unplaced),
            Space::Arena(Arena { limit: bytes, .. }) | Space::Sampled(bytes) => (*bytes)?,
            Space::Exact => 0,
            Space::Unknown => return None,
        };
        Some(held.max(self.used.saturating_add(self.pending)))
    }

    #[inline(always)]
    pub fn idle(&self) -> Option<u64> {
        match &self.space {
            Space::Pages(_) | Space::Exact => Some(0),
            Space::Segments(segments) => Some(segments.idle()),
            Space::Arena(_) | Space::Sampled(_) | Space::Unknown => None,
        }
    }

    /// Fetches where to find the block and the region of a key, and returns its hash.
    #[inline(always)]
    pub fn prefetch_places(&self, key: u64) -> u32 {
        if let Space::Segments(segments) = &self.space {
            segments.by_start.prefetch_hint(key);
        }
        self.blocks.prefetch_slot(key)
    }

    /// Fetches the two themselves, once their places have arrived.
    #[inline(always)]
    pub fn prefetch_block(&self, key: u64, hash: u32) {
        self.blocks.likely(hash).inspect(|(_, block)| prefetch(*block));
        if let Space::Segments(segments) = &self.space {
            segments.by_start.prefetch_span(key);
        }
    }

    #[inline(always)]
    pub fn place(&mut self, block: &mut Block) {
        block.placed = !block.handle;
        match &mut self.space {
            Space::Pages(pages) if block.placed => pages.place(block),
            Space::Segments(segments) if block.placed => block.placed = segments.place(block),
            Space::Arena(arena) if block.placed => arena.place(block),
            _ => block.placed = false,
        }
        if !block.placed {
            self.unplaced = self.unplaced.wrapping_add(block.used);
        }
    }

    #[inline(always)]
    pub fn vacate(&mut self, block: &Block) {
        match &mut self.space {
            _ if !block.placed => self.unplaced = self.unplaced.wrapping_sub(block.used),
            Space::Pages(pages) => pages.vacate(block),
            Space::Segments(segments) => segments.vacate(block),
            _ => {}
        }
    }
}
