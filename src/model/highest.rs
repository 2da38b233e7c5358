//! The moment called `peak`.
//!
//! A nested heap takes or returns a region in two steps: its lender's blocks change, and so do its
//! regions. In between, the used bytes are off by that region, while other devices and processes go
//! on allocating. So such a change is held in doubt, and is taken back if its other half follows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Heap, Moment};
use crate::event::{Action, Fact, HeapInfo, HeapKind, ProcessId};

/// Far more than the pages of one region.
const MAX_DOUBTS: usize = 1 << 14;

/// A moment, and the bytes used in the innermost heaps then.
type Fill = (Moment, i64);
/// A process and its device. An allocator takes or returns one region at a time there.
type Place = (ProcessId, u32);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Highest {
    /// The highest before the first doubt.
    sure: Fill,
    /// Oldest first.
    doubts: Vec<Doubt>,
    /// Of the places that have doubts.
    cases: BTreeMap<Place, Case>,
    /// Where regions are made of VMM blocks, which go before the region does.
    paged: BTreeSet<Place>,
    /// Where a history starts midway, facts state its first blocks and regions one by one. Only the
    /// bytes after the last of them were ever in use together.
    restated: Option<Fill>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Doubt {
    place: Place,
    change: i64,
    /// The highest from here to the next doubt, if anything was allocated.
    highest: Option<Fill>,
    /// The number of its event.
    #[serde(skip)]
    raised: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Case {
    /// What its doubts may be.
    half: Half,
    /// When the first was raised. The doubts before it are not looked at, since a process that rests
    /// may have left thousands.
    #[serde(skip)]
    opened: u64,
}

/// The first of the two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Half {
    /// Blocks that are about to become a region.
    BlocksTaken,
    /// The pages of a region that could not be completed, which are about to be freed.
    PagesSpare,
    /// The pages of a region that is about to go.
    PagesFreed,
    /// A region whose block is about to be freed.
    RegionRemoved,
}

impl Highest {
    /// As if the history ended here.
    pub fn get(&self) -> Fill {
        let known @ (moment, bytes) =
            self.doubts.iter().filter_map(|doubt| doubt.highest).fold(self.sure, higher);
        self.restated.filter(|&(_, more)| more > bytes || moment.events == 0).unwrap_or(known)
    }

    #[inline]
    pub fn allocated(&mut self, fill: Fill) {
        self.reached(fill, self.doubts.len());
    }

    /// The fill came after so many of the doubts.
    #[inline]
    fn reached(&mut self, fill: Fill, doubts: usize) {
        let highest = self.doubts[..doubts]
            .last_mut()
            .map_or(&mut self.sure, |doubt| doubt.highest.get_or_insert(fill));
        *highest = higher(*highest, fill);
    }

    pub fn learn(&mut self, fact: &Fact, fill: Fill) {
        if self.restated.is_some() || matches!(fact, Fact::Present { .. }) {
            self.restated = Some(fill);
        }
    }

    #[inline]
    pub fn is_undecided(&self) -> bool {
        !self.doubts.is_empty() || self.restated.is_some()
    }

    /// Sees an action before [`Highest::allocated`] or [`Highest::learn`] does. `change` is what it
    /// adds to the used bytes, and `lends` whether a nested heap may take blocks of its heap.
    #[cold]
    pub fn judge(
        &mut self,
        action: &Action,
        heap: Option<&Heap>,
        lends: bool,
        change: i64,
        now: Moment,
    ) {
        if !action.fact().is_some_and(restates)
            && let Some(fill) = self.restated.take()
        {
            match self.sure.0.events {
                0 if self.doubts.is_empty() => self.sure = fill,
                _ => self.allocated(fill),
            }
        }
        if let Some(Fact::Ended { process }) = action.fact() {
            while let Some((&place, _)) = self.cases.range((*process, 0)..=(*process, !0)).next() {
                self.believe(place);
            }
            return;
        }
        match heap.map(|heap| &heap.info) {
            Some(info) if info.nested => self.judge_nested(action, place_of(info), change, now),
            Some(info) if lends => self.judge_lender(action, info, change, now),
            _ => {}
        }
    }

    fn judge_nested(&mut self, action: &Action, place: Place, change: i64, now: Moment) {
        if action.call().is_some() {
            // The allocator is back at its own work, so no second step is to come.
            return self.believe(place);
        }
        match action.fact() {
            Some(Fact::RegionAdded { region, .. }) if region.page > 0 => {
                _ = self.paged.insert(place)
            }
            Some(Fact::RegionAdded { .. } | Fact::RegionRemoved { .. } | Fact::Reserved { .. }) => {
            }
            _ => return,
        }
        match (self.half(place), change.signum()) {
            (Some(Half::BlocksTaken), -1) | (Some(Half::PagesFreed), 1) => {
                self.take_back(place, change, now)
            }
            (_, 1) => self.doubt(place, Half::RegionRemoved, change, now),
            _ => {}
        }
    }

    fn judge_lender(&mut self, action: &Action, info: &HeapInfo, change: i64, now: Moment) {
        let (place, vmm) = (place_of(info), info.kind == HeapKind::Vmm);
        match (self.half(place), change.signum(), action.fact()) {
            (_, 1, None) => self.doubt(place, Half::BlocksTaken, change, now),
            (Some(Half::RegionRemoved), -1, _) => self.take_back(place, change, now),
            (Some(Half::PagesSpare), -1, _) if vmm => self.take_back(place, change, now),
            (_, -1, _) if vmm && self.paged.contains(&place) => {
                self.doubt(place, Half::PagesFreed, change, now)
            }
            (Some(Half::BlocksTaken), _, Some(Fact::Failed(_))) if vmm => {
                self.cases.entry(place).and_modify(|case| case.half = Half::PagesSpare);
            }
            // Spare pages were never mapped.
            (Some(Half::PagesSpare), _, Some(Fact::Unmapped { .. })) | (Some(_), -1, _) => {
                self.believe(place)
            }
            _ => {}
        }
    }

    fn half(&self, place: Place) -> Option<Half> {
        self.cases.get(&place).map(|case| case.half)
    }

    fn first_doubt(&self, case: Case) -> usize {
        self.doubts.partition_point(|doubt| doubt.raised < case.opened)
    }

    fn doubt(&mut self, place: Place, half: Half, change: i64, now: Moment) {
        if self.doubts.len() >= MAX_DOUBTS {
            self.cases.clear();
            self.close(0, |_| true);
        } else if self.half(place).is_some_and(|other| other != half) {
            self.believe(place);
        }
        self.cases.entry(place).or_insert(Case { half, opened: now.events });
        self.doubts.push(Doubt { place, change, highest: None, raised: now.events });
    }

    /// `other_half` undoes a place's latest doubts, and so corrects every fill since them.
    fn take_back(&mut self, place: Place, other_half: i64, now: Moment) {
        let first = self.first_doubt(self.cases[&place]);
        let own = self.doubts[first..].iter().filter(|doubt| doubt.place == place);
        let doubted = own.fold(0u64, |sum, doubt| sum.saturating_add(doubt.change.unsigned_abs()));
        let (mut staying, mut error) = (doubted.saturating_sub(other_half.unsigned_abs()), 0i64);
        if staying == 0 {
            self.cases.remove(&place);
        }
        for doubt in &mut self.doubts[first..] {
            if doubt.place == place {
                let stays = staying.min(doubt.change.unsigned_abs());
                let change = (stays as i64).wrapping_mul(doubt.change.signum());
                error = error.wrapping_add(doubt.change.wrapping_sub(change));
                (staying, doubt.change) = (staying - stays, change);
            }
            if let Some((_, bytes)) = &mut doubt.highest {
                *bytes = bytes.wrapping_sub(error);
            }
        }
        self.close(first, |doubt| doubt.change == 0);
        if self.sure.0.events == 0 {
            self.sure.0 = now;
        }
    }

    /// The changes in this place were real.
    fn believe(&mut self, place: Place) {
        if let Some(case) = self.cases.remove(&place) {
            self.close(self.first_doubt(case), |doubt| doubt.place == place);
        }
    }

    fn close(&mut self, first: usize, is_over: impl Fn(&Doubt) -> bool) {
        let mut kept = first;
        for at in first..self.doubts.len() {
            let doubt = self.doubts[at];
            if !is_over(&doubt) {
                self.doubts[kept] = doubt;
                kept += 1;
            } else if let Some(fill) = doubt.highest {
                self.reached(fill, kept);
            }
        }
        self.doubts.truncate(kept);
    }
}

fn place_of(info: &HeapInfo) -> Place {
    (info.process, info.device)
}

/// The earlier one of a tie.
#[inline]
fn higher(earlier: Fill, later: Fill) -> Fill {
    if later.1 > earlier.1 { later } else { earlier }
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
