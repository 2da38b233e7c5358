//! A heap's final state as a snapshot's `segments`.

use super::pickler::{Data, Shared};
use crate::event::{Layout, Region, StackId};
use crate::model::{Block, Heap};

pub fn write(heap: &Heap, device: u64, bytes: &mut Vec<u8>, shared: &Shared) {
    let survey = heap.survey();
    if heap.info.layout == Layout::Regions {
        for each in &survey.regions {
            segment(&each.region, &survey.blocks[each.blocks.clone()], device, bytes, shared);
        }
    } else {
        for block in &survey.blocks {
            let region = Region {
                start: block.key,
                size: block.used,
                stream: block.stream,
                ..Region::default()
            };
            segment(&region, &[*block], device, bytes, shared);
        }
    }
}

fn segment(region: &Region, blocks: &[Block], device: u64, bytes: &mut Vec<u8>, shared: &Shared) {
    let mut items = Vec::new();
    let mut item = |address: u64, end: u64, requested, state, stack| {
        shared.pickler(&mut items).append(&[
            ("address", Data::Number(address)),
            ("size", Data::Number(end - address)),
            ("requested_size", Data::Number(requested)),
            ("state", Data::Text(state)),
            ("frames", Data::Stack(stack)),
        ]);
    };
    let (mut next, mut allocated, mut active, mut requested) = (region.start, 0, 0, 0);
    for block in blocks {
        if block.key < next || block.end() > region.end() {
            continue;
        }
        if block.key > next {
            item(next, block.key, 0, "inactive", StackId::NONE);
        }
        let state = if block.pending { "active_pending_free" } else { "active_allocated" };
        item(block.key, block.end(), block.requested, state, block.stack);
        next = block.end();
        allocated += if block.pending { 0 } else { block.used };
        active += block.used;
        requested += block.requested;
    }
    if next < region.end() {
        item(next, region.end(), 0, "inactive", StackId::NONE);
    }
    shared.pickler(bytes).append(&[
        ("device", Data::Number(device)),
        ("address", Data::Number(region.start)),
        ("total_size", Data::Number(region.size)),
        ("allocated_size", Data::Number(allocated)),
        ("active_size", Data::Number(active)),
        ("requested_size", Data::Number(requested)),
        ("stream", Data::Number(region.stream)),
        ("segment_type", Data::Text(if region.small { "small" } else { "large" })),
        ("segment_pool_id", Data::Pair(region.pool >> 32, region.pool & u64::from(u32::MAX))),
        ("is_expandable", Data::Bool(region.page != 0)),
        ("frames", Data::Stack(StackId::NONE)),
        ("blocks", Data::List(&items)),
    ]);
}
