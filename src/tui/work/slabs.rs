//! Blocks that are slabs of a pool whose inside is not visible, and so must not be shown as used.

use foldhash::{HashMap, HashSet};

use crate::event::{Action, Catalog, Fact, HeapId, StackId};
use crate::model::{Heap, Level, Model, Step, Timeline, buckets, site};

/// Remembers which stacks make slabs in which heaps.
#[derive(Default)]
pub struct Slabs {
    known: HashMap<(HeapId, StackId), bool>,
    /// Asked about before their symbols were in the trace.
    undefined: HashSet<(HeapId, StackId)>,
}

impl Slabs {
    pub fn made_by(&mut self, heap: HeapId, stack: StackId, catalog: &Catalog) -> bool {
        if stack == StackId::NONE || !site::may_hold_slabs(catalog, heap) {
            return false;
        }
        if let Some(&known) = self.known.get(&(heap, stack)) {
            return known;
        }
        if !catalog.stacks.contains_key(&stack) {
            self.undefined.insert((heap, stack));
            return false;
        }
        let opaque = site::is_slab(catalog, heap, stack);
        *self.known.entry((heap, stack)).or_insert(opaque)
    }

    /// The bytes of the heap's live slabs.
    pub fn by_bucket(&mut self, heap: &Heap, catalog: &Catalog) -> Vec<u64> {
        let mut bytes = vec![0; buckets::COUNT];
        for block in heap.blocks() {
            if !block.pending && self.made_by(heap.id, block.stack, catalog) {
                bytes[usize::from(block.bucket)] += block.used;
            }
        }
        bytes
    }
}

/// Follows each heap's bytes in slabs over time.
#[derive(Default)]
pub struct SlabWatch {
    slabs: Slabs,
    heaps: HashMap<HeapId, (u64, Timeline)>,
}

impl SlabWatch {
    pub fn observe(&mut self, step: &Step, model: &Model, catalog: &Catalog) {
        let action = &step.event.action;
        let Some(heap) = action.heap().and_then(|id| model.heap(id)) else { return };
        let (stack, change) = match (action, action.fact(), step.removed) {
            (Action::Alloc(block), ..) | (_, Some(Fact::Present { block, pending: false }), _) => {
                (block.call.stack, block.used as i64)
            }
            (.., Some(block)) if !block.pending => (block.stack, -(block.used as i64)),
            _ => return,
        };
        if self.slabs.made_by(heap.id, stack, catalog) {
            let (used, timeline) = self.heaps.entry(heap.id).or_default();
            *used = used.saturating_add_signed(change).min(heap.level().used);
            timeline.push(step.event.time, Level { used: *used, ..Level::default() });
        }
    }

    /// Whether a stack that came after its events has turned out to make slabs.
    pub fn missed_some(&mut self, catalog: &Catalog) -> bool {
        let waiting = std::mem::take(&mut self.slabs.undefined);
        waiting.into_iter().any(|(heap, stack)| self.slabs.made_by(heap, stack, catalog))
    }

    pub fn timeline(&self, heap: HeapId) -> Option<&Timeline> {
        self.heaps.get(&heap).map(|(_, timeline)| timeline)
    }
}
