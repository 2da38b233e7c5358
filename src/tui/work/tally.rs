//! For each stack, its calls over the whole trace and its bytes at its heap's peak.

use foldhash::HashMap;

use crate::event::{Action, Fact, HeapId, StackId};
use crate::model::{Block, Heap, Model, Observer, Step};

#[derive(Debug, Default)]
pub struct Totals {
    /// The allocations that they cover.
    calls: u64,
    pub stacks: Vec<StackTotal>,
}

/// Those of one heap are told apart by how far they go, without a look at each stack.
impl PartialEq for Totals {
    fn eq(&self, other: &Self) -> bool {
        (self.calls, self.stacks.len()) == (other.calls, other.stacks.len())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StackTotal {
    pub stack: StackId,
    pub calls: u64,
    pub at_peak: u64,
}

#[derive(Default)]
pub struct Tally(Vec<HeapTally>);

#[derive(Default)]
struct HeapTally {
    stacks: HashMap<StackId, Account>,
    used: u64,
    peak: u64,
    /// The position of the peak, and that of the last recount.
    peak_at: u64,
    recounted_at: u64,
}

/// A new peak touches no account: each notes what it held then just before it next changes.
#[derive(Default)]
struct Account {
    calls: u64,
    used: u64,
    at_peak: u64,
    noted_for: u64,
}

impl Account {
    fn note(&mut self, peak_at: u64) -> &mut Self {
        (self.at_peak, self.noted_for) = (self.at_peak(peak_at), peak_at);
        self
    }

    fn at_peak(&self, peak_at: u64) -> u64 {
        if self.noted_for == peak_at { self.at_peak } else { self.used }
    }
}

impl HeapTally {
    fn change(&mut self, stack: StackId, bytes: i64) -> &mut Account {
        let account = self.stacks.entry(stack).or_default().note(self.peak_at);
        account.used = account.used.saturating_add_signed(bytes);
        self.used = self.used.saturating_add_signed(bytes);
        account
    }

    /// For blocks that came or went without a step of their own, as with their context.
    fn recount(&mut self, heap: &Heap) {
        self.stacks.values_mut().for_each(|account| account.note(self.peak_at).used = 0);
        self.used = 0;
        for block in heap.blocks().filter(|block| !block.pending) {
            self.change(block.stack, block.used as i64);
        }
    }
}

impl Observer for Tally {
    fn observe(&mut self, step: &Step, model: &Model) {
        let action = &step.event.action;
        let Some(heap) = action.heap().and_then(|id| model.heap(id)) else { return };
        if self.0.len() <= heap.id.index() {
            self.0.resize_with(heap.id.index() + 1, HeapTally::default);
        }
        let (tally, used) = (&mut self.0[heap.id.index()], heap.level().used);
        match (action, action.fact(), step.removed) {
            (Action::Alloc(alloc), ..) => {
                tally.change(alloc.call.stack, Block::new(alloc, 0).used as i64).calls += 1;
            }
            (_, Some(Fact::Present { block, pending: false }), _) => {
                tally.change(block.call.stack, Block::new(block, 0).used as i64);
            }
            (.., Some(block)) if !block.pending => {
                tally.change(block.stack, -(block.used as i64));
            }
            _ => {}
        }
        let position = model.moment().events;
        let affordable = || position - tally.recounted_at > heap.blocks().len() as u64 / 16;
        if tally.used != used && affordable() {
            tally.recounted_at = position;
            tally.recount(heap);
        }
        if used > tally.peak {
            (tally.peak, tally.peak_at) = (used, position);
        }
    }
}

impl Tally {
    pub fn totals(&self, heap: HeapId) -> Totals {
        let Some(tally) = self.0.get(heap.index()) else { return Totals::default() };
        let stacks = tally.stacks.iter().map(|(&stack, account)| StackTotal {
            stack,
            calls: account.calls,
            at_peak: account.at_peak(tally.peak_at),
        });
        let stacks: Vec<_> = stacks.collect();
        Totals { calls: stacks.iter().map(|stack| stack.calls).sum(), stacks }
    }
}
