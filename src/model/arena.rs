//! The in-kernel heap: one area of fixed size, whose bounds are not told.
//!
//! Its allocator has four tiers, as the addresses that it gives show. A block is up to 12 units of
//! one tier, and 24 such units and a header make one unit of the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fullest::Fullest;
use super::{Block, Model, Moment, Observer, Step, Survey};
use crate::event::{Action, Fact, Failure, HeapId, Layout, Region};

const UNITS: [u64; 4] = [80, 2208, 53_280, TOP_UNIT];
const TOP_UNIT: u64 = 1_279_008;
const UNITS_PER_PARENT: u64 = 24;
const BLOCK_HEADER: u64 = 16;

/// The tier that serves this many bytes, and how many of its units they take.
fn units(bytes: u64) -> (usize, u64) {
    let tier = UNITS[..3].partition_point(|unit| unit * UNITS_PER_PARENT / 2 < bytes);
    (tier, bytes.min(Block::MAX_SIZE).div_ceil(UNITS[tier]).max(1))
}

/// From one block to the next, for a request.
pub fn footprint(requested: u64, alignment: u64) -> u64 {
    let (tier, count) = units(requested.saturating_add(alignment.max(BLOCK_HEADER)));
    count * UNITS[tier]
}

/// What a block takes of the limit: its footprint, and its share of the headers and the spare units
/// of the tiers above it.
fn share(footprint: u64) -> u64 {
    match units(footprint) {
        (3, count) => count * TOP_UNIT,
        (tier, count) => {
            TOP_UNIT.div_ceil(UNITS_PER_PARENT / count * UNITS_PER_PARENT.pow(2 - tier as u32))
        }
    }
}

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

    /// The part of the `free` bytes that none of the heap's own request sizes can use: the ends of
    /// holes, or the allocator's own overhead if that is more.
    pub fn stranded(&self, survey: &Survey, free: u64) -> u64 {
        let Some(smallest) = self.smallest.filter(|&smallest| smallest > 0) else { return 0 };
        let taken =
            survey.blocks.iter().fold(0u64, |sum, block| sum.saturating_add(share(block.used)));
        let usable = self.limit.unwrap_or(0).saturating_sub(taken) / share(smallest) * smallest;
        let ends: u64 = survey.holes.iter().map(|hole| hole.size % smallest).sum();
        ends.max(free.saturating_sub(usable)).min(free)
    }
}

/// Follows a replay, to say how large each in-kernel heap should be.
#[derive(Clone, Debug, Default)]
pub struct ArenaDemand(BTreeMap<HeapId, Demand>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArenaAdvice {
    /// The `cudaLimitMallocHeapSize` of the last context that took a heap.
    pub limit: Option<u64>,
    /// The most that the blocks took of the limit, had the failed calls got theirs too.
    pub needed: u64,
    /// For `cudaLimitMallocHeapSize`.
    pub recommended: u64,
    /// Calls failed, so the program may have asked for less than it would have.
    pub lower_bound: bool,
    pub first_null: Option<FirstNull>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FirstNull {
    pub failure: Failure,
    /// When the heap was fullest in that launch, and its used bytes then.
    pub moment: Moment,
    pub used: u64,
}

#[derive(Clone, Debug, Default)]
struct Demand {
    advice: ArenaAdvice,
    fullest: Fullest,
    reserved: u64,
    /// The shares of the live blocks, and of those that failed calls would have added.
    held: u64,
    refused: u64,
}

impl ArenaDemand {
    pub fn advice(&self, heap: HeapId) -> Option<ArenaAdvice> {
        let Demand { mut advice, fullest, .. } = *self.0.get(&heap)?;
        if let Some((null, fullest)) = advice.first_null.as_mut().zip(fullest.moment()) {
            (null.moment, null.used) = fullest;
        }
        // Threads that allocate at once each open units of their own, in every tier.
        let room = advice.needed.saturating_add(advice.needed / 4 + 2 * TOP_UNIT);
        // A heap that failed was too small, whatever the sum says: its free space was in pieces.
        let floor = advice
            .limit
            .filter(|_| advice.lower_bound)
            .map_or(0, |limit| limit.saturating_add(limit / 4));
        Some(ArenaAdvice {
            recommended: room.max(floor).min(Block::MAX_SIZE).next_multiple_of(1 << 20),
            ..advice
        })
    }
}

impl Observer for ArenaDemand {
    fn observe(&mut self, step: &Step, model: &Model) {
        let action = &step.event.action;
        let heap = action.heap().and_then(|id| model.heap(id));
        let Some(heap) = heap.filter(|heap| heap.info.layout == Layout::Arena) else { return };
        let (Demand { advice, fullest, reserved, held, refused }, used) =
            (self.0.entry(heap.id).or_default(), heap.level().used);
        fullest.observe(action, heap, model.moment());
        match (action, action.fact(), step.removed) {
            (Action::Alloc(alloc), ..) => *held = held.saturating_add(share(alloc.used)),
            (.., Some(block)) => {
                // The blocks that were refused are taken to go at the same pace as the others.
                let left = held.saturating_sub(share(block.used));
                *refused =
                    (u128::from(*refused) * u128::from(left) / u128::from((*held).max(1))) as u64;
                *held = left;
            }
            (_, Some(&Fact::Failed(failure)), _) => {
                *refused = refused.saturating_add(share(footprint(failure.requested, 0)));
                advice.lower_bound = true;
                advice.first_null.get_or_insert(FirstNull {
                    moment: model.moment(),
                    failure,
                    used,
                });
            }
            (_, Some(&Fact::Reserved { bytes, .. }), _) => {
                let added = bytes.saturating_sub(std::mem::replace(reserved, bytes));
                advice.limit = Some(added).filter(|&added| added > 0).or(advice.limit);
            }
            (_, Some(Fact::Cleared { .. }), _) => (*held, *refused) = (0, 0),
            _ => {}
        }
        advice.needed = advice.needed.max(held.saturating_add(*refused));
    }
}

#[cfg(test)]
mod tests {
    use super::{footprint, share};

    /// Strides between neighbouring blocks, as an H100 and an H200 gave them.
    #[test]
    fn footprints_are_those_measured() {
        let measured = [
            (0, 80),
            (64, 80),
            (65, 160),
            (256, 320),
            (900, 960),
            (2192, 2208),
            (2193, 4416),
            (5000, 6624),
            (20_000, 22_080),
            (65_536, 106_560),
            (131_072, 159_840),
            (1 << 20, 1_279_008),
            (3 << 20, 3_837_024),
        ];
        for (request, stride) in measured {
            assert_eq!(footprint(request, 1), stride, "for {request}");
        }
    }

    /// How many blocks of one size filled a heap of 32 MiB on an H200.
    #[test]
    fn shares_predict_a_full_heap_within_one_percent() {
        for (request, fit) in
            [(256, 90_666), (700, 30_222), (1000, 15_111), (5000, 5036), (65_536, 314)]
        {
            let predicted = (32 << 20) / share(footprint(request, 1));
            assert!(predicted.abs_diff(fit) <= fit / 100, "{predicted} of {request}, not {fit}");
        }
    }
}
