//! A distribution of durations.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::event::Nanos;

/// Quantiles are within 1%, or 7% if it is coarse; the count, sum and maximum are exact. Empty, it
/// takes no memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Latency {
    histogram: Option<Box<Histogram<u64>>>,
    coarse: bool,
    total: Nanos,
    max: Nanos,
}

impl Latency {
    /// An eighth of the size, for where there are so many that they would not fit the processor's cache.
    pub fn coarse() -> Self {
        Self { coarse: true, ..Self::default() }
    }

    pub fn record(&mut self, duration: Nanos) {
        self.count_in(duration, 1);
        self.total = self.total.saturating_add(duration);
        self.max = self.max.max(duration);
    }

    pub fn merge(&mut self, other: &Self) {
        for (duration, count) in other.bins() {
            self.count_in(duration, count);
        }
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
    }

    fn count_in(&mut self, duration: Nanos, count: u64) {
        let histogram = self.histogram.get_or_insert_with(|| {
            Box::new(
                Histogram::new(if self.coarse { 1 } else { 2 })
                    .expect("up to five digits are allowed"),
            )
        });
        if histogram.record_n(duration, count).is_err() {
            histogram.saturating_record_n(duration, count);
        }
    }

    pub fn count(&self) -> u64 {
        self.histogram.as_ref().map_or(0, |histogram| histogram.len())
    }

    pub fn total(&self) -> Nanos {
        self.total
    }

    pub fn max(&self) -> Option<Nanos> {
        self.histogram.as_ref().map(|_| self.max)
    }

    pub fn quantile(&self, quantile: f64) -> Option<Nanos> {
        Some(self.histogram.as_ref()?.value_at_quantile(quantile).min(self.max))
    }

    /// `(duration, count)` of each bin that has any, shortest first.
    pub fn bins(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let bins = self.histogram.iter().flat_map(|histogram| histogram.iter_recorded());
        bins.map(|bin| (bin.value_iterated_to(), bin.count_at_value()))
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    bins: Vec<(Nanos, u64)>,
    coarse: bool,
    total: Nanos,
    max: Nanos,
}

impl From<Latency> for Saved {
    fn from(latency: Latency) -> Self {
        Self {
            bins: latency.bins().collect(),
            coarse: latency.coarse,
            total: latency.total,
            max: latency.max,
        }
    }
}

impl From<Saved> for Latency {
    fn from(saved: Saved) -> Self {
        let mut latency =
            Self { histogram: None, coarse: saved.coarse, total: saved.total, max: saved.max };
        // Longest first, so that the histogram grows once.
        for (duration, count) in saved.bins.into_iter().rev() {
            latency.count_in(duration, count);
        }
        latency
    }
}
