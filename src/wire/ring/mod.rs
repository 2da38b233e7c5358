//! A process's records on their way to the recorder: many threads write, and one reads.
//!
//! The order of slots is the order of events. A writer claims slots by moving `head`, fills them
//! and stamps each with its position; the reader follows the stamps, and frees slots by moving `tail`.

mod header;
mod reader;
mod slots;
#[cfg(test)]
mod tests;
mod writer;

pub use header::{Gauge, Header};
pub use reader::{Batch, Reader};
pub use writer::{PATIENCE, Writer};

use super::{Record, SharedMemory};
use slots::Slots;

const CAPACITY: usize = 1 << 18;
const HEADER_SIZE: usize = 4096;
pub const SIZE: usize = HEADER_SIZE + CAPACITY * size_of::<Record>();

/// The bytes of a note in one slot: all but the first word.
const NOTE_BYTES: usize = size_of::<Record>() - size_of::<u64>();
/// `Record::result` of a note's first slot holds its number of slots.
const MAX_NOTE_SLOTS: usize = 1 << 15;

#[inline]
fn header(memory: &SharedMemory) -> &Header {
    const { assert!(size_of::<Header>() <= HEADER_SIZE) };
    assert!(size_of_val(memory.words()) == SIZE);
    // SAFETY: the memory is page-aligned and large enough, and a header is nothing but atomics.
    unsafe { &*memory.as_ptr().cast() }
}

#[inline]
fn slots(memory: &SharedMemory) -> Slots<'_, std::sync::atomic::AtomicU64> {
    let header = header(memory);
    let slots = &memory.words()[HEADER_SIZE / size_of::<u64>()..].as_chunks().0[..CAPACITY];
    let [head, seen_tail] = &header.head_and_seen_tail.0;
    Slots { head, seen_tail, tail: &header.tail.0, slots }
}
