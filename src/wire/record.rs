//! The fixed-size record of a frequent call.

use bytemuck::{Pod, Zeroable};

use crate::event::Nanos;

/// What a record tells. Each says which fields it uses beside `time` and `thread`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    /// An allocation returned: every field. `code` is its `Api`. `owner` is the context's id, or the
    /// pool's handle. `detail` is the stream, or else the size with padding. For VMM and graph
    /// memory `owner` is the device, and for VMM a `detail` of 1 means host memory.
    Alloc,
    /// A free is about to be called: `code`, `address`, `owner` as a context, and `size` for an unmap.
    Freeing,
    /// The thread's free returned: `result`, `duration` and `stack`.
    Freed,
    /// A graph's launch frees `address`: `stack`.
    GraphFree,
    /// `address` came from another process, whose trace counts it.
    Imported,
    /// VMM handle `owner` was mapped at `address`: `size`.
    Mapped,
    /// VMM handle `owner` gained a reference.
    Retained,
    /// Pool `owner` now holds `size` bytes.
    PoolSize,
    /// The graphs of device `owner` now hold `size` bytes.
    GraphSize,
    /// See [`frameworks`](super::frameworks).
    Framework,

    /// The first slot of a note, and those after it; the ring's own business.
    NoteStart,
    NoteRest,
}

impl Op {
    pub fn from_code(code: u8) -> Option<Self> {
        use Op::*;
        const ALL: [Op; 12] = [
            Alloc, Freeing, Freed, GraphFree, Imported, Mapped, Retained, PoolSize, GraphSize,
            Framework, NoteStart, NoteRest,
        ];
        ALL.get(usize::from(code)).copied()
    }
}

/// One slot of the ring, and one cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    /// Set by the ring, to mark the slot as written.
    pub stamp: u32,
    pub op: u8,
    pub code: u8,
    /// The driver's error code.
    pub result: u16,
    pub time: Nanos,
    pub duration: Nanos,
    pub address: u64,
    pub size: u64,
    pub owner: u64,
    pub detail: u64,
    pub thread: u32,
    /// The agent's id of the stack, or zero.
    pub stack: u32,
}

impl Record {
    pub fn new(op: Op, time: Nanos) -> Self {
        Self { op: op as u8, time, ..Self::default() }
    }
}
