//! An event, and the frequent actions that have columns of their own in a trace.

use serde::{Deserialize, Serialize};

use super::{Call, Fact, HeapId, Nanos};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// When an allocation returned, or a free began. Never less than that of the event before.
    pub time: Nanos,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Alloc(Alloc),
    Free(Free),
    /// A block whose free was `pending` can be handed out again.
    Reusable {
        heap: HeapId,
        key: u64,
    },
    Fact(Box<Fact>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alloc {
    pub heap: HeapId,
    /// Names the block within its heap: its address, unless `handle` is set.
    pub key: u64,
    /// The block has no address of its own, as with an array or a VMM allocation.
    pub handle: bool,
    pub requested: u64,
    /// The bytes that the block occupies, by its allocator's rounding.
    pub used: u64,
    pub stream: u64,
    pub call: Call,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Free {
    pub heap: HeapId,
    pub key: u64,
    /// The memory stays taken until [`Action::Reusable`].
    pub pending: bool,
    /// A free that blocks for long has no duration here: [`Fact::Returned`] brings it.
    pub call: Call,
}

impl From<Fact> for Action {
    fn from(fact: Fact) -> Self {
        Self::Fact(Box::new(fact))
    }
}

impl Action {
    pub fn fact(&self) -> Option<&Fact> {
        match self {
            Self::Fact(fact) => Some(fact),
            _ => None,
        }
    }

    /// The heap that this changes or speaks of.
    pub fn heap(&self) -> Option<HeapId> {
        match self {
            Self::Alloc(Alloc { heap, .. })
            | Self::Free(Free { heap, .. })
            | Self::Reusable { heap, .. } => Some(*heap),
            Self::Fact(fact) => fact.heap(),
        }
    }

    /// The program's call behind this, if there was one.
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Alloc(Alloc { call, .. }) | Self::Free(Free { call, .. }) => Some(call),
            Self::Reusable { .. } => None,
            Self::Fact(fact) => fact.call(),
        }
    }
}
