//! The recorder's end of a context's ring.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::wire::SharedMemory;
use crate::wire::device::{GpuCall, Ring};

const BATCH: usize = 1 << 14;
pub const BATCHES_IN_RING: usize = Ring::SLOTS as usize / BATCH;
const TOP_BIT: u64 = 1 << 63;

pub struct Reader {
    ring: Ring,
    room: u64,
    /// The index of the next slot.
    tail: u64,
    lost: u64,
    /// Where the search for a stopped GPU's last calls ends.
    last_lap_end: Option<u64>,
}

#[derive(Default)]
pub struct Batch {
    pub calls: Vec<GpuCall>,
    /// Calls that the GPU dropped since the last batch, or never finished writing.
    pub lost: u64,
    pub behind: bool,
}

impl Reader {
    pub fn accept(sent: OwnedFd, room: u64) -> io::Result<Self> {
        let (ring, room) = (Ring(SharedMemory::accept(sent, Ring::SIZE)?.0), room.min(Ring::SLOTS));
        ring.limit().store(room, Release);
        Ok(Self { ring, room, tail: 0, lost: 0, last_lap_end: None })
    }

    /// Takes the next calls, unless they may depend on a note after the one with this `serial`. With
    /// `stopped` the GPU writes no more, so slots that a fault left unfinished are passed over.
    pub fn read(&mut self, serial: u64, stopped: bool) -> Batch {
        let end = if stopped {
            *self.last_lap_end.get_or_insert(self.tail + Ring::SLOTS)
        } else {
            u64::MAX
        };
        let (mut index, mut tail, mut holes) = (self.tail, self.tail, 0);
        let mut batch = Batch::default();
        // Only a running thread can leave a hole, so none is longer than the slots kept for those.
        while batch.calls.len() < BATCH && index < end && index - tail <= Ring::SLOTS - self.room {
            let lap = Ring::lap_bit(index);
            let mut words = self.ring.slot(index).map(|word| word.load(Acquire) ^ lap);
            let written = words.iter().take_while(|&word| word & TOP_BIT == 0).count();
            index += 1;
            if written < Ring::SLOT_WORDS {
                if !stopped {
                    break;
                } else if written < GpuCall::EARLY_WORDS {
                    continue;
                }
                words[GpuCall::EARLY_WORDS..].fill(0);
            }
            // Room for all at once, but only if there are any.
            batch.calls.reserve(BATCH - batch.calls.len());
            batch.calls.push(GpuCall(words));
            (holes, tail) = (holes + index - 1 - tail, index);
        }
        // Read after the calls, so that it is at least as new as they are.
        if self.ring.serial().load(SeqCst) > serial && !stopped {
            batch.calls.clear();
            tail = self.tail;
        }
        if let Some(void_from) = self.ring.overlapping().load(SeqCst).checked_sub(1) {
            let sound = void_from.saturating_sub(self.tail) as usize;
            batch.calls.iter_mut().skip(sound).for_each(GpuCall::forget_kernel);
        }
        batch.behind = batch.calls.len() == BATCH;
        let lost = self.ring.lost().load(Relaxed).max(self.lost);
        batch.lost = holes.saturating_add(lost - std::mem::replace(&mut self.lost, lost));
        if std::mem::replace(&mut self.tail, tail) != tail && !stopped {
            self.ring.limit().store(tail + self.room, Release);
        }
        batch
    }
}
