//! One context's in-kernel heap: its calls become events of the heap of its device.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::attribution::Attribution;
use super::clock::Clock;
use super::reader::{Batch, Reader};
use crate::collect::history::Turn;
use crate::collect::process::Activity;
use crate::event::{
    Action, Alloc, Api, BadFree, Call, Caller, Certainty, Fact, Failure, Free, GpuThread, HeapId,
    HeapInfo, HeapKind, Layout, Nanos,
};
use crate::model::arena_footprint;
use crate::wire::device::GpuCall;
use crate::wire::now;

#[derive(Default)]
pub struct Heaps {
    /// Each with the sum of its contexts' limits.
    by_device: BTreeMap<u32, (HeapId, u64)>,
    batch: Batch,
}

#[derive(Default)]
pub struct ContextHeap {
    id: u32,
    pub reader: Option<Reader>,
    pub attribution: Attribution,
    /// That of the last note which said that the context's calls can be read.
    pub serial: u64,
    /// Its `cudaLimitMallocHeapSize`.
    pub limit: u64,
    /// Some of its calls are not recorded, so the free of an unknown block is no mistake.
    pub unseen_calls: bool,
    /// Its heap and its share of it, once the driver has taken that.
    reserved: Option<(HeapId, u64)>,
    live: HashSet<u64>,
    clock: Clock,
}

pub fn lose(count: u64, turn: &mut Turn) {
    if count > 0 {
        turn.event(0, Fact::Lost { process: turn.process, count });
    }
}

impl ContextHeap {
    pub fn new(id: u32) -> Self {
        Self { id, ..Self::default() }
    }

    /// A call may be read before the note that the heap was taken, and proves as much.
    pub fn reserve(&mut self, heaps: &mut Heaps, time: Nanos, turn: &mut Turn) -> HeapId {
        let reserve = || {
            let device = turn.device_of(self.id);
            let (heap, bytes) = heaps.by_device.entry(device).or_insert_with(|| {
                let info = HeapInfo::new(turn.process, device, HeapKind::Kernel, Layout::Arena);
                (turn.history.heap(HeapInfo { used: Certainty::Inferred, ..info }), 0)
            });
            *bytes = bytes.saturating_add(self.limit);
            turn.event(time, Fact::Reserved { heap: *heap, bytes: *bytes });
            (*heap, self.limit)
        };
        self.reserved.get_or_insert_with(reserve).0
    }

    /// With `stopped`, its kernels have run for the last time.
    pub fn drain(&mut self, heaps: &mut Heaps, turn: &mut Turn, stopped: bool) -> Activity {
        let Some(reader) = &mut self.reader else {
            // The agent had a ring, which never got here.
            lose(u64::from(stopped && std::mem::take(&mut self.serial) > 0), turn);
            return Activity::Idle;
        };
        let mut batch = std::mem::take(&mut heaps.batch);
        reader.read(&mut batch, self.serial, stopped);
        self.unseen_calls |= batch.lost > 0;
        lose(batch.lost, turn);
        if let Some(latest) = batch.calls.iter().map(GpuCall::time).max() {
            if latest != 0 {
                self.clock.saw(latest, now());
            }
            let heap = self.reserve(heaps, self.clock.host(batch.calls[0].time()), turn);
            for call in &batch.calls {
                if let Some(action) = self.translate(call, heap, turn) {
                    turn.event(self.clock.host(call.time()), action);
                }
            }
        }
        heaps.batch = batch;
        match &heaps.batch {
            Batch { behind: true, .. } => Activity::Behind,
            Batch { calls, .. } if calls.is_empty() => Activity::Idle,
            _ => Activity::Busy,
        }
    }

    #[inline]
    fn translate(&mut self, gpu: &GpuCall, heap: HeapId, turn: &mut Turn) -> Option<Action> {
        let Some(api) = gpu.api() else {
            lose(1, turn);
            return None;
        };

        let (kernels, stack) =
            self.attribution.find(gpu.origin(), gpu.return_address(), turn.history);
        let thread =
            GpuThread { grid: gpu.grid(), block: gpu.block(), thread: gpu.thread(), kernels };
        let call = Call { api, caller: Caller::Gpu(thread), stack, duration: gpu.duration() };
        let (key, requested) = (gpu.address(), gpu.size());
        Some(match api {
            Api::KernelFree if self.live.remove(&key) => {
                Action::Free(Free { heap, key, pending: false, call })
            }
            Api::KernelFree if self.unseen_calls => return None,
            Api::KernelFree => Fact::BadFree(BadFree { heap, address: key, error: 0, call }).into(),
            _ if key == 0 => Fact::Failed(Failure {
                heap,
                requested,
                error: Failure::OUT_OF_MEMORY,
                call,
                ..Failure::default()
            })
            .into(),
            _ => {
                self.live.insert(key);
                let used = arena_footprint(requested, gpu.alignment());
                Action::Alloc(Alloc { heap, key, requested, used, call, ..Alloc::default() })
            }
        })
    }

    pub fn release(self, heaps: &mut Heaps, time: Nanos, turn: &mut Turn) {
        let Some((heap, share)) = self.reserved else { return };
        let Some((_, bytes)) = heaps.by_device.values_mut().find(|(id, _)| *id == heap) else {
            return;
        };
        *bytes = bytes.saturating_sub(share);
        if *bytes == 0 {
            turn.event(time, Fact::Cleared { heap });
        } else {
            self.live.into_iter().for_each(|key| turn.event(time, Fact::Released { heap, key }));
        }
        turn.event(time, Fact::Reserved { heap, bytes: *bytes });
    }
}
