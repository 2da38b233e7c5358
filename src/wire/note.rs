//! The infrequent messages, of any length.

use serde::{Deserialize, Serialize};

use super::device::DeviceNote;
use super::frameworks::FrameworkNote;
use super::stacks::StackNote;
use crate::event::LedgerRow;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    Warning(String),
    Card(Card),
    /// `id` is never used again in the process, unlike the driver's handle.
    Context {
        id: u32,
        device: u32,
    },
    ContextEnded {
        id: u32,
    },
    /// A stream-ordered pool, or a change to its threshold. Without a device it is host memory.
    Pool {
        handle: u64,
        device: Option<u32>,
        default: bool,
        release_threshold: u64,
    },
    PoolEnded {
        handle: u64,
    },
    /// Memory that the driver took for a context, outside any heap. `kernel` is the agent's id.
    Charge {
        context: u32,
        row: LedgerRow,
        bytes: i64,
        stack: u32,
        kernel: Option<u32>,
    },
    /// Asks for the driver's figures for a device, to be put in the ring's header. With `settled`,
    /// everything that they include has been reported, so they also go into the trace.
    Gauge {
        device: u32,
        ticket: u64,
        settled: bool,
    },
    /// The frees from here on are the process's shutting down.
    Teardown,
    Stack(StackNote),
    Framework(FrameworkNote),
    Device(DeviceNote),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub ordinal: u32,
    pub uuid: Option<[u8; 16]>,
    pub name: Option<String>,
    pub total: Option<u64>,
}
