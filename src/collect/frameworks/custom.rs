//! Allocators that describe themselves through NVTX. Slabs of one name on one device are one heap.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::collect::history::Turn;
use crate::event::{
    Action, Alloc, Api, Fact, Free, HeapId, HeapInfo, HeapKind, Layout, Nanos, Region,
};
use crate::wire::Record;

/// The slab of a block that was registered without one and lies in none.
const NO_SLAB: u64 = 0;

#[derive(Default)]
pub struct Custom {
    /// By device and name.
    heaps: HashMap<(u32, String), HeapId>,
    slabs: HashMap<u64, Slab>,
    /// Each slab's start and id. Ids rise, so an inner slab comes after the one around it.
    starts: BTreeSet<(u64, u64)>,
    /// By address, and then by slab: an inner allocator's first block starts where the outer's does.
    blocks: BTreeMap<(u64, u64), HeapId>,
}

struct Slab {
    heap: HeapId,
    region: Region,
}

impl Custom {
    pub fn add_slab(
        &mut self,
        id: u64,
        name: (u32, String),
        start: u64,
        size: u64,
        time: Nanos,
        turn: &mut Turn,
    ) {
        let (heap, region) = (self.heap(name, turn), Region { start, size, ..Region::default() });
        self.slabs.insert(id, Slab { heap, region });
        self.starts.insert((start, id));
        turn.event(time, Fact::RegionAdded { heap, region });
    }

    pub fn clear(&mut self, id: u64, keep: bool, time: Nanos, turn: &mut Turn) {
        let slab = self.slabs.get(&id).map(|slab| slab.region);
        let (start, end) = slab.map_or((0, u64::MAX), |region| (region.start, region.end()));
        let inside = (start, NO_SLAB)..(end, NO_SLAB);
        for ((key, _), heap) in self.blocks.extract_if(inside, |&(_, slab), _| slab == id) {
            turn.event(time, Fact::Released { heap, key });
        }
        if !keep && let Some(Slab { heap, region }) = self.slabs.remove(&id) {
            self.starts.remove(&(start, id));
            turn.event(time, Fact::RegionRemoved { heap, start: region.start, size: region.size });
        }
    }

    pub fn alloc(&mut self, record: &Record, turn: &mut Turn) {
        let holding = |id: u64| {
            let Slab { heap, region } = self.slabs.get(&id)?;
            (region.start..region.end()).contains(&record.address).then_some((id, *heap))
        };
        let below = self.starts.range(..=(record.address, u64::MAX));
        let slab = holding(record.owner).or_else(|| below.rev().find_map(|&(_, id)| holding(id)));
        let (id, heap) = slab
            .unwrap_or_else(|| (NO_SLAB, self.heap((record.result.into(), String::new()), turn)));
        self.insert(id, heap, record, turn);
    }

    /// It counts as a free and an allocation, as `realloc` would.
    pub fn resize(&mut self, record: &Record, turn: &mut Turn) {
        if let Some((slab, heap)) = self.free(record, turn) {
            self.insert(slab, heap, record, turn);
        }
    }

    /// Returns the block's slab and heap. An unknown address is that of memory that is not CUDA's.
    pub fn free(&mut self, record: &Record, turn: &mut Turn) -> Option<(u64, HeapId)> {
        let key = record.address;
        let (&(_, slab), &heap) =
            self.blocks.range((key, NO_SLAB)..=(key, u64::MAX)).next_back()?;
        self.blocks.remove(&(key, slab));
        let call = turn.call(Api::Free, record, None);
        turn.event(record.time, Action::Free(Free { heap, key, pending: false, call }));
        Some((slab, heap))
    }

    fn insert(&mut self, slab: u64, heap: HeapId, record: &Record, turn: &mut Turn) {
        let Record { address: key, size, .. } = *record;
        self.blocks.insert((key, slab), heap);
        let call = turn.call(Api::Alloc, record, None);
        let alloc =
            Alloc { heap, key, handle: false, requested: size, used: size, stream: 0, call };
        turn.event(record.time, Action::Alloc(alloc));
    }

    fn heap(&mut self, name: (u32, String), turn: &mut Turn) -> HeapId {
        *self.heaps.entry(name).or_insert_with_key(|(device, name)| {
            let info = HeapInfo::new(turn.process, *device, HeapKind::Custom, Layout::Regions);
            turn.history.heap(HeapInfo { label: name.clone(), nested: true, ..info })
        })
    }
}
