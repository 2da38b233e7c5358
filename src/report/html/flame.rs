//! The widest bars of the flame graph of live bytes.

use std::cmp::Reverse;

use serde::Serialize;

use crate::event::{Catalog, Language};
use crate::model::sites::ByStack;
use crate::report::document::clean;
use crate::report::sections::frame_name;

const MAX_BARS: usize = 2500;
const MAX_DEPTH: u32 = 200;

#[derive(Serialize)]
pub struct Bar {
    name: String,
    depth: u32,
    start: u64,
    bytes: u64,
    blocks: u64,
    python: bool,
}

pub fn bars(live: &ByStack, catalog: &Catalog) -> Vec<Bar> {
    let mut nodes = live.tree(catalog).nodes;
    if nodes.iter().all(|node| node.frame.is_none()) {
        return Vec::new();
    }
    nodes.retain(|node| node.depth <= MAX_DEPTH);
    nodes.sort_by_key(|node| (Reverse(node.bytes), node.depth));
    let bars = nodes.into_iter().take(MAX_BARS).map(|node| {
        let frame = node.frame.and_then(|frame| catalog.frames.get(frame.index()));
        let nameless = if node.depth == 0 { "all live memory" } else { "no stack" };
        Bar {
            name: frame.map_or(nameless.into(), |frame| clean(&frame_name(frame))),
            depth: node.depth,
            start: node.start,
            bytes: node.bytes,
            blocks: node.blocks,
            python: frame.is_some_and(|frame| frame.language == Language::Python),
        }
    });
    bars.collect()
}
