//! Separates what the program asked of a heap from what the recorded allocator did about it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::simulation::{Lane, Request, Slot};
use super::{Recorded, TorchConfig};
use crate::event::{Action, Alloc, Fact, Failure, Free, HeapKind, Layout, Region};
use crate::model::{Block, Heap};

pub struct Feed {
    pub requests: Vec<Request>,
    pub recorded: Recorded,
    config: TorchConfig,
    /// The user's limit, or else the heap's own cap.
    pub cap: Option<u64>,
    is_cap_given: bool,
    /// The most that the heap was known to have when it met some other limit.
    pub inferred: Option<u64>,
    card: Option<u64>,
    /// The card's size, once a request was larger than that.
    pub exceeded: Option<u64>,
    /// It has met a limit for the request that comes next.
    is_pinched: bool,
    slots: HashMap<u64, Slot>,
    spare: Vec<Slot>,
    /// Pending frees that have just finished. If the next request is refused, that is what made the
    /// recorded allocator wait for them, and another would not have had them beforehand.
    finished: Vec<Slot>,
    /// The regions of graph and private pools, by start.
    private: BTreeMap<u64, Region>,
    /// What a history that starts midway begins with, until its first call.
    inherited: Option<Inherited>,
    has_waited: bool,
    flush: Option<Flush>,
    reserved: u64,
    region_calls: u64,
}

#[derive(Default)]
struct Inherited {
    regions: Vec<Region>,
    blocks: Vec<(Alloc, bool)>,
}

/// A run of regions going back. What follows it shows whether the program wanted that.
struct Flush {
    reserved_before: u64,
    forced: bool,
    private_pools: Vec<u64>,
}

impl Feed {
    pub fn new(
        memory: Option<u64>,
        card: Option<u64>,
        config: TorchConfig,
        starts_midway: bool,
    ) -> Self {
        Self {
            requests: memory.map(Request::Limit).into_iter().collect(),
            recorded: Recorded::default(),
            config,
            cap: memory,
            is_cap_given: memory.is_some(),
            inferred: None,
            card,
            exceeded: None,
            is_pinched: false,
            slots: HashMap::default(),
            spare: Vec::new(),
            finished: Vec::new(),
            private: BTreeMap::new(),
            inherited: starts_midway.then(Inherited::default),
            has_waited: false,
            flush: None,
            reserved: 0,
            region_calls: 0,
        }
    }

    pub fn has_requests(&self) -> bool {
        self.recorded.peak_requested > 0 || self.recorded.failed > 0
    }

    pub fn finish(&mut self) {
        self.inherit();
        self.end_flush(None);
    }

    /// `heap` is as the action has left it.
    pub fn follow(&mut self, action: &Action, heap: &Heap) {
        let (peak, level) = (heap.peak(), heap.level());
        self.recorded.peak_reserved = peak.reserved;

        match (&mut self.inherited, action.fact()) {
            (Some(first), Some(&Fact::RegionAdded { region, .. })) => first.regions.push(region),
            (Some(first), Some(&Fact::Present { block, pending })) => {
                first.blocks.push((block, pending))
            }
            // A cut trace states these between its first regions and their blocks.
            (Some(_), Some(fact @ (Fact::Cap { .. } | Fact::ReleaseThreshold { .. }))) => {
                self.learn(fact, heap)
            }
            _ => {
                self.inherit();
                self.apply(action, heap);
            }
        }
        self.reserved = level.reserved.unwrap_or(0);
        let requested = peak.requested.unwrap_or(level.used);
        self.recorded.peak_requested = self.recorded.peak_requested.max(requested);
        self.recorded.driver_calls = match (heap.info.kind, heap.info.layout) {
            (HeapKind::Driver | HeapKind::Managed | HeapKind::Pinned, _) => {
                Some(heap.counts.allocs + heap.counts.frees)
            }
            (_, Layout::Regions | Layout::Sampled) => Some(self.region_calls),
            _ => None,
        };
    }

    fn apply(&mut self, action: &Action, heap: &Heap) {
        match *action {
            Action::Alloc(ref block) => self.alloc(block, false, None),
            Action::Free(Free { key, pending: true, .. }) => {
                self.requests.extend(self.slots.get(&key).map(|&slot| Request::Hold(slot)));
            }
            Action::Free(Free { key, .. }) => {
                self.end_flush(None);
                self.free(key);
            }
            Action::Reusable { key, .. } => self.finished.extend(self.slots.remove(&key)),
            Action::Fact(ref fact) => self.learn(fact, heap),
        }
    }

    fn learn(&mut self, fact: &Fact, heap: &Heap) {
        match *fact {
            Fact::Present { ref block, pending } => self.alloc(block, pending, None),
            Fact::Released { key, .. } => self.free(key),
            Fact::Cleared { .. } => {
                (self.slots, self.spare, self.finished, self.private) = Default::default();
                self.requests.push(Request::Clear);
            }
            Fact::Cap { bytes, .. } if !self.is_cap_given => {
                self.cap = Some(bytes);
                self.requests.push(Request::Limit(bytes));
            }
            Fact::Failed(failure) if failure.is_out_of_memory() => {
                self.retry(&failure);
                self.release_finished();
            }
            Fact::Reserved { bytes, .. } => self.region_calls += u64::from(bytes != self.reserved),
            Fact::Squeezed { .. } => {
                self.end_flush(None);
                self.start_flush().forced = true;
                self.is_pinched = self.cap.is_none();
            }
            Fact::RegionAdded { region, .. } => {
                self.region_calls += 1;
                self.end_flush(heap.cap.map(|cap| (region.size, cap)));
                self.note_pool(region);
            }
            Fact::RegionRemoved { start, .. } => {
                self.region_calls += 1;
                let pool = self.lane(start, 0).pool;
                self.private.remove(&start);
                let pools = &mut self.start_flush().private_pools;
                if pool != 0 && pools.last() != Some(&pool) {
                    pools.push(pool);
                }
            }
            _ => {}
        }
    }

    /// The program went on without the block, so one that is served now is freed at once.
    fn retry(&mut self, failure: &Failure) {
        let size = failure.requested.min(Block::MAX_SIZE);
        if let Some(flush) = &mut self.flush {
            flush.forced = true;
        }
        self.end_flush(None);
        self.has_waited = false;
        self.recorded.failed += 1;
        let needed = self.reserved.saturating_add(TorchConfig::segment(size));
        if !self.is_cap_given && self.cap.is_none_or(|cap| needed <= cap) {
            // If the device had room, it was a cap that refused, and the device says nothing of that.
            let free = failure.device_free.filter(|&free| free < size).unwrap_or(0);
            if let Some(card) = self.card.filter(|&card| size > card) {
                (self.exceeded, self.is_pinched) = (Some(card), false);
                self.requests.push(Request::Pinch(card));
            } else if !self.pinch(self.reserved.saturating_add(free)) {
                return;
            }
        }
        self.requests.push(Request::Try { size, lane: Lane { pool: 0, stream: failure.stream } });
    }

    /// False where the trace does not say what the heap held.
    fn pinch(&mut self, available: u64) -> bool {
        self.is_pinched = false;
        let limit = self.recorded.peak_reserved.map(|peak| peak.max(available));
        self.inferred = self.inferred.max(limit);
        self.requests.extend(limit.map(Request::Pinch));
        limit.is_some()
    }

    fn start_flush(&mut self) -> &mut Flush {
        let reserved_before = self.reserved;
        self.flush.get_or_insert(Flush {
            reserved_before,
            forced: false,
            private_pools: Vec::new(),
        })
    }

    /// `growth` is the region that comes next, and the cap.
    #[inline]
    fn end_flush(&mut self, growth: Option<(u64, u64)>) {
        let Some(flush) = self.flush.take() else { return };
        let over_cap = growth.is_some_and(|(size, cap)| {
            let collects = |share| flush.reserved_before as f64 > share * cap as f64;
            flush.reserved_before.saturating_add(size) > cap
                || self.config.gc_threshold.is_some_and(collects)
        });
        // Garbage collection gives memory back without waiting.
        self.has_waited = (flush.forced || over_cap) && self.config.gc_threshold.is_none();
        if !flush.forced && !over_cap {
            self.requests.push(Request::EmptyCache { pool: 0 });
        }
        self.requests
            .extend(flush.private_pools.into_iter().map(|pool| Request::EmptyCache { pool }));
    }

    fn note_pool(&mut self, region: Region) {
        if region.pool != 0 {
            self.private.insert(region.start, region);
        }
    }

    fn lane(&self, address: u64, stream: u64) -> Lane {
        let region = self.private.range(..=address).next_back().filter(|(_, r)| address < r.end());
        Lane { pool: region.map_or(0, |(_, region)| region.pool), stream }
    }

    fn alloc(&mut self, block: &Alloc, pending: bool, within: Option<&Region>) {
        self.end_flush(None);
        if !std::mem::take(&mut self.has_waited) {
            self.release_finished();
        }
        if self.is_pinched {
            self.pinch(0);
        }
        let slot = self.spare.pop().unwrap_or((self.slots.len() + self.finished.len()) as Slot);
        // A block that is still there under this key had its free lost.
        if let Some(stale) = self.slots.insert(block.key, slot) {
            self.release(stale);
        }
        if let Some(region) = within {
            let (offset, used) = (block.key - region.start, block.used);
            self.requests.push(Request::Resident { slot, offset, used });
        }
        let (size, lane) =
            (block.requested.min(Block::MAX_SIZE), self.lane(block.key, block.stream));
        self.requests.push(Request::Alloc { slot, size, lane });
        if pending {
            self.requests.push(Request::Hold(slot));
        }
        self.release_finished();
    }

    fn free(&mut self, key: u64) {
        if let Some(slot) = self.slots.remove(&key) {
            self.release(slot);
        }
    }

    fn release_finished(&mut self) {
        while let Some(slot) = self.finished.pop() {
            self.release(slot);
        }
    }

    fn release(&mut self, slot: Slot) {
        self.spare.push(slot);
        self.requests.push(Request::Free(slot));
    }

    /// Hands on each first segment with its blocks, in address order.
    #[inline]
    fn inherit(&mut self) {
        let Some(Inherited { mut regions, mut blocks }) = self.inherited.take() else { return };
        regions.sort_unstable_by_key(|region| region.start);
        blocks.sort_unstable_by_key(|(block, _)| block.key);
        let (mut blocks, mut loose) = (blocks.into_iter().peekable(), Vec::new());
        for region in regions {
            self.note_pool(region);
            if region.page != 0 {
                continue;
            }
            let Region { start, stream, pool, small, .. } = region;
            let (size, lane) = (region.size.min(Block::MAX_SIZE), Lane { pool, stream });
            self.requests.push(Request::Segment { start, size, lane, small });
            while let Some((block, pending)) = blocks.next_if(|(block, _)| block.key < region.end())
            {
                if block.key < start {
                    loose.push((block, pending));
                } else {
                    self.alloc(&block, pending, Some(&region));
                }
            }
        }
        for (block, pending) in loose.into_iter().chain(blocks) {
            self.alloc(&block, pending, None);
        }
        self.requests.push(Request::Begin);
    }
}
