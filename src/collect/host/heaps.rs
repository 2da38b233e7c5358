//! A process's driver-level heaps, each defined when it is first used.

use foldhash::HashMap;

use crate::collect::history::Turn;
use crate::event::{Fact, HeapId, HeapInfo, HeapKind, Layout, Nanos};
use crate::wire::DRIVER_PAGE;

const GRANULE: u64 = 512;

/// What the driver's `cudaMalloc` takes for a request: up to a page is packed with others, and
/// more has whole pages to itself.
pub fn driver_footprint(size: u64) -> u64 {
    round_up(size, if size <= DRIVER_PAGE { GRANULE } else { DRIVER_PAGE })
}

pub fn pool_footprint(size: u64) -> u64 {
    round_up(size, GRANULE)
}

fn round_up(size: u64, unit: u64) -> u64 {
    size.checked_next_multiple_of(unit).unwrap_or(size)
}

#[derive(Default)]
pub struct Heaps {
    single: HashMap<(HeapKind, u32), HeapId>,
    /// By the driver's handle.
    pools: HashMap<u64, Pool>,
    explicit_pools: u32,
}

struct Pool {
    /// None for host memory.
    device: Option<u32>,
    label: String,
    release_threshold: u64,
    heap: Option<HeapId>,
}

impl Heaps {
    /// The one heap of a kind on a device.
    #[inline]
    pub fn single(&mut self, kind: HeapKind, device: u32, turn: &mut Turn) -> HeapId {
        *self.single.entry((kind, device)).or_insert_with(|| {
            let layout = match kind {
                HeapKind::Driver => Layout::Pages(DRIVER_PAGE),
                HeapKind::Graph | HeapKind::Pool => Layout::Sampled,
                _ => Layout::Exact,
            };
            turn.history.heap(HeapInfo::new(turn.process, device, kind, layout))
        })
    }

    #[inline]
    pub fn pool(&mut self, handle: u64, time: Nanos, turn: &mut Turn) -> HeapId {
        match self.pools.get_mut(&handle) {
            Some(Pool { heap: Some(heap), .. }) => *heap,
            Some(Pool { device: Some(device), label, release_threshold, heap }) => {
                let info = HeapInfo::new(turn.process, *device, HeapKind::Pool, Layout::Sampled);
                let heap =
                    *heap.insert(turn.history.heap(HeapInfo { label: label.clone(), ..info }));
                turn.event(time, Fact::Reserved { heap, bytes: 0 });
                turn.event(time, Fact::ReleaseThreshold { heap, bytes: *release_threshold });
                heap
            }
            Some(_) => self.single(HeapKind::Pinned, 0, turn),
            // Its note was lost.
            None => self.single(HeapKind::Pool, 0, turn),
        }
    }

    pub fn describe_pool(&mut self, handle: u64, device: Option<u32>, default: bool) {
        self.pools.entry(handle).or_insert_with(|| {
            self.explicit_pools += u32::from(!default);
            let label =
                if default { "default".into() } else { format!("#{}", self.explicit_pools) };
            Pool { device, label, release_threshold: 0, heap: None }
        });
    }

    pub fn set_threshold(&mut self, handle: u64, bytes: u64, time: Nanos, turn: &mut Turn) {
        let Some(pool) = self.pools.get_mut(&handle) else { return };
        if let (true, Some(heap)) =
            (std::mem::replace(&mut pool.release_threshold, bytes) != bytes, pool.heap)
        {
            turn.event(time, Fact::ReleaseThreshold { heap, bytes });
        }
    }

    /// Blocks that are still live keep their memory, which the model allows for.
    pub fn end_pool(&mut self, handle: u64, time: Nanos, turn: &mut Turn) {
        if let Some(Pool { heap: Some(heap), .. }) = self.pools.remove(&handle) {
            turn.event(time, Fact::Reserved { heap, bytes: 0 });
        }
    }
}
