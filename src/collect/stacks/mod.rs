//! Turns the agent's raw stacks into the trace's named frames.

use super::history::History;
use crate::event::StackId;
use crate::wire::stacks::StackNote;

/// Resolves symbols for all processes.
#[derive(Default)]
pub struct Symbols {}

impl Symbols {
    /// Defines the stacks that have been resolved since. With `all`, it waits for the rest.
    pub fn collect(&mut self, _history: &mut History, _all: bool) {}
}

/// One process's stacks.
pub struct Stacks {}

impl Stacks {
    pub fn new(_symbols: &mut Symbols, _pid: u32) -> Self {
        Self {}
    }

    pub fn note(&mut self, note: StackNote, _history: &mut History) {
        match note {}
    }

    #[inline]
    pub fn translate(&mut self, _agent_id: u32, _history: &mut History) -> StackId {
        StackId::NONE
    }
}
