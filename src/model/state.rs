//! Every heap of every process, at one moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::ledger::Accounts;
use super::roster::Roster;
use super::{Block, Counts, Heap, Moment, prefetch};
use crate::event::{Action, Alloc, Catalog, Event, Fact, Free, HeapId, Nanos, ProcessId};

/// Holds facts only, so that it can be saved as a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Model {
    moment: Moment,
    heaps: Vec<Heap>,
    pub(super) accounts: Accounts,
    /// At the moment called `end`, those of the processes that are gone.
    #[serde(skip)]
    pub(super) closed_accounts: Accounts,
    #[serde(skip)]
    pub(super) roster: Roster,
    /// What each process held before a teardown that no allocation has followed.
    last_words: BTreeMap<ProcessId, Holdings>,
    lost: BTreeMap<ProcessId, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Holdings {
    heaps: Vec<(HeapId, Contents)>,
    accounts: Accounts,
}

/// An event that has just been applied.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub event: &'a Event,
    /// The block that it freed, made reusable or released, as it was before.
    pub removed: Option<Block>,
}

/// Follows a replay.
pub trait Observer {
    /// `model` is the state after the step.
    fn observe(&mut self, step: &Step, model: &Model);
}

impl<F: FnMut(&Step, &Model)> Observer for F {
    fn observe(&mut self, step: &Step, model: &Model) {
        self(step, model);
    }
}

/// Where an address lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Located {
    pub heap: HeapId,
    pub block: Block,
    pub offset: u64,
}

impl Model {
    /// Raise this with any change to what a model holds: older checkpoints are then passed over.
    pub const VERSION: u16 = 2;

    pub fn moment(&self) -> Moment {
        self.moment
    }

    pub fn time(&self) -> Nanos {
        self.moment.time
    }

    pub fn heaps(&self) -> &[Heap] {
        &self.heaps
    }

    pub fn heap(&self, id: HeapId) -> Option<&Heap> {
        self.heaps.get(id.index())
    }

    pub fn heaps_of(&self, process: ProcessId) -> impl Iterator<Item = &Heap> + Clone {
        self.roster.heaps_of(process).map(|id| &self.heaps[id.index()])
    }

    fn each_heap_of(&mut self, process: ProcessId, mut change: impl FnMut(&mut Heap)) {
        self.roster.heaps_of(process).for_each(|id| change(&mut self.heaps[id.index()]));
    }

    /// Calls that could not be recorded, so far.
    pub fn lost(&self) -> u64 {
        self.lost.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Takes in the devices and heaps that the catalog has gained, so that they show before their first event.
    pub fn adopt(&mut self, catalog: &Catalog) {
        for (id, info) in catalog.heaps.iter().enumerate().skip(self.heaps.len()) {
            let mut heap = Heap::new(HeapId(id as u32), info.clone());
            heap.after_loss = self.lost.contains_key(&info.process);
            self.heaps.push(heap);
        }
        // Only a checkpoint's heaps hold something already.
        for heap in self.roster.enrol(&self.heaps, &catalog.devices) {
            if heap.held() > 0 {
                self.accounts.open(&heap.info);
            }
        }
    }

    /// Live and pending, in all heaps.
    pub fn block_count(&self) -> usize {
        self.heaps.iter().map(|heap| heap.blocks().len()).sum()
    }

    /// What it costs to save or load, in blocks.
    pub fn weight(&self) -> usize {
        const HEAP: usize = 32;
        let kept = self.last_words.values().flat_map(|holdings| &holdings.heaps);
        let kept: usize = kept.map(|(_, contents)| contents.blocks.all().len()).sum();
        self.block_count() + kept + HEAP * self.heaps.len()
    }

    /// Applies events, and shows the observer each step.
    pub fn play(&mut self, events: &[Event], catalog: &Catalog, observer: &mut impl Observer) {
        /// So many events take as long as a cache miss does. A block is found in two such steps.
        const AHEAD: usize = 8;
        self.adopt(catalog);
        let mut coming = [(HeapId(0), 0, 0); AHEAD];
        for (index, event) in events.iter().enumerate() {
            events.get(index + 4 * AHEAD).map(prefetch);
            let (heap, key, hash) = coming[index % AHEAD];
            self.heap(heap).inspect(|heap| heap.contents.prefetch_block(key, hash));
            if let Some(later) = events.get(index + 2 * AHEAD) {
                let (heap, key) = subject(&later.action);
                let hash = self.heap(heap).map_or(0, |heap| heap.contents.prefetch_places(key));
                coming[index % AHEAD] = (heap, key, hash);
            }
            // Alike, but each is compiled for its own action, which is then looked at only once.
            match event.action {
                Action::Alloc(_) => self.show(event, observer),
                Action::Free(_) => self.show(event, observer),
                _ => self.show(event, observer),
            }
        }
    }

    #[inline(always)]
    fn show(&mut self, event: &Event, observer: &mut impl Observer) {
        self.moment = Moment { events: self.moment.events + 1, time: event.time };
        let mut step = Step { event, removed: None };
        if let Some(heap) = event.action.heap().and_then(|id| self.heaps.get_mut(id.index())) {
            heap.apply(&event.action, event.time, &mut step.removed);
            match event.action {
                Action::Alloc(_) if !heap.awake => {
                    std::hint::cold_path();
                    heap.awake = true;
                    self.last_words.remove(&heap.info.process);
                    self.accounts.open(&heap.info);
                }
                Action::Fact(_) if !heap.awake => self.accounts.open(&heap.info),
                _ => {}
            }
        } else if let Some(fact) = event.action.fact() {
            self.learn(fact);
        }
        observer.observe(&step, self);
    }

    fn learn(&mut self, fact: &Fact) {
        match *fact {
            Fact::Charged(charge) => self.accounts.charge(charge),
            Fact::Sampled(sample) => {
                self.reconcile(sample);
                if let Some(last) = self.last_words.get_mut(&sample.process) {
                    last.accounts.adopt_sample(&self.accounts, sample.process, sample.device);
                }
            }
            Fact::Teardown { process } => self.keep_last_words(process),
            Fact::Ended { process } => {
                self.keep_last_words(process);
                self.accounts.close(process);
                self.each_heap_of(process, |heap| {
                    _ = heap.replace(Contents::new(heap.info.layout))
                });
            }
            Fact::Lost { process, count } => {
                if !self.lost.contains_key(&process) {
                    self.each_heap_of(process, |heap| heap.after_loss = true);
                }
                let lost = self.lost.entry(process).or_default();
                *lost = lost.saturating_add(count);
            }
            _ => {}
        }
    }

    fn keep_last_words(&mut self, process: ProcessId) {
        self.each_heap_of(process, |heap| heap.awake = false);
        self.last_words.entry(process).or_insert_with(|| {
            let own = self.roster.heaps_of(process);
            let heaps = own.map(|id| (id, self.heaps[id.index()].contents.clone())).collect();
            Holdings { heaps, accounts: self.accounts.of(process) }
        });
    }

    /// Turns the state after the last event into the moment called `end`: each process as it was
    /// just before its final teardown.
    pub fn before_teardown(mut self) -> Self {
        for (process, holdings) in std::mem::take(&mut self.last_words) {
            for (id, contents) in holdings.heaps {
                if let Some(heap) = self.heaps.get_mut(id.index()) {
                    heap.replace(contents);
                }
            }
            match self.accounts.close(process) {
                true => self.accounts.merge(holdings.accounts),
                false => self.closed_accounts.merge(holdings.accounts),
            }
        }
        self
    }

    /// Whether every process that has a heap has begun its final teardown, or is gone.
    pub fn is_torn_down(&self) -> bool {
        !self.last_words.is_empty()
            && self.heaps.iter().all(|heap| self.last_words.contains_key(&heap.info.process))
    }

    /// The innermost block of the process that covers an address. Looks at every block.
    pub fn locate(&self, process: ProcessId, address: u64) -> Option<Located> {
        let covering = self.heaps_of(process).filter_map(|heap| {
            let own = heap.blocks().filter(|block| !block.handle).map(|b| (b.key, b.key, b.used));
            let mapped =
                heap.mappings().map(|mapping| (mapping.key, mapping.address, mapping.size));
            let (key, start, _) = own.chain(mapped).find(|&(_, start, size)| {
                address.checked_sub(start).is_some_and(|offset| offset < size)
            })?;
            let located =
                Located { heap: heap.id, block: *heap.block(key)?, offset: address - start };
            Some((!heap.info.nested, located))
        });
        covering.min_by_key(|(outer, located)| (*outer, located.block.used)).map(|(_, found)| found)
    }

    /// Whether a model from a file has the shape that indexing and sums rely on.
    pub fn is_well_formed(&self) -> bool {
        self.heaps.iter().zip(0..).all(|(heap, id)| heap.id.0 == id)
            && Counts::fit(self.heaps.iter().map(|heap| heap.counts), self.moment.events)
    }
}

/// The heap and key of an alloc or a free, found without a branch on which it is.
#[inline(always)]
fn subject(action: &Action) -> (HeapId, u64) {
    static NOTHING: (HeapId, u64) = (HeapId(0), 0);
    let nothing = (&NOTHING.0, &NOTHING.1);
    let alloc =
        if let Action::Alloc(Alloc { heap, key, .. }) = action { (heap, key) } else { nothing };
    let free =
        if let Action::Free(Free { heap, key, .. }) = action { (heap, key) } else { nothing };
    let (heap, key) =
        std::hint::select_unpredictable(matches!(action, Action::Alloc(_)), alloc, free);
    (*heap, *key)
}
