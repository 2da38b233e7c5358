//! What each kernel did over a whole history.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Counts, Latency, Step};
use crate::event::{
    Action, Caller, Catalog, Fact, KernelId, KernelInfo, KernelSetId, Launches, Occupancy,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernels {
    launches: BTreeMap<KernelId, Launches>,
    heap_calls: BTreeMap<KernelSetId, HeapCalls>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeapCalls {
    pub counts: Counts,
    /// By the successful allocations.
    pub requested: u64,
    pub alloc: Latency,
    pub free: Latency,
}

/// The kernels of one name.
#[derive(Clone, Debug, Default)]
pub struct KernelUse {
    pub info: KernelInfo,
    pub launches: Launches,
    /// The calls that are certainly its own.
    pub heap_calls: HeapCalls,
    /// The calls for which it is one of several candidates.
    pub possible_calls: u64,
}

impl Kernels {
    #[inline(always)]
    pub(super) fn observe(&mut self, step: &Step) {
        let action = &step.event.action;
        if let Some(Fact::Launched(more)) = action.fact() {
            merge_launches(self.launches.entry(more.kernel).or_default(), more);
        }
        let Some(call) = action.call() else { return };
        let Caller::Gpu(thread) = call.caller else { return };
        let calls = self.heap_calls.entry(thread.kernels).or_default();
        let latency = match (action, action.fact()) {
            (Action::Alloc(alloc), _) => {
                calls.counts.allocs += 1;
                calls.requested = calls.requested.saturating_add(alloc.requested);
                &mut calls.alloc
            }
            (_, Some(Fact::Failed(_))) => {
                calls.counts.failed += 1;
                &mut calls.alloc
            }
            (_, fact) => {
                calls.counts.frees += u64::from(fact.is_none());
                calls.counts.bad_frees += u64::from(matches!(fact, Some(Fact::BadFree(_))));
                &mut calls.free
            }
        };
        if let Some(duration) = call.duration {
            latency.record(duration);
        }
    }

    /// Merged by name across contexts and processes, in the order of their names.
    pub fn by_name(&self, catalog: &Catalog) -> Vec<KernelUse> {
        let mut named: BTreeMap<&str, KernelUse> = BTreeMap::new();
        for (id, info) in (0..).map(KernelId).zip(&catalog.kernels) {
            let new = || KernelUse { info: info.clone(), ..KernelUse::default() };
            let kernel = named.entry(&info.name).or_insert_with(new);
            kernel.info.uncovered = kernel.info.uncovered.take().or_else(|| info.uncovered.clone());
            if let Some(launches) = self.launches.get(&id) {
                merge_launches(&mut kernel.launches, launches);
            }
        }
        for (&set, calls) in &self.heap_calls {
            let names = super::names::candidates(catalog, set);
            for name in &names {
                let Some(kernel) = named.get_mut(name) else { continue };
                match names.len() {
                    1 => kernel.heap_calls.merge(calls),
                    _ => kernel.possible_calls += calls.counts.total(),
                }
            }
        }
        named.into_values().collect()
    }
}

impl HeapCalls {
    fn merge(&mut self, other: &Self) {
        self.counts.allocs += other.counts.allocs;
        self.counts.frees += other.counts.frees;
        self.counts.failed += other.counts.failed;
        self.counts.bad_frees += other.counts.bad_frees;
        self.requested = self.requested.saturating_add(other.requested);
        self.alloc.merge(&other.alloc);
        self.free.merge(&other.free);
    }
}

fn merge_launches(sum: &mut Launches, more: &Launches) {
    fn widen<T: Copy, K: Ord>(span: (T, T), more: (T, T), key: impl Fn(&T) -> K) -> (T, T) {
        (std::cmp::min_by_key(span.0, more.0, &key), std::cmp::max_by_key(span.1, more.1, &key))
    }
    let volume = |dims: &[u32; 3]| dims.iter().map(|&dim| u128::from(dim)).product::<u128>();
    let (count, refused) =
        (sum.count.saturating_add(more.count), sum.refused.saturating_add(more.refused));
    // Counts and shapes reach the recorder apart, so an event may bring only one of the two.
    let has_shapes = |launches: &Launches| volume(&launches.block.1) > 0;
    if !has_shapes(sum) {
        *sum = more.clone();
    } else if has_shapes(more) {
        sum.grid = widen(sum.grid, more.grid, volume);
        sum.block = widen(sum.block, more.block, volume);
        sum.dynamic_shared = widen(sum.dynamic_shared, more.dynamic_shared, |&bytes| bytes);
        sum.dynamic_shared_limit = more.dynamic_shared_limit;
        let both = sum.occupancy.into_iter().chain(more.occupancy);
        sum.occupancy = both.min_by_key(|occupancy: &Occupancy| occupancy.warps);
    }
    (sum.count, sum.refused) = (count, refused);
}
