//! Turns a process's launches and in-kernel heap calls into events.

mod addresses;
mod attribution;
mod calls;
mod clock;
mod context;
mod launches;
mod reader;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use super::history::Turn;
use super::process::Activity;
use crate::event::{Gap, KernelId, KernelInfo, Nanos};
use crate::wire::device::{DeviceMemory, DeviceNote};
use context::{ContextHeap, Heaps};
use launches::LaunchCounts;
use reader::Reader;

#[derive(Default)]
pub struct Device {
    launches: LaunchCounts,
    /// Those that use the in-kernel heap, by the agent's id.
    contexts: BTreeMap<u32, ContextHeap>,
    heaps: Heaps,
    /// Shared memory that could not be mapped, and has yet to count as a loss.
    unmapped: u64,
}

impl Device {
    /// Memory arrives over the socket, and so may come after notes that were sent later.
    pub fn accept(&mut self, memory: DeviceMemory, sent: OwnedFd) {
        let accepted = match memory {
            DeviceMemory::Counters { table } => self.launches.accept(table, sent),
            DeviceMemory::Ring { context, room } => {
                Reader::accept(sent, room).map(|reader| self.context(context).reader = Some(reader))
            }
        };
        self.unmapped += u64::from(accepted.is_err());
    }

    fn context(&mut self, id: u32) -> &mut ContextHeap {
        self.contexts.entry(id).or_insert_with(|| ContextHeap::new(id))
    }

    pub fn note(&mut self, time: Nanos, note: DeviceNote, turn: &mut Turn) {
        match note {
            DeviceNote::Kernel { id, context, info, place } => {
                let name = attribution::demangle(&info.name);
                if let Some(reason) = &info.uncovered {
                    turn.history.warn(Gap::kernel_calls(&name, reason));
                    self.context(context).unseen_calls = true;
                }
                let (process, device) = (turn.process, turn.device_of(context));
                let kernel =
                    turn.history.kernel(KernelInfo { process, device, name: name.clone(), ..info });
                self.launches.add(id, kernel);
                if let Some(place) = place {
                    self.context(context).attribution.add_kernel(place, kernel, name);
                }
            }
            DeviceNote::Shapes { id, launches } => self.launches.reshape(id, launches, time, turn),
            DeviceNote::Function { context, image, address, function } => {
                self.context(context).attribution.add_function(image, address, function);
            }
            DeviceNote::Ready { context, serial, heap_limit } => {
                let context = self.context(context);
                (context.serial, context.limit) = (serial, heap_limit);
            }
            DeviceNote::HeapTaken { context, limit } => {
                let context =
                    self.contexts.entry(context).or_insert_with(|| ContextHeap::new(context));
                context.limit = limit;
                context.reserve(&mut self.heaps, time, turn);
            }
        }
    }

    pub fn kernel(&self, agent_id: u32) -> Option<KernelId> {
        self.launches.kernel(agent_id)
    }

    /// Ends each turn. With `ended`, the process is gone.
    pub fn drain(&mut self, turn: &mut Turn, ended: bool) -> Activity {
        context::lose(std::mem::take(&mut self.unmapped), turn);
        let mut most = Activity::Idle;
        for context in self.contexts.values_mut() {
            most = most.max(context.drain(&mut self.heaps, turn, ended));
        }
        if most != Activity::Behind {
            self.launches.flush(turn, ended.then_some(turn.now));
        }
        most
    }

    /// Reads the calls made so far, though kernels may go on to make more.
    pub fn catch_up(&mut self, turn: &mut Turn) {
        for context in self.contexts.values_mut() {
            (0..reader::BATCHES_IN_RING)
                .all(|_| context.drain(&mut self.heaps, turn, false) == Activity::Behind);
        }
    }

    /// Reports what the context's kernels did up to its end.
    pub fn before_teardown(&mut self, context: u32, time: Nanos, turn: &mut Turn) {
        if let Some(context) = self.contexts.get_mut(&context) {
            while context.drain(&mut self.heaps, turn, true) == Activity::Behind {}
        }
        self.launches.flush(turn, Some(time));
    }

    /// Releases what the context held.
    pub fn teardown(&mut self, context: u32, time: Nanos, turn: &mut Turn) {
        if let Some(context) = self.contexts.remove(&context) {
            context.release(&mut self.heaps, time, turn);
        }
    }
}
