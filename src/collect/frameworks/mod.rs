//! Turns a process's framework records into nested heaps and marks.

mod custom;
mod ranges;
mod torch;

use custom::Custom;
use ranges::Ranges;
use torch::Torch;

use super::history::Turn;
use crate::event::Nanos;
use crate::wire::Record;
use crate::wire::frameworks::{FrameworkNote, Kind};

#[derive(Default)]
pub struct Frameworks {
    torch: Torch,
    custom: Custom,
    ranges: Ranges,
}

impl Frameworks {
    #[inline]
    pub fn record(&mut self, record: &Record, turn: &mut Turn) {
        match Kind::from_code(record.code) {
            Some(Kind::Block) => self.custom.alloc(record, turn),
            Some(Kind::BlockResized) => self.custom.resize(record, turn),
            Some(Kind::BlockFreed) => drop(self.custom.free(record, turn)),
            Some(kind) => self.torch.record(kind, record, turn),
            None => {}
        }
    }

    pub fn note(&mut self, time: Nanos, note: FrameworkNote, turn: &mut Turn) {
        match note {
            FrameworkNote::TorchSettings(settings) => self.torch.configure(settings, turn),
            FrameworkNote::Slab { id, name, device, start, size } => {
                self.custom.add_slab(id, (device, name), start, size, time, turn);
            }
            FrameworkNote::SlabCleared { id, keep } => self.custom.clear(id, keep, time, turn),
            FrameworkNote::Annotation { thread, annotation } => {
                self.ranges.annotate(thread, annotation, time, turn);
            }
        }
    }

    /// Ends the ranges that a process has left open.
    pub fn close(&mut self, turn: &mut Turn) {
        self.ranges.close(turn);
    }
}
