//! The vocabulary that every other part speaks: what happened ([`Event`]) and what the ids in it
//! stand for ([`Definition`], gathered in a [`Catalog`]).
//!
//! These types are the trace format. Saved traces must stay readable, so an enum only ever gains
//! variants at its end, and a struct never changes.

mod action;
mod call;
mod catalog;
mod definition;
mod fact;
mod gap;
mod ids;
mod kernel;
mod offsets;
mod registrar;

pub use action::{Action, Alloc, Event, Free};
pub use call::{Api, Call, Caller, GpuThread};
pub use catalog::Catalog;
pub use definition::{
    Certainty, Definition, DeviceInfo, Frame, HeapInfo, HeapKind, Language, Layout, ProcessInfo,
    Recording, Setting, Source,
};
pub use fact::{
    BadFree, Charge, DeviceSample, ExitStatus, Fact, Failure, LedgerRow, Mapping, Mark, MarkKind,
    Region,
};
pub use gap::Gap;
pub use ids::{FrameId, HeapId, KernelId, KernelSetId, ProcessId, StackId};
pub use kernel::{KernelInfo, Launches, Occupancy, OccupancyBound};
pub use offsets::IdOffsets;
pub use registrar::Registrar;

/// Nanoseconds: a duration, or a time since the start of the trace.
pub type Nanos = u64;

/// Takes a history in order. An id is defined before its first event, except a stack's, which may
/// follow once its symbols are known.
pub trait Sink {
    fn define(&mut self, definition: Definition);
    fn event(&mut self, event: Event);
}

impl<S: Sink> Sink for &mut S {
    fn define(&mut self, definition: Definition) {
        S::define(self, definition);
    }

    #[inline]
    fn event(&mut self, event: Event) {
        S::event(self, event);
    }
}
