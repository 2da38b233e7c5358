//! A heap's distributions of call durations and lifetimes.

use serde::{Deserialize, Serialize};

use super::{Latency, buckets, prefetch};
use crate::event::{Api, HeapId, Nanos};

#[derive(Clone, Copy, Debug)]
pub enum Timing {
    /// These three are of a bucket.
    Alloc(usize),
    Free(usize),
    /// From allocation to free, of the blocks that were freed.
    Lifetime(usize),
    /// Failed calls included.
    Call(Api),
}

/// In the order of [`Timing::place`], up to the last that has any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timings(Vec<Latency>);

impl Timing {
    #[inline]
    fn place(self) -> usize {
        match self {
            Self::Call(api) => api as usize,
            Self::Alloc(bucket) => CALLS + 3 * bucket,
            Self::Free(bucket) => CALLS + 3 * bucket + 1,
            Self::Lifetime(bucket) => CALLS + 3 * bucket + 2,
        }
    }
}

/// Leaves room for more functions, which must not move what a saved summary holds.
const CALLS: usize = 32;
const _: () = assert!(Api::ALL.len() <= CALLS && CALLS + 3 * buckets::COUNT <= u16::MAX as usize);

impl Timings {
    pub fn of(&self, timing: Timing) -> &Latency {
        self.0.get(timing.place()).unwrap_or(const { &Latency::EMPTY })
    }

    /// The functions that were timed.
    pub fn calls(&self) -> impl Iterator<Item = (Api, &Latency)> {
        let all = Api::ALL.iter().map(|&api| (api, self.of(Timing::Call(api))));
        all.filter(|(_, latency)| latency.max().is_some())
    }

    /// Of all the calls that free, or of all the others.
    pub fn merged(&self, frees: bool) -> Latency {
        let mut all = Latency::default();
        self.calls().filter(|(api, _)| api.frees() == frees).for_each(|(_, own)| all.merge(own));
        all
    }
}

/// Durations that wait to be counted. With many heaps each count misses the processor's caches
/// twice, and the misses of a batch overlap.
#[derive(Clone, Debug, Default)]
pub(super) struct Uncounted(Vec<(HeapId, u16, Nanos)>);

impl Uncounted {
    /// `timings` are the heap's.
    #[inline(always)]
    pub fn push(&mut self, heap: HeapId, timings: &Timings, timing: Timing, duration: Nanos) {
        timings.0.get(timing.place()).map(prefetch);
        self.0.push((heap, timing.place() as u16, duration));
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.0.len() >= 256
    }

    /// `heaps` is indexed by heap id.
    pub fn count_in(&mut self, heaps: &mut [impl AsMut<Timings>]) {
        /// The counts of so many stay in the cache.
        const FEW_HEAPS: usize = 8;
        if heaps.len() > FEW_HEAPS {
            for &(heap, place, duration) in &self.0 {
                heaps[heap.index()]
                    .as_mut()
                    .0
                    .get(usize::from(place))
                    .inspect(|it| it.prefetch(duration));
            }
        }
        for (heap, place, duration) in self.0.drain(..) {
            let Timings(all) = heaps[heap.index()].as_mut();
            while all.len() <= place.into() {
                std::hint::cold_path();
                all.push(if all.len() < CALLS { Latency::default() } else { Latency::coarse() });
            }
            all[usize::from(place)].record(duration);
        }
    }
}
