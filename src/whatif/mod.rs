//! Replays a history's requests through other allocators, off the GPU. It does no I/O: the caller
//! feeds a [`WhatIf`] from a replay.

mod async_pool;
mod buckets;
mod config;
mod feed;
mod outcome;
mod simulation;
mod spans;
#[cfg(test)]
mod tests;
mod torch;

use std::num::NonZero;

pub use config::Config;
pub use outcome::{Outcome, Prediction, Recorded};

use crate::event::{Catalog, HeapId, HeapInfo, HeapKind};
use crate::model::{Model, Observer, Step, TorchConfig};
use feed::Feed;
use simulation::Simulation;

/// Simulations take requests this many at a time, so that each keeps its tables in the CPU's cache.
const BATCH: usize = 1 << 15;

/// Which allocators to try on each heap.
#[derive(Clone, Debug)]
pub enum Plan {
    /// The usual remedies for a heap of its kind.
    Quick,
    Search,
    Given(Vec<Config>),
}

/// Must see a history from its first event.
pub struct WhatIf {
    /// Indexed by heap id.
    trials: Vec<Trial>,
    is_part: bool,
}

struct Trial {
    wanted: bool,
    is_search: bool,
    kind: HeapKind,
    feed: Feed,
    simulations: Vec<Simulation>,
}

impl WhatIf {
    /// `memory` takes the place of whatever limit the recorded run had.
    pub fn new(catalog: &Catalog, plan: Plan, memory: Option<u64>) -> Self {
        let trials = catalog.heaps.iter().map(|heap| {
            let setting = catalog.setting(heap.process, TorchConfig::VARIABLE);
            let recorded = TorchConfig::recorded(setting.unwrap_or_default());
            let configs = match &plan {
                Plan::Quick => Config::remedies(heap.kind),
                Plan::Search => Config::candidates(heap.kind, recorded),
                Plan::Given(configs) => configs.clone(),
            };
            let card = catalog.device(heap.process, heap.device).and_then(|device| device.total);
            Trial {
                wanted: serves_the_program(heap, catalog),
                is_search: !matches!(plan, Plan::Given(_)),
                kind: heap.kind,
                feed: Feed::new(memory, card, recorded, catalog.recording.starts_midway),
                simulations: configs.into_iter().map(Simulation::new).collect(),
            }
        });
        Self { trials: trials.collect(), is_part: false }
    }

    pub fn only(mut self, heaps: &[HeapId]) -> Self {
        for (trial, id) in self.trials.iter_mut().zip(0..) {
            trial.wanted &= heaps.contains(&HeapId(id));
        }
        self
    }

    /// Keeps one of so many shares of a search, since each simulation holds all the live blocks.
    /// [`Outcome::join`] puts their outcomes together.
    pub fn part(mut self, part: usize, of: usize) -> Self {
        for Trial { simulations, .. } in &mut self.trials {
            let count = simulations.len();
            simulations.truncate(count * (part + 1) / of);
            simulations.drain(..count * part / of);
        }
        Self { is_part: true, ..self }
    }

    /// One for each simulated heap that had requests.
    pub fn finish(self) -> Vec<Outcome> {
        let trials =
            self.trials.into_iter().zip(0..).filter(|(trial, _)| trial.feed.has_requests());
        let outcomes = trials.map(|(mut trial, id)| {
            trial.feed.finish();
            trial.run();
            let Feed { recorded, cap, inferred, exceeded, .. } = trial.feed;
            let inferred = inferred.max(inferred.and(recorded.peak_reserved));
            let mut outcome = Outcome {
                heap: HeapId(id),
                kind: trial.kind,
                recorded,
                memory: inferred.or(cap).or(exceeded),
                memory_inferred: inferred.is_some(),
                predictions: trial.simulations.iter().map(|each| each.predict(inferred)).collect(),
            };
            if trial.is_search && !self.is_part {
                outcome.rank();
            }
            outcome
        });
        outcomes.collect()
    }
}

/// The requests of a heap below a framework's pool are that pool's segments, and would change with it.
fn serves_the_program(heap: &HeapInfo, catalog: &Catalog) -> bool {
    let lends = |inner: &HeapInfo| {
        inner.nested && (inner.process, inner.device) == (heap.process, heap.device)
    };
    match heap.kind {
        HeapKind::Torch | HeapKind::Rmm | HeapKind::Custom | HeapKind::Pool => true,
        HeapKind::Driver => !catalog.heaps.iter().any(lends),
        _ => false,
    }
}

impl Trial {
    fn run(&mut self) {
        // Garbage collection does nothing without a cap, and programs set theirs at the start.
        if self.is_search && self.feed.cap.is_none() {
            self.simulations.retain(|each| !each.config.collects_garbage());
        }
        let requests = &self.feed.requests;
        let run = |simulations: &mut [Simulation]| {
            simulations.iter_mut().for_each(|simulation| simulation.run(requests));
        };
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        let share = self.simulations.len().div_ceil(threads).max(1);
        std::thread::scope(|scope| {
            let mut shares = self.simulations.chunks_mut(share);
            let own = shares.next();
            shares.for_each(|simulations| drop(scope.spawn(move || run(simulations))));
            own.map(run);
        });
        self.feed.requests.clear();
    }
}

impl Observer for WhatIf {
    fn observe(&mut self, step: &Step, model: &Model) {
        let Some(heap) = step.event.action.heap().and_then(|id| model.heap(id)) else { return };
        if let Some(trial) = self.trials.get_mut(heap.id.index()).filter(|trial| trial.wanted) {
            trial.feed.follow(&step.event.action, heap);
            if trial.feed.requests.len() >= BATCH {
                trial.run();
            }
        }
    }
}
