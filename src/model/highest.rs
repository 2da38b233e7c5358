//! The moment called `peak`. Some rises are only bookkeeping, which the events after them show.

use serde::{Deserialize, Serialize};

use super::{Heap, Moment, Step};
use crate::event::{Action, Fact, HeapKind};

/// A moment, and the bytes used in the innermost heaps then.
type Fill = (Moment, u64);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Highest {
    sure: Fill,
    /// A new segment is a used block of the driver for an instant, before it becomes a nested heap's region.
    rival: Option<Fill>,
    /// Where a history starts midway, facts state its first blocks and regions one by one. Only the
    /// bytes after the last of them were ever in use together.
    restated: Option<Fill>,
}

impl Highest {
    /// As if the history ended here.
    #[inline]
    pub fn get(&self) -> Fill {
        let known @ (moment, bytes) = self.rival.unwrap_or(self.sure);
        self.restated.filter(|&(_, more)| more > bytes || moment.events == 0).unwrap_or(known)
    }

    /// `lends`: a nested heap may be about to take the new block as a region.
    #[inline]
    pub fn allocated(&mut self, fill: Fill, lends: bool) {
        if fill.1 > self.get().1 {
            (self.sure, self.rival) = if lends { (self.sure, Some(fill)) } else { (fill, None) };
        }
    }

    pub fn learn(&mut self, fact: &Fact, fill: Fill) {
        if self.restated.is_some() || matches!(fact, Fact::Present { .. }) {
            self.restated = Some(fill);
        }
    }

    #[inline]
    pub fn is_undecided(&self) -> bool {
        self.rival.is_some() || self.restated.is_some()
    }

    /// Sees a step before its bytes count.
    #[cold]
    pub fn judge(&mut self, step: &Step, heap: Option<&Heap>, lends: bool, now: Moment) {
        let action = &step.event.action;
        if !action.fact().is_some_and(restates) {
            let highest = self.get();
            if self.restated.take() == Some(highest) {
                (self.sure, self.rival) = (highest, None);
            }
        }
        let wins = match (action, action.fact(), heap.map(|heap| &heap.info)) {
            (_, Some(Fact::RegionAdded { .. } | Fact::Reserved { .. }), Some(info))
                if info.nested =>
            {
                false
            }
            // The pages of a segment that could not be completed.
            (_, Some(Fact::Failed(_)), Some(info)) if info.kind == HeapKind::Vmm => false,
            (Action::Alloc(_), ..) if !lends => true,
            (_, Some(Fact::Ended { .. }), _) => true,
            _ if lends && step.removed.is_some() => true,
            _ => return,
        };
        match self.rival.take() {
            Some(rival) if wins => self.sure = rival,
            Some(_) if self.sure.0.events == 0 => self.sure.0 = now,
            _ => {}
        }
    }
}

fn restates(fact: &Fact) -> bool {
    use Fact::{Cap, Mapped, Present, RegionAdded, ReleaseThreshold, Reserved};
    matches!(
        fact,
        Present { .. }
            | RegionAdded { .. }
            | Reserved { .. }
            | ReleaseThreshold { .. }
            | Cap { .. }
            | Mapped { .. }
    )
}
