//! Joins the two records of a free: one from before the call, and one with its outcome.
//!
//! A free waits for its outcome, so that it is one event with a duration. But if the process
//! allocates meanwhile, the memory may be that of the free, which must then come first: it is settled
//! as a success, and its outcome follows as an event of its own.

use super::{Host, Live, vmm};
use crate::collect::history::Turn;
use crate::event::{Action, Alloc, Api, BadFree, Call, Fact, Free, HeapId, HeapKind};
use crate::wire::{Op, Record};

/// How far to look for the outcome of a free that other threads' records have come between.
const LOOK_AHEAD: usize = 64;

pub(super) struct Unfinished {
    freeing: Record,
    state: State,
}

enum State {
    Waiting,
    /// With the block that it was taken to free.
    Settled(Option<Live>),
    SettledVmm(Option<(HeapId, u64)>),
}

fn api(freeing: &Record) -> Api {
    Api::from_code(freeing.code).unwrap_or(Api::Free)
}

impl Host {
    #[inline]
    pub(super) fn begin_free(&mut self, freeing: &Record, ahead: &[Record], turn: &mut Turn) {
        // The outcome of this thread's last free was lost.
        if let Some(Unfinished { freeing, state: State::Waiting }) =
            self.take_unfinished(freeing.thread)
        {
            self.settle(&freeing, turn);
        }
        // A note may define the outcome's stack, and must then be read first.
        let mut ahead =
            ahead.iter().take(LOOK_AHEAD).take_while(|record| record.op != Op::NoteStart as u8);
        let own = ahead.find(|record| record.thread == freeing.thread);
        match own.filter(|record| record.op == Op::Freed as u8) {
            Some(freed) => self.complete(freeing, freed, turn),
            None => self.unfinished.push(Unfinished { freeing: *freeing, state: State::Waiting }),
        }
    }

    #[inline]
    pub(super) fn end_free(&mut self, freed: &Record, turn: &mut Turn) {
        let Some(Unfinished { freeing, state }) = self.take_unfinished(freed.thread) else {
            return;
        };
        let (error, call) =
            (freed.result.into(), turn.call(api(&freeing), freed, Some(freed.duration)));
        match state {
            State::Waiting => self.complete(&freeing, freed, turn),
            State::Settled(None) => self.freed_nothing(&freeing, error, call, turn),
            State::SettledVmm(None) => {}
            State::SettledVmm(Some((heap, requested))) => {
                turn.event(freed.time, Fact::Returned { heap, requested, error: 0, call });
            }
            State::Settled(Some(live @ Live { heap, requested, used, handle, .. })) => {
                turn.event(freed.time, Fact::Returned { heap, requested, error, call });
                let key = freeing.address;
                if error != 0 {
                    turn.event(
                        freed.time,
                        Fact::BadFree(BadFree { heap, address: key, error, call }),
                    );
                }
                if error != 0 && !self.blocks.contains_key(&key) {
                    self.blocks.insert(key, live);
                    let block = Alloc { heap, key, handle, requested, used, ..Alloc::default() };
                    turn.event(freed.time, Fact::Present { block, pending: false });
                }
            }
        }
    }

    #[inline]
    fn take_unfinished(&mut self, thread: u32) -> Option<Unfinished> {
        let place = self.unfinished.iter().position(|free| free.freeing.thread == thread)?;
        Some(self.unfinished.remove(place))
    }

    #[inline]
    fn complete(&mut self, freeing: &Record, freed: &Record, turn: &mut Turn) {
        let call = turn.call(api(freeing), freed, Some(freed.duration));
        if freed.result == 0 && vmm::is_vmm(freeing) {
            self.vmm.give_up(freeing, call, turn);
        } else if freed.result != 0 || self.free(freeing, call, turn).is_none() {
            self.freed_nothing(freeing, freed.result.into(), call, turn);
        }
    }

    #[inline]
    fn free(&mut self, freeing: &Record, call: Call, turn: &mut Turn) -> Option<Live> {
        let (key, live) = self.blocks.remove_entry(&freeing.address)?;
        turn.event(freeing.time, Action::Free(Free { heap: live.heap, key, pending: false, call }));
        Some(live)
    }

    fn freed_nothing(&mut self, freeing: &Record, error: u32, call: Call, turn: &mut Turn) {
        if error == 0 {
            self.unseen_frees += u64::from(!self.imported.remove(&freeing.address));
            return;
        }
        let heap = self.blocks.get(&freeing.address).map(|live| live.heap).unwrap_or_else(|| {
            let kind = match call.api {
                Api::FreeHost | Api::HostUnregister => HeapKind::Pinned,
                Api::MemRelease | Api::MemUnmap => HeapKind::Vmm,
                _ => HeapKind::Driver,
            };
            self.heaps.single(kind, turn.device_of(freeing.owner as u32), turn)
        });
        turn.event(
            freeing.time,
            Fact::BadFree(BadFree { heap, address: freeing.address, error, call }),
        );
    }

    pub(super) fn settle_before(&mut self, later: &Record, turn: &mut Turn) {
        for place in 0..self.unfinished.len() {
            let Unfinished { freeing, state: State::Waiting } = self.unfinished[place] else {
                continue;
            };
            if !vmm::is_vmm(&freeing) || vmm::proves(later, &freeing) {
                self.unfinished[place].state = self.settle(&freeing, turn);
            }
        }
    }

    fn settle(&mut self, freeing: &Record, turn: &mut Turn) -> State {
        let call = turn.call(api(freeing), freeing, None);
        if vmm::is_vmm(freeing) {
            State::SettledVmm(self.vmm.give_up(freeing, call, turn))
        } else {
            State::Settled(self.free(freeing, call, turn))
        }
    }
}
