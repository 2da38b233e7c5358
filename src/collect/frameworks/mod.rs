//! Turns a process's framework records into nested heaps and marks.

use super::history::Turn;
use crate::event::Nanos;
use crate::wire::Record;
use crate::wire::frameworks::FrameworkNote;

#[derive(Default)]
pub struct Frameworks {}

impl Frameworks {
    #[inline]
    pub fn record(&mut self, _record: &Record, _turn: &mut Turn) {}

    pub fn note(&mut self, _time: Nanos, note: FrameworkNote, _turn: &mut Turn) {
        match note {}
    }

    /// Ends each turn. With `ended`, the process is gone and nothing may be held back.
    pub fn flush(&mut self, _turn: &mut Turn, _ended: bool) {}
}
