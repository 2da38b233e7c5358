//! One context's in-kernel heap: its calls become events of the heap of its device.

use std::collections::BTreeMap;

use super::addresses::Addresses;
use super::attribution::Attribution;
use super::calls::Meaning;
use super::clock::Clock;
use super::reader::{Batch, Reader};
use crate::collect::history::Turn;
use crate::collect::process::Activity;
use crate::event::{Api, Certainty, Event, Fact, HeapId, HeapInfo, HeapKind, Layout, Nanos};
use crate::wire::device::GpuCall;
use crate::wire::now;

/// By device, each with the sum of its contexts' limits.
pub type Heaps = BTreeMap<u32, (HeapId, u64)>;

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
    live: Addresses,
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
            let (heap, bytes) = heaps.entry(device).or_insert_with(|| {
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
        let Batch { calls, lost, behind } = reader.read(self.serial, stopped);
        self.unseen_calls |= lost > 0;
        lose(lost, turn);
        let Some(latest) = calls.iter().map(GpuCall::time).max() else { return Activity::Idle };
        if latest != 0 {
            self.clock.saw(latest, now());
        }
        let (heap, clock) =
            (self.reserve(heaps, self.clock.host(calls[0].time()), turn), self.clock);
        let meanings: Vec<_> = calls.iter().map(|call| self.meaning(call, turn)).collect();
        let events = calls.into_iter().zip(meanings).filter_map(move |(call, meaning)| {
            Some(Event { time: clock.host(call.time()), action: meaning?.action(&call, heap) })
        });
        turn.history.sink.events(clock.host(latest).min(turn.now), events);
        if behind { Activity::Behind } else { Activity::Busy }
    }

    #[inline]
    fn meaning(&mut self, gpu: &GpuCall, turn: &mut Turn) -> Option<Meaning> {
        let Some(api) = gpu.api() else {
            lose(1, turn);
            return None;
        };
        let has_block = match (api, gpu.address()) {
            (Api::KernelFree, address) => self.live.remove(address),
            (_, 0) => false,
            (_, address) => {
                self.live.insert(address);
                true
            }
        };
        let (kernels, stack) =
            self.attribution.find(gpu.origin(), gpu.return_address(), turn.history);
        let is_unseen = api == Api::KernelFree && !has_block && self.unseen_calls;
        (!is_unseen).then_some(Meaning { api, kernels, stack, has_block })
    }

    pub fn release(self, heaps: &mut Heaps, time: Nanos, turn: &mut Turn) {
        let Some((heap, share)) = self.reserved else { return };
        let Some((_, bytes)) = heaps.values_mut().find(|(id, _)| *id == heap) else {
            return;
        };
        *bytes = bytes.saturating_sub(share);
        if *bytes == 0 {
            turn.event(time, Fact::Cleared { heap });
        } else {
            self.live.iter().for_each(|key| turn.event(time, Fact::Released { heap, key }));
        }
        turn.event(time, Fact::Reserved { heap, bytes: *bytes });
    }
}
