//! An event of a heap, spelled out for formats that have no model to look things up in.

use crate::event::{Action, Call, Caller, Fact, KernelSetId, Nanos, StackId};
use crate::model::{Block, Heap, Model, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Alloc,
    Free,
    /// A free whose memory stays taken until `Reusable`.
    FreePending,
    Reusable,
    Present,
    PresentPending,
    Released,
    Failed,
    BadFree,
    /// The end of a free that was recorded before its duration was known.
    Returned,
    RegionAdded,
    RegionRemoved,
    /// The heap's totals changed with no one block or region to show for it.
    Resized,
}

impl Verb {
    /// Indexed by `verb as usize`.
    pub const NAMES: [&str; 13] = [
        "alloc",
        "free",
        "free_pending",
        "reusable",
        "present",
        "present_pending",
        "released",
        "failed",
        "bad_free",
        "returned",
        "region_added",
        "region_removed",
        "resized",
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub verb: Verb,
    pub address: Option<u64>,
    pub requested: Option<u64>,
    /// A block's used bytes, or a region's size.
    pub size: Option<u64>,
    pub stream: Option<u64>,
    pub call: Option<Call>,
    /// The allocation's, for a free too.
    pub stack: StackId,
    pub lifetime: Option<Nanos>,
}

impl Record {
    #[inline]
    pub fn of(step: &Step, heap: &Heap) -> Option<Self> {
        let action = &step.event.action;
        let bare = |verb| Self {
            verb,
            address: None,
            requested: None,
            size: None,
            stream: None,
            call: action.call().copied(),
            stack: action.call().map_or(StackId::NONE, |call| call.stack),
            lifetime: None,
        };
        let of_block = |verb, key, block: Option<&Block>| match block {
            Some(block) => Self {
                address: block.address(),
                requested: heap.info.requested.of(block.requested),
                size: heap.info.used.of(block.used),
                stream: Some(block.stream),
                stack: block.stack,
                lifetime: (step.removed.is_some() && !block.inherited)
                    .then(|| step.event.time.saturating_sub(block.born)),
                ..bare(verb)
            },
            None => Self { address: Some(key), stack: StackId::NONE, ..bare(verb) },
        };
        let added = |verb, key| of_block(verb, key, heap.block(key));
        let removed = |verb, key| of_block(verb, key, step.removed.as_ref());
        Some(match action {
            Action::Alloc(block) => added(Verb::Alloc, block.key),
            Action::Free(free) if free.pending => removed(Verb::FreePending, free.key),
            Action::Free(free) => removed(Verb::Free, free.key),
            Action::Reusable { key, .. } => removed(Verb::Reusable, *key),
            Action::Fact(fact) => match **fact {
                Fact::Present { block, pending: true } => added(Verb::PresentPending, block.key),
                Fact::Present { block, .. } => added(Verb::Present, block.key),
                Fact::Released { key, .. } => removed(Verb::Released, key),
                Fact::Failed(failure) => Self {
                    requested: Some(failure.requested),
                    stream: Some(failure.stream),
                    ..bare(Verb::Failed)
                },
                Fact::BadFree(free) => Self { address: Some(free.address), ..bare(Verb::BadFree) },
                Fact::Returned { requested, .. } => {
                    Self { requested: Some(requested), ..bare(Verb::Returned) }
                }
                Fact::RegionAdded { region, .. } => Self {
                    address: Some(region.start),
                    size: Some(region.size),
                    stream: Some(region.stream),
                    ..bare(Verb::RegionAdded)
                },
                Fact::RegionRemoved { start, size, .. } => {
                    Self { address: Some(start), size: Some(size), ..bare(Verb::RegionRemoved) }
                }
                Fact::Reserved { .. } | Fact::Cleared { .. } | Fact::Ended { .. } => {
                    bare(Verb::Resized)
                }
                _ => return None,
            },
        })
    }

    pub fn thread(&self) -> Option<u32> {
        if let Caller::Host(thread) = self.call?.caller { Some(thread) } else { None }
    }

    pub fn kernels(&self) -> Option<KernelSetId> {
        if let Caller::Gpu(thread) = self.call?.caller { Some(thread.kernels) } else { None }
    }
}

/// The heaps that a step is about: its own, or all of a process that ends.
pub fn heaps<'a>(step: &Step, model: &'a Model) -> impl Iterator<Item = &'a Heap> {
    let action = &step.event.action;
    let ended =
        if let Some(&Fact::Ended { process }) = action.fact() { Some(process) } else { None };
    let own = action.heap().and_then(|id| model.heap(id));
    own.into_iter().chain(ended.into_iter().flat_map(|process| model.heaps_of(process)))
}
