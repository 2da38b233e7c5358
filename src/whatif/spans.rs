//! Address ranges that split and merge, with a free list for each pool: what best-fit allocators share.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use crate::model::prefetch;

pub type SpanId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Taken,
    Free,
    /// Addresses with no memory behind them.
    Unmapped,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u64,
    pub size: u64,
    pub state: Use,
    pub pool: u32,
    /// The owner's clock when it last became free.
    pub freed: u64,
    /// Its neighbours in the same segment.
    pub before: Option<SpanId>,
    pub after: Option<SpanId>,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn is_whole_segment(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }
}

#[derive(Default)]
struct Lists {
    /// By [`order`].
    free: BTreeMap<u128, SpanId>,
    /// By start.
    unmapped: BTreeSet<(u64, SpanId)>,
}

/// Size, then start, as one number: comparing it takes no branch.
fn order(size: u64, start: u64) -> u128 {
    u128::from(size) << 64 | u128::from(start)
}

/// Only a taken span may be cut, so that the lists stay right.
#[derive(Default)]
pub struct Spans {
    spans: Vec<Span>,
    spare: Vec<SpanId>,
    pools: Vec<Lists>,
}

impl Index<SpanId> for Spans {
    type Output = Span;

    fn index(&self, id: SpanId) -> &Span {
        &self.spans[id as usize]
    }
}

impl IndexMut<SpanId> for Spans {
    fn index_mut(&mut self, id: SpanId) -> &mut Span {
        &mut self.spans[id as usize]
    }
}

impl Spans {
    pub fn add_pool(&mut self) -> u32 {
        self.pools.push(Lists::default());
        self.pools.len() as u32 - 1
    }

    /// A new segment, taken.
    pub fn add(&mut self, pool: u32, start: u64, size: u64) -> SpanId {
        self.store(Span {
            start,
            size,
            state: Use::Taken,
            pool,
            freed: 0,
            before: None,
            after: None,
        })
    }

    /// Forgets a free segment, and returns its size.
    pub fn remove(&mut self, id: SpanId) -> u64 {
        self.take(id);
        self.spare.push(id);
        self[id].size
    }

    /// The free spans of at least this size, smallest first.
    pub fn fitting(&self, pool: u32, size: u64) -> impl DoubleEndedIterator<Item = SpanId> {
        self.pools[pool as usize].free.range(order(size, 0)..).map(|(_, &id)| id)
    }

    /// In address order.
    pub fn unmapped(&self, pool: u32) -> impl Iterator<Item = SpanId> {
        self.pools[pool as usize].unmapped.iter().map(|&(_, id)| id)
    }

    /// A neighbour, if it is in that state.
    pub fn that_is(&self, state: Use, neighbour: Option<SpanId>) -> Option<SpanId> {
        neighbour.filter(|&id| self[id].state == state)
    }

    /// A span, or else its neighbours.
    #[inline]
    pub fn prefetch(&self, id: SpanId, neighbours: bool) {
        if neighbours {
            prefetch(&self[self[id].before.unwrap_or(id)]);
            prefetch(&self[self[id].after.unwrap_or(id)]);
        } else {
            prefetch(&self[id]);
        }
    }

    pub fn take(&mut self, id: SpanId) {
        let Span { start, size, state, pool, .. } = self[id];
        let lists = &mut self.pools[pool as usize];
        match state {
            Use::Free => lists.free.remove(&order(size, start)).is_some(),
            Use::Unmapped => lists.unmapped.remove(&(start, id)),
            Use::Taken => false,
        };
        self[id].state = Use::Taken;
    }

    /// Cuts a taken span down to `size`, and returns the rest, taken too.
    pub fn cut(&mut self, id: SpanId, size: u64) -> Option<SpanId> {
        let whole = self[id];
        let rest = whole.size.checked_sub(size).filter(|&rest| rest > 0)?;
        let rest =
            self.store(Span { start: whole.start + size, size: rest, before: Some(id), ..whole });
        if let Some(after) = whole.after {
            self[after].before = Some(rest);
        }
        (self[id].size, self[id].after) = (size, Some(rest));
        Some(rest)
    }

    /// Puts a taken span in a state, and merges it with neighbours in the same. Returns the result.
    pub fn release(&mut self, mut id: SpanId, state: Use, now: u64) -> SpanId {
        if let Some(after) = self.that_is(state, self[id].after) {
            self.take(after);
            self.join(id, after);
        }
        if let Some(before) = self.that_is(state, self[id].before) {
            self.take(before);
            self.join(before, id);
            id = before;
        }
        (self[id].state, self[id].freed) = (state, now);
        let Span { start, size, pool, .. } = self[id];
        let lists = &mut self.pools[pool as usize];
        match state {
            Use::Free => lists.free.insert(order(size, start), id).is_none(),
            Use::Unmapped => lists.unmapped.insert((start, id)),
            Use::Taken => false,
        };
        id
    }

    /// Takes the low end of a free or unmapped span, and leaves the rest as it was.
    pub fn carve(&mut self, id: SpanId, size: u64, now: u64) {
        let state = self[id].state;
        self.take(id);
        if let Some(rest) = self.cut(id, size) {
            self.release(rest, state, now);
        }
    }

    fn join(&mut self, low: SpanId, high: SpanId) {
        let Span { size, after, .. } = self[high];
        self[low].size += size;
        self[low].after = after;
        if let Some(after) = after {
            self[after].before = Some(low);
        }
        self.spare.push(high);
    }

    fn store(&mut self, span: Span) -> SpanId {
        if let Some(id) = self.spare.pop() {
            self[id] = span;
            return id;
        }
        self.spans.push(span);
        self.spans.len() as SpanId - 1
    }
}
