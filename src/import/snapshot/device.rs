//! One device of a snapshot: its history, its final state, and the first state that these imply.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::regions::{Regions, paged};
use super::tables::{Block, Entry, Node, Segment, Tables};
use super::words::Word;
use crate::event::Region;
use crate::model::TorchConfig;

/// A block that is allocated or waits to be free.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub requested: Option<u64>,
    /// Only the final state gives this.
    pub size: Option<u64>,
    pub stream: u64,
    pub stack: u32,
    pub pending: bool,
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub regions: Regions,
    pub blocks: BTreeMap<u64, Held>,
}

/// A device's entries, in order.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub tables: &'a Tables,
    /// Each is a [`Node::Entry`].
    pub nodes: &'a [Node],
}

impl<'a> History<'a> {
    pub fn get(&self, position: usize) -> Option<&'a Entry> {
        self.index(position).map(|index| &self.tables.entries[index as usize])
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = (usize, &'a Entry)> {
        (0..self.nodes.len()).filter_map(move |position| Some((position, self.get(position)?)))
    }

    fn index(&self, position: usize) -> Option<u32> {
        if let Node::Entry(index) = self.nodes.get(position)? { Some(*index) } else { None }
    }

    /// The region of a segment's entry, as far as the entry says.
    fn region(&self, position: usize, entry: &Entry) -> Region {
        let pool = self.index(position).and_then(|index| self.tables.entry_pools.get(&index));
        Region {
            start: entry.address,
            size: entry.size,
            page: 0,
            stream: entry.stream,
            pool: pool.copied().unwrap_or(0),
            small: entry.size == TorchConfig::page(true),
        }
    }
}

pub struct Device<'a> {
    pub history: History<'a>,
    pub first: State,
    pub last: State,
    /// The regions that the history adds, latest first.
    pub added: Vec<Region>,
    /// The position of the `alloc` of each block that lasts to the end, and the block's size; latest first.
    pub lasting: Vec<(usize, u64)>,
    /// PyTorch can be told to leave this action out.
    pub has_completions: bool,
    /// Segments whose blocks do not add up to them.
    pub uneven: usize,
}

impl<'a> Device<'a> {
    pub fn new(history: History<'a>) -> Self {
        Self {
            history,
            first: State::default(),
            last: State::default(),
            added: Vec::new(),
            lasting: Vec::new(),
            has_completions: false,
            uneven: 0,
        }
    }

    pub fn add_segment(&mut self, segment: &Segment, blocks: impl Iterator<Item = &'a Block>) {
        let region = if segment.expandable { paged(segment.region) } else { segment.region };
        let (mut next, mut is_even) = (region.start, self.last.regions.add(region) == 0);
        for block in blocks {
            let address = block.address.unwrap_or(next);
            is_even &= address == next;
            next = address.saturating_add(block.size);
            if block.state != Some(Word::Inactive) {
                let held = Held {
                    requested: block.requested.map(|requested| requested.min(block.size)),
                    size: Some(block.size),
                    stream: region.stream,
                    stack: block.stack,
                    pending: block.state == Some(Word::Pending),
                };
                self.last.blocks.insert(address, held);
            }
        }
        self.uneven += usize::from(!is_even || next != region.end());
    }

    /// Undoes the history, from the final state backwards.
    pub fn rewind(&mut self) {
        let ranges = self.expandable_ranges();
        let has = |action| self.history.iter().any(|(_, entry)| entry.action == Some(action));
        let has_requests = has(Word::FreeRequested);
        self.has_completions = has(Word::FreeCompleted);
        let mut regions = self.last.regions.clone();
        let mut blocks: HashMap<u64, Held> = self.last.blocks.clone().into_iter().collect();
        for (position, entry) in self.history.iter().rev() {
            let freed = |pending| Held {
                requested: Some(entry.size),
                size: None,
                stream: entry.stream,
                // A free's frames may be its own or its allocation's, and nothing tells which.
                stack: 0,
                pending,
            };
            let whole = || self.history.region(position, entry);
            let part = || {
                let range = ranges.near(entry.address).filter(|range| range.stream == entry.stream);
                let Region { small, pool, .. } = range.copied().unwrap_or_else(whole);
                paged(Region { small, pool, ..whole() })
            };
            match entry.action {
                Some(Word::Alloc) => {
                    if let Some(Held { size: Some(size), requested, .. }) =
                        blocks.remove(&entry.address)
                        && requested.is_none_or(|requested| requested == entry.size)
                    {
                        self.lasting.push((position, size));
                    }
                }
                Some(Word::FreeRequested) => {
                    let waiting = blocks.get(&entry.address).filter(|block| block.pending);
                    let block = waiting.copied().unwrap_or(freed(false));
                    blocks.insert(entry.address, Held { pending: false, ..block });
                }
                Some(Word::FreeCompleted) => _ = blocks.insert(entry.address, freed(has_requests)),
                Some(Word::SegmentAlloc) => {
                    let kept = regions.at(entry.address).filter(|region| {
                        (region.start, region.size, region.page) == (entry.address, entry.size, 0)
                    });
                    self.added.push(kept.copied().unwrap_or_else(whole));
                    regions.cut(entry.address, entry.size);
                }
                Some(Word::SegmentMap) => {
                    self.added.push(part());
                    regions.cut(entry.address, entry.size);
                }
                Some(Word::SegmentFree) => _ = regions.add(whole()),
                Some(Word::SegmentUnmap) => _ = regions.add(part()),
                _ => {}
            }
        }
        // A block in a segment that came later came later too, after the history had stopped.
        let came_later =
            |address| regions.at(address).is_none() && self.last.regions.at(address).is_some();
        let blocks = blocks.into_iter().filter(|(address, _)| !came_later(*address)).collect();
        self.first = State { regions, blocks };
    }

    /// The parts of expandable segments whose pool is known. An entry does not say whether its pages
    /// are small or large, but the request that they were mapped for does.
    fn expandable_ranges(&self) -> Regions {
        let (mut ranges, mut requested) = (Regions::default(), None);
        for (position, entry) in self.history.iter().rev() {
            match (entry.action, requested) {
                (Some(Word::Alloc), _) => requested = Some(entry.size),
                (Some(Word::SegmentMap), Some(requested)) => {
                    let mut region = self.history.region(position, entry);
                    region.small = TorchConfig::is_small(requested);
                    ranges.add(region);
                }
                _ => {}
            }
        }
        for region in self.last.regions.iter().filter(|region| region.page != 0) {
            ranges.add(*region);
        }
        ranges
    }
}
