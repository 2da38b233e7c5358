//! A heap of fixed size whose bounds are not told: the in-kernel heap.

use serde::{Deserialize, Serialize};

use super::{Block, Hole};
use crate::event::Region;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Arena {
    pub limit: Option<u64>,
    /// The smallest footprint that the heap has been asked for.
    smallest: Option<u64>,
}

impl Arena {
    pub fn place(&mut self, block: &Block) {
        self.smallest = Some(self.smallest.map_or(block.used, |least| least.min(block.used)));
    }

    /// The spans that `blocks`, in address order, are seen to cover. Blocks further apart than the
    /// limit belong to the arenas of different contexts.
    pub fn regions(&self, blocks: &[Block]) -> Vec<Region> {
        let mut regions: Vec<Region> = Vec::new();
        for block in blocks {
            match regions.last_mut() {
                Some(last) if block.end() - last.start <= self.limit.unwrap_or(u64::MAX) => {
                    last.size = last.size.max(block.end() - last.start);
                }
                _ => {
                    regions.push(Region { start: block.key, size: block.used, ..Region::default() })
                }
            }
        }
        regions
    }

    /// The bytes of `holes` that none of the heap's own request sizes can use.
    pub fn stranded<'a>(&self, holes: impl Iterator<Item = &'a Hole>) -> u64 {
        let smallest = self.smallest.unwrap_or(1).max(1);
        holes.map(|hole| hole.size % smallest).sum()
    }
}
