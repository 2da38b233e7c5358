//! What all allocations and frees have in common.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::pools;
use crate::agent::clock::now;
use crate::agent::driver::sys::{CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS, CUresult};
use crate::agent::hook::After;
use crate::agent::ledger::{self, Change};
use crate::agent::session::{Session, record};
use crate::agent::{contexts, frameworks, stacks};
use crate::event::{Api, Nanos};
use crate::wire::{Op, Record};

/// A stream-ordered free that takes longer has waited for more than other threads' turns.
const SLOW: Nanos = 200_000;

/// An allocation between its start and its record.
pub struct Allocation {
    api: Api,
    stack: u32,
    start: Nanos,
}

impl Allocation {
    #[inline]
    pub fn start(session: &Session, api: Api) -> Self {
        Self { api, stack: stacks::capture(session), start: now() }
    }

    pub fn stack(&self) -> u32 {
        self.stack
    }

    /// The record as far as it is alike for all.
    #[inline]
    pub fn returned(&self, result: CUresult, size: usize) -> Record {
        let record = record(Op::Alloc);
        Record {
            code: self.api as u8,
            result: result as u16,
            duration: record.time.saturating_sub(self.start),
            size: size as u64,
            stack: self.stack,
            ..record
        }
    }
}

/// Observes an allocation that takes its memory from the driver at once. `describe` fills in the
/// record, and may follow the call's out-pointers if it succeeded.
pub fn alloc(
    session: &'static Session,
    api: Api,
    size: usize,
    describe: impl FnOnce(&mut Record, bool),
) -> impl After {
    frameworks::discover(session);
    let (change, allocation) = (Change::begin(session), Allocation::start(session, api));
    move |result| {
        let mut record = allocation.returned(result, size);
        let context = contexts::current(session);
        record.owner = context.map_or(0, |context| context.id.into());
        describe(&mut record, result == CUDA_SUCCESS);
        // The driver takes a pool's spare memory when it runs short.
        pools::sample_all(session);
        if result == CUDA_ERROR_OUT_OF_MEMORY {
            drop(change);
            explain_refusal(session);
        }
        // The driver gives NULL for zero bytes, which is no block.
        if result != CUDA_SUCCESS || record.address != 0 {
            session.publish(record);
        }
    }
}

/// Records who holds the card at a refusal, but not for each of a program that probes for a size.
pub fn explain_refusal(session: &Session) {
    const INTERVAL: Nanos = 100_000_000;
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if NEXT.load(Relaxed) <= now() {
        ledger::sample_all(session);
        NEXT.store(now() + INTERVAL, Relaxed);
    }
}

/// Observes a free that gives memory back at once. `size` is an unmap's.
pub fn free(session: &'static Session, api: Api, address: u64, size: usize) -> impl After {
    let change = Change::begin(session);
    let owner = contexts::current(session).map_or(0, |context| context.id.into());
    let freed = announce_free(
        session,
        Record { code: api as u8, address, size: size as u64, owner, ..record(Op::Freeing) },
    );
    move |result| {
        freed(result);
        pools::sample_all(session);
        drop(change);
    }
}

/// Publishes a free before the real call, since another thread may be given the address before this
/// one returns.
#[inline(always)]
pub fn announce_free(session: &'static Session, freeing: Record) -> impl After {
    stacks::notice_shutdown(session);
    let announced = freeing.address != 0 && session.publish(freeing);
    #[inline(always)]
    move |result| {
        if announced {
            let freed = record(Op::Freed);
            let duration = freed.time.saturating_sub(freeing.time);
            // Nobody asks where a quick stream-ordered free came from, and its stack costs more than it.
            let routine =
                freeing.code == Api::FreeAsync as u8 && result == CUDA_SUCCESS && duration < SLOW;
            let stack = if routine { 0 } else { stacks::capture(session) };
            session.publish(Record { result: result as u16, duration, stack, ..freed });
        }
    }
}
