//! What the heap and the card looked like at a failure.

use crate::event::{Failure, HeapId, HeapKind, Region};
use crate::findings::pinned::Pins;
use crate::model::sites::ByStack;
use crate::model::{Figures, Heap, Ledger, Level, Model, RegionSurvey, Survey, TorchConfig};

#[derive(Debug)]
pub struct Evidence {
    pub obstacle: Obstacle,
    pub figures: Figures,
    pub cap: Option<u64>,
    pub pins: Pins,
    /// The heap's own live blocks.
    pub live: ByStack,
    pub ledger: Ledger,
    /// The process's other pools on the device.
    pub pools: Vec<(HeapId, Level)>,
    /// The blocks that it has straight from the driver, among which are the slabs of unseen pools.
    pub direct: ByStack,
}

/// What the heap itself shows.
#[derive(Debug)]
pub enum Obstacle {
    /// So many bytes were waiting, and these stacks had allocated those that still do.
    Pending(u64, ByStack),
    /// A hole of this size, in this region, is not for the request's stream or pool.
    OtherStream(u64, Region),
    Fragmented,
    /// It has too little, so the cause lies in what else is on the card.
    Short,
}

impl Evidence {
    pub fn gather(failure: &Failure, heap: &Heap, model: &Model, just_reusable: u64) -> Self {
        let (survey, info) = (heap.survey(), &heap.info);
        let beside = model.heaps_of(info.process).filter(|other| other.info.device == info.device);
        let is_direct = |other: &Heap| matches!(other.info.kind, HeapKind::Driver | HeapKind::Vmm);
        let is_pool = |other: &Heap| {
            other.info.nested || matches!(other.info.kind, HeapKind::Pool | HeapKind::Graph)
        };
        let pools = beside.clone().filter(|other| is_pool(other) && other.id != heap.id);
        Self {
            obstacle: obstacle(failure, heap, &survey, just_reusable),
            figures: survey.figures,
            cap: heap.cap,
            pins: Pins::of(&survey),
            live: ByStack::innermost(model, [heap]),
            ledger: model.ledger(info.process, info.device),
            pools: pools.map(|pool| (pool.id, pool.level())).collect(),
            direct: ByStack::innermost(model, beside.filter(|other| is_direct(other))),
        }
    }
}

fn obstacle(failure: &Failure, heap: &Heap, survey: &Survey, just_reusable: u64) -> Obstacle {
    let (need, figures) = (failure.requested.max(1), &survey.figures);
    let Some(free) = figures.free() else { return Obstacle::Short };
    // The driver's pages belong to no stream.
    let serves = |region: &Region| match heap.info.kind {
        HeapKind::Driver => true,
        HeapKind::Torch if region.small != TorchConfig::is_small(need) => false,
        _ => region.stream == failure.stream && region.pool == 0,
    };
    let largest_hole = |region: &RegionSurvey| {
        survey.holes[region.holes.clone()].iter().map(|hole| hole.size).max().unwrap_or(0)
    };

    let waiting = figures.pending.saturating_add(just_reusable);
    if waiting > 0 {
        let under_cap = heap.cap.map(|cap| cap.saturating_sub(figures.reserved.unwrap_or(0)));
        let room = under_cap.into_iter().chain(failure.device_free).min().unwrap_or(0);
        let mut releasable =
            if survey.regions.is_empty() { figures.pending.saturating_add(free) } else { 0 };
        let mut fits = false;
        for region in &survey.regions {
            let run = longest_run_without_live_blocks(region, survey);
            fits |= serves(&region.region)
                && run >= need
                && (just_reusable > 0 || run > largest_hole(region));
            if run == region.region.size && !region.blocks.is_empty() {
                releasable = releasable.saturating_add(run);
            }
        }
        if fits || (releasable > 0 && releasable.saturating_add(room) >= need) {
            let mut stacks = ByStack::default();
            for block in heap.blocks().filter(|block| block.pending) {
                stacks.add(block.stack, block.used, 1);
            }
            return Obstacle::Pending(waiting, stacks);
        }
    }
    let foreign = survey.regions.iter().filter(|region| !serves(&region.region));
    match foreign.map(|region| (largest_hole(region), region.region)).max_by_key(|(hole, _)| *hole)
    {
        Some((hole, region)) if hole >= need => Obstacle::OtherStream(hole, region),
        _ if free >= need => Obstacle::Fragmented,
        _ => Obstacle::Short,
    }
}

fn longest_run_without_live_blocks(region: &RegionSurvey, survey: &Survey) -> u64 {
    let live = survey.blocks[region.blocks.clone()].iter().filter(|block| !block.pending);
    let (mut from, mut longest) = (region.region.start, 0);
    for (start, end) in live.map(|block| (block.key, block.end())).chain([(region.region.end(), 0)])
    {
        longest = start.saturating_sub(from).max(longest);
        from = from.max(end);
    }
    longest
}
