//! Turns a process's launches and in-kernel heap calls into events.

use std::os::fd::OwnedFd;

use super::history::Turn;
use crate::event::{KernelId, Nanos};
use crate::wire::Record;
use crate::wire::device::{DeviceMemory, DeviceNote};

#[derive(Default)]
pub struct Device {}

impl Device {
    /// Memory arrives over the socket, and so may come after notes that were sent later.
    pub fn accept(&mut self, memory: DeviceMemory, _sent: OwnedFd) {
        match memory {}
    }

    pub fn record(&mut self, _record: &Record, _turn: &mut Turn) {}

    pub fn note(&mut self, _time: Nanos, note: DeviceNote, _turn: &mut Turn) {
        match note {}
    }

    pub fn kernel(&self, _agent_id: u32) -> Option<KernelId> {
        None
    }

    /// Ends each turn; true if more is waiting. With `ended`, the process is gone.
    pub fn drain(&mut self, _turn: &mut Turn, _ended: bool) -> bool {
        false
    }

    /// Reports what the context's kernels did up to its end.
    pub fn before_teardown(&mut self, _context: u32, _time: Nanos, _turn: &mut Turn) {}

    /// Releases what the context held.
    pub fn teardown(&mut self, _context: u32, _time: Nanos, _turn: &mut Turn) {}
}
