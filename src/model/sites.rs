//! Live bytes by who asked for them: by stack, by site, by library and as a call tree.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use serde::Serialize;

use super::contents::Space;
use super::{Block, Heap, Model, site};
use crate::event::{Catalog, FrameId, HeapId, HeapKind, StackId};
use crate::units;

/// `(bytes, blocks)` for each stack, with its heap where that is known, since it bears on the owner.
#[derive(Clone, Debug, Default)]
pub struct ByStack(HashMap<(StackId, Option<HeapId>), (u64, u64)>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SiteUse {
    pub site: Option<String>,
    pub function: Option<String>,
    /// Its largest.
    #[serde(skip)]
    pub stack: StackId,
    pub bytes: u64,
    pub blocks: u64,
    /// The bytes are slabs of a pool whose inside is not visible.
    pub opaque_pool: bool,
}

impl SiteUse {
    pub fn label(&self) -> &str {
        self.site.as_deref().unwrap_or(units::UNKNOWN)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OwnerUse {
    pub library: Option<String>,
    pub opaque_pool: bool,
    /// Scratch space that the library keeps for as long as it runs.
    pub workspace: bool,
    pub bytes: u64,
    pub blocks: u64,
}

/// The first node is the root, and its children are the outermost frames.
#[derive(Clone, Debug)]
pub struct CallTree {
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// None for the root, and for the blocks that have no stack.
    pub frame: Option<FrameId>,
    pub depth: u32,
    /// The bytes to its left in a flame graph.
    pub start: u64,
    pub bytes: u64,
    pub blocks: u64,
    /// The largest that passes through it.
    pub stack: StackId,
    /// Largest first.
    pub children: Vec<usize>,
}

impl CallTree {
    const MAX_NODES: usize = 200_000;
}

impl ByStack {
    /// Pending blocks are left out.
    pub fn of<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Self {
        let mut sums = Self::default();
        for block in blocks.into_iter().filter(|block| !block.pending) {
            sums.add(block.stack, block.used, 1);
        }
        sums
    }

    /// Of these heaps' own live blocks, so that a segment does not count beside its tensors.
    pub fn innermost<'a>(model: &Model, heaps: impl IntoIterator<Item = &'a Heap>) -> Self {
        let mut sums = Self::default();
        for heap in heaps {
            for block in model.own_blocks(heap).filter(|block| !block.pending) {
                sums.add_in(Some(heap.id), block.stack, block.used, 1);
            }
        }
        sums
    }

    pub fn add(&mut self, stack: StackId, bytes: u64, blocks: u64) {
        self.add_in(None, stack, bytes, blocks);
    }

    fn add_in(&mut self, heap: Option<HeapId>, stack: StackId, bytes: u64, blocks: u64) {
        let sum = self.0.entry((stack, heap)).or_default();
        *sum = (sum.0.saturating_add(bytes), sum.1.saturating_add(blocks));
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().fold(0, |sum, (bytes, _)| sum.saturating_add(*bytes))
    }

    /// `(stack, bytes, blocks)`, largest first.
    pub fn ranked(&self) -> Vec<(StackId, u64, u64)> {
        let groups = self.grouped(|stack, _| stack).into_iter();
        groups.map(|(stack, _, bytes, blocks)| (stack, bytes, blocks)).collect()
    }

    /// Largest first.
    pub fn by_site(&self, catalog: &Catalog) -> Vec<SiteUse> {
        let groups = self.grouped(|stack, heap| {
            let opaque = heap.is_none_or(|heap| site::may_hold_slabs(catalog, heap))
                && owner(catalog, stack, heap).is_some_and(|owner| owner.opaque_pool);
            (site::site(catalog, stack).map(site::label), opaque)
        });
        let sites = groups.into_iter().map(|((site, opaque_pool), stack, bytes, blocks)| {
            let function = site::site(catalog, stack)
                .map(|frame| site::qualified_name(&frame.function).into());
            SiteUse { site, function, stack, bytes, blocks, opaque_pool }
        });
        sites.collect()
    }

    /// Largest first.
    pub fn by_owner(&self, catalog: &Catalog) -> Vec<OwnerUse> {
        let groups = self.grouped(|stack, heap| owner(catalog, stack, heap));
        let owners = groups.into_iter().map(|(owner, _, bytes, blocks)| OwnerUse {
            opaque_pool: owner.as_ref().is_some_and(|owner| owner.opaque_pool),
            workspace: owner.as_ref().is_some_and(|owner| owner.workspace),
            library: owner.map(|owner| owner.name),
            bytes,
            blocks,
        });
        owners.collect()
    }

    /// `(key, largest stack, bytes, blocks)`, largest first.
    fn grouped<K: Eq + Hash>(
        &self,
        key: impl Fn(StackId, Option<HeapId>) -> K,
    ) -> Vec<(K, StackId, u64, u64)> {
        let mut groups = HashMap::<K, ((u64, Reverse<StackId>), u64, u64)>::default();
        for (&(stack, heap), &(bytes, blocks)) in &self.0 {
            let own = (bytes, Reverse(stack));
            let group = groups.entry(key(stack, heap)).or_insert((own, 0, 0));
            *group =
                (group.0.max(own), group.1.saturating_add(bytes), group.2.saturating_add(blocks));
        }
        let groups = groups.into_iter();
        let mut groups: Vec<_> = groups
            .map(|(key, ((_, Reverse(stack)), bytes, blocks))| (key, stack, bytes, blocks))
            .collect();
        groups.sort_unstable_by_key(|&(_, stack, bytes, _)| (Reverse(bytes), stack));
        groups
    }

    pub fn tree(&self, catalog: &Catalog) -> CallTree {
        let mut nodes = vec![Node::default()];
        let mut edges = HashMap::<(usize, Option<FrameId>), usize>::default();
        for (stack, bytes, blocks) in self.ranked() {
            let frames = catalog.stacks.get(&stack).map_or(&[][..], Vec::as_slice);
            let path = frames.iter().rev().copied().map(Some);
            let charge = |node: &mut Node| {
                node.bytes = node.bytes.saturating_add(bytes);
                node.blocks = node.blocks.saturating_add(blocks);
            };
            let mut at = 0;
            charge(&mut nodes[at]);
            for (depth, frame) in (1..).zip(path.chain(frames.is_empty().then_some(None))) {
                // The largest stacks came first, so only the ends of small ones are left out.
                if nodes.len() >= CallTree::MAX_NODES && !edges.contains_key(&(at, frame)) {
                    break;
                }
                at = *edges.entry((at, frame)).or_insert_with(|| {
                    let child = nodes.len();
                    nodes[at].children.push(child);
                    nodes.push(Node { frame, depth, stack, ..Node::default() });
                    child
                });
                charge(&mut nodes[at]);
            }
        }
        // A parent comes before its children, so its own place is settled by then.
        for parent in 0..nodes.len() {
            let mut children = std::mem::take(&mut nodes[parent].children);
            children.sort_by_key(|&child| Reverse(nodes[child].bytes));
            let mut start = nodes[parent].start;
            for &child in &children {
                nodes[child].start = start;
                start = start.saturating_add(nodes[child].bytes);
            }
            nodes[parent].children = children;
        }
        CallTree { nodes }
    }
}

fn owner(catalog: &Catalog, stack: StackId, heap: Option<HeapId>) -> Option<site::Owner> {
    heap.map_or_else(|| site::owner(catalog, stack), |heap| site::owner_in(catalog, heap, stack))
}

impl Model {
    /// A heap's blocks, but for those that a heap nested in it has taken as its regions.
    pub fn own_blocks<'a>(&self, heap: &'a Heap) -> impl Iterator<Item = &'a Block> + use<'a> {
        let others = (heap.blocks().len() > 0).then(|| self.heaps_of(heap.info.process));
        let inner = others.into_iter().flatten().filter(|other| other.nesting() > heap.nesting());
        let mut spans: Vec<_> = inner.flat_map(Heap::spans).collect();
        spans.sort_unstable_by_key(|span| span.start);
        // Spans of different heaps may lie inside each other, so each takes the furthest end so far.
        let mut reach = 0;
        for span in &mut spans {
            reach = span.end.max(reach);
            span.end = reach;
        }
        let lent = move |start: u64, size: u64| {
            let before = spans.partition_point(|span| span.start < start.saturating_add(size));
            spans[..before].last().is_some_and(|span| span.end > start)
        };
        let mapped = heap.mappings().filter(|mapping| lent(mapping.address, mapping.size));
        let lent_handles: foldhash::HashSet<_> = mapped.map(|mapping| mapping.key).collect();
        heap.blocks().filter(move |block| {
            !if block.handle {
                lent_handles.contains(&block.key)
            } else {
                lent(block.key, block.used)
            }
        })
    }
}

impl Heap {
    /// A program's own allocator may carve up a framework's block, but never the other way round.
    fn nesting(&self) -> u8 {
        u8::from(self.info.nested) * (1 + u8::from(self.info.kind == HeapKind::Custom))
    }

    fn spans(&self) -> Vec<Range<u64>> {
        match &self.contents.space {
            Space::Segments(segments) => {
                segments.regions().iter().map(|region| region.start..region.end()).collect()
            }
            _ => self.blocks().filter(|b| !b.handle).map(|block| block.key..block.end()).collect(),
        }
    }
}
