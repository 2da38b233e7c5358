//! Distributions of durations, reduced to what a screen can show.

use crate::event::{Api, Nanos};
use crate::model::{HeapSummary, Latency, Timing, buckets};

#[derive(Clone)]
pub struct Spread {
    pub count: u64,
    pub total: Nanos,
    /// As [`Spread::MARKS`] names them.
    pub marks: [Nanos; 4],
    /// `(log10 of the duration, count)`, shortest first.
    pub bins: Vec<(f64, u64)>,
}

impl Spread {
    pub const MARKS: [&str; 4] = ["p50", "p99", "p99.9", "max"];
    const BINS_PER_DECADE: f64 = 128.0;

    pub fn of(latency: &Latency) -> Option<Self> {
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| latency.quantile(quantile));
        let marks = [p50?, p99?, p999?, latency.max()?];
        let mut bins: Vec<(f64, u64)> = Vec::new();
        for (duration, count) in latency.bins() {
            let place = Self::place(duration.min(marks[3]));
            match bins.last_mut() {
                Some((last, sum)) if (place - *last) * Self::BINS_PER_DECADE < 1.0 => {
                    *sum = sum.saturating_add(count);
                }
                _ => bins.push((place, count)),
            }
        }
        Some(Self { count: latency.count(), total: latency.total(), marks, bins })
    }

    /// Where a duration lies on the logarithmic axis.
    pub fn place(duration: Nanos) -> f64 {
        (duration.max(1) as f64).log10()
    }
}

pub struct Latencies {
    pub by_call: Vec<(Api, Spread)>,
    /// The bucket, and "alloc" or "free".
    pub by_bucket: Vec<(usize, &'static str, Spread)>,
}

impl Latencies {
    pub fn of(heap: &HeapSummary) -> Self {
        let by_call =
            heap.timings.calls().filter_map(|(api, calls)| Some((api, Spread::of(calls)?)));
        let by_bucket = (0..buckets::COUNT).flat_map(|index| {
            let both = [("alloc", Timing::Alloc(index)), ("free", Timing::Free(index))].into_iter();
            both.filter_map(move |(verb, timing)| {
                Some((index, verb, Spread::of(heap.timings.of(timing))?))
            })
        });
        Self { by_call: by_call.collect(), by_bucket: by_bucket.collect() }
    }
}
