//! The recorder's end of the ring.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::{CAPACITY, Header, NOTE_BYTES, SIZE, header, slots};
use crate::event::Nanos;
use crate::wire::{Note, Op, Record, SharedMemory, now};

/// Small enough for the processor's cache, and to give every process its turn.
const BATCH_SLOTS: u64 = 4096;

/// In the first lap, so many bytes ahead of the writers have their pages.
const POPULATED_AHEAD: usize = 1 << 20;

#[derive(Debug)]
pub struct Reader {
    memory: SharedMemory,
    file: File,
    /// Kept here, since the program can overwrite the copy in the header.
    tail: u64,
    lost: u64,
    populated: usize,
}

#[derive(Debug, Default)]
pub struct Batch {
    /// An [`Op::NoteStart`] stands for the next of `notes`.
    pub records: Vec<Record>,
    pub notes: VecDeque<(Nanos, Note)>,
    /// Calls that were dropped, at some place in this batch or soon after it.
    pub lost: u64,
    /// More is waiting.
    pub behind: bool,
}

impl Reader {
    pub fn accept(sent: OwnedFd) -> io::Result<Self> {
        let (memory, file) = SharedMemory::accept(sent, SIZE)?;
        Ok(Self { memory, file, tail: 0, lost: 0, populated: 0 })
    }

    pub fn header(&self) -> &Header {
        header(&self.memory)
    }

    pub fn is_abandoned(&self) -> bool {
        SharedMemory::is_abandoned(&self.file)
    }

    /// Replaces the batch with the next records. Once the process has `ended`, slots that a killed
    /// thread left unfinished are passed over: their calls never returned.
    pub fn read(&mut self, batch: &mut Batch, ended: bool) {
        let (header, slots) = (header(&self.memory), slots(&self.memory));
        header.heartbeat.store(now(), Relaxed);
        batch.records.clear();
        batch.notes.clear();
        let (start, mut garbled) = (self.tail, 0);
        let claimed = |position: u64| {
            (1..=CAPACITY as u64).contains(&slots.head.load(Relaxed).wrapping_sub(position))
        };
        while self.tail - start < BATCH_SLOTS {
            match slots.read(self.tail) {
                Some(record) if record.op == Op::NoteStart as u8 => {
                    let parts =
                        (0..record.result.into()).map_while(|part| slots.read(self.tail + part));
                    let mut bytes = Vec::with_capacity(usize::from(record.result) * NOTE_BYTES);
                    parts.for_each(|part| {
                        bytes.extend(&bytemuck::bytes_of(&part)[size_of::<u64>()..])
                    });
                    match postcard::from_bytes(&bytes) {
                        Ok(note) => {
                            batch.notes.push_back(note);
                            batch.records.push(record);
                        }
                        Err(_) => garbled += 1,
                    }
                }
                Some(record) if record.op == Op::NoteRest as u8 => {}
                Some(record) => batch.records.push(record),
                None if ended && claimed(self.tail) => {}
                None => break,
            }
            self.tail += 1;
        }
        let lost = header.lost.load(Relaxed).max(self.lost);
        batch.lost = (lost - std::mem::replace(&mut self.lost, lost)).saturating_add(garbled);
        batch.behind = self.tail - start == BATCH_SLOTS;
        if self.tail != start {
            slots.free_up_to(self.tail);
            self.populate();
        }
    }

    /// A process that makes few calls is spared the memory.
    fn populate(&mut self) {
        let read = self.tail.min(CAPACITY as u64) as usize * size_of::<Record>();
        let wanted = (read + read.min(POPULATED_AHEAD)).next_multiple_of(POPULATED_AHEAD / 8);
        if wanted > self.populated {
            self.memory.populate(std::mem::replace(&mut self.populated, wanted)..wanted);
        }
    }
}
