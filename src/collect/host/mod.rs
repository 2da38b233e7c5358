//! Turns a process's driver calls into events.

mod frees;
mod heaps;
mod vmm;

use foldhash::{HashMap, HashSet};

use super::history::Turn;
use crate::event::{Action, Alloc, Api, Fact, Failure, Free, HeapId, HeapKind, Nanos};
use crate::wire::{Op, Record};
use frees::Unfinished;
pub use heaps::Heaps;
use vmm::Vmm;

#[derive(Default)]
pub struct Host {
    pub heaps: Heaps,
    /// By address. A free goes to the heap that has its address, whichever call made it.
    blocks: HashMap<u64, Live>,
    imported: HashSet<u64>,
    unfinished: Vec<Unfinished>,
    vmm: Vmm,
    /// Frees that the driver accepted, of blocks that were never seen.
    pub unseen_frees: u64,
}

#[derive(Clone, Copy)]
struct Live {
    heap: HeapId,
    /// The context that takes it along when it ends; zero for pool and graph memory.
    context: u32,
    requested: u64,
    used: u64,
    handle: bool,
}

impl Host {
    /// `ahead` is the rest of the batch.
    #[inline]
    pub fn record(&mut self, op: Op, record: &Record, ahead: &[Record], turn: &mut Turn) {
        if !self.unfinished.is_empty() && matches!(op, Op::Alloc | Op::Mapped) {
            self.settle_before(record, turn);
        }
        match op {
            Op::Alloc => self.alloc(record, turn),
            Op::Freeing => self.begin_free(record, ahead, turn),
            Op::Freed => self.end_free(record, turn),
            Op::GraphFree => self.graph_free(record, turn),
            Op::Imported => drop(self.imported.insert(record.address)),
            Op::Mapped => self.vmm.map(record, turn),
            Op::Retained => self.vmm.retain(record.owner),
            Op::PoolSize | Op::GraphSize => {
                let heap = match op {
                    Op::PoolSize => self.heaps.pool(record.owner, record.time, turn),
                    _ => self.heaps.single(HeapKind::Graph, record.owner as u32, turn),
                };
                turn.event(record.time, Fact::Reserved { heap, bytes: record.size });
            }
            Op::Framework | Op::NoteStart | Op::NoteRest => {}
        }
    }

    #[inline]
    fn alloc(&mut self, record: &Record, turn: &mut Turn) {
        let Some(api) = Api::from_code(record.code) else { return };
        let (requested, owner) = (record.size, record.owner as u32);
        let mut on = |kind, device| self.heaps.single(kind, device, turn);
        let (heap, used, context, stream) = match api {
            Api::MallocAsync => {
                let heap = self.heaps.pool(record.owner, record.time, turn);
                (heap, heaps::pool_footprint(requested), 0, record.detail)
            }
            Api::GraphLaunch => {
                (on(HeapKind::Graph, owner), heaps::pool_footprint(requested), 0, record.detail)
            }
            Api::MemCreate if record.detail == 1 => (on(HeapKind::Pinned, owner), requested, 0, 0),
            Api::MemCreate => (on(HeapKind::Vmm, owner), requested, 0, 0),
            _ => {
                let (kind, used) = match api {
                    Api::MallocManaged => (HeapKind::Managed, requested),
                    Api::HostAlloc | Api::HostRegister => (HeapKind::Pinned, requested),
                    _ => (HeapKind::Driver, heaps::driver_footprint(requested.max(record.detail))),
                };
                (self.heaps.single(kind, turn.device_of(owner), turn), used, owner, 0)
            }
        };
        let call = turn.call(api, record, (api != Api::GraphLaunch).then_some(record.duration));
        if record.result != 0 {
            let failure = Failure {
                heap,
                requested,
                stream,
                error: record.result.into(),
                device_free: None,
                call,
            };
            return turn.event(record.time, Fact::Failed(failure));
        }

        let (mut key, handle) = (record.address, matches!(api, Api::MemCreate | Api::MallocArray));
        if api == Api::MemCreate {
            key = self.vmm.create(record.address, heap, used);
        } else if let Some(old) =
            self.blocks.insert(key, Live { heap, context, requested, used, handle })
        {
            // Only a graph that frees on launch does this, unless the block's free was lost.
            let (heap, freed) = (old.heap, api == Api::GraphLaunch);
            let action = if freed {
                Action::Free(Free { heap, key, pending: false, call })
            } else {
                Fact::Released { heap, key }.into()
            };
            turn.event(record.time, action);
        }
        turn.event(
            record.time,
            Action::Alloc(Alloc { heap, key, handle, requested, used, stream, call }),
        );
    }

    fn graph_free(&mut self, record: &Record, turn: &mut Turn) {
        if let Some(Live { heap, .. }) = self.blocks.remove(&record.address) {
            let call = turn.call(Api::GraphLaunch, record, None);
            turn.event(
                record.time,
                Action::Free(Free { heap, key: record.address, pending: false, call }),
            );
        }
    }

    /// Releases a context's blocks. Pool, graph and VMM memory outlive it.
    pub fn teardown(&mut self, context: u32, time: Nanos, turn: &mut Turn) {
        let mut gone: Vec<_> = self.blocks.extract_if(|_, live| live.context == context).collect();
        gone.sort_unstable_by_key(|(key, _)| *key);
        for (key, Live { heap, .. }) in gone {
            turn.event(time, Fact::Released { heap, key });
        }
    }
}
