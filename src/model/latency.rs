//! A distribution of durations.

use serde::{Deserialize, Serialize};

use super::prefetch;
use super::scale::Scale;
use crate::event::Nanos;

/// Quantiles are within 1%, or 7% if it is coarse; the count, sum and maximum are exact. Empty, it
/// takes no memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Latency {
    /// By bin, up to the last that has any.
    counts: Vec<u64>,
    coarse: bool,
    total: Nanos,
    max: Nanos,
}

impl Latency {
    pub(super) const EMPTY: Self = Self { counts: Vec::new(), coarse: false, total: 0, max: 0 };

    /// An eighth of the size, for where there are so many that they would not fit the processor's cache.
    pub(super) fn coarse() -> Self {
        Self { coarse: true, ..Self::default() }
    }

    #[inline]
    pub fn record(&mut self, duration: Nanos) {
        self.count_in(duration, 1);
        self.total = self.total.saturating_add(duration);
        self.max = self.max.max(duration);
    }

    #[inline]
    pub(super) fn prefetch(&self, duration: Nanos) {
        self.counts.get(self.scale().bin(duration)).map(prefetch);
    }

    pub fn merge(&mut self, other: &Self) {
        for (duration, count) in other.bins() {
            self.count_in(duration, count);
        }
        self.total = self.total.saturating_add(other.total);
        self.max = self.max.max(other.max);
    }

    #[inline]
    fn scale(&self) -> Scale {
        Scale { bits: if self.coarse { 4 } else { 7 } }
    }

    #[inline]
    fn count_in(&mut self, duration: Nanos, count: u64) {
        let bin = self.scale().bin(duration);
        if bin >= self.counts.len() {
            std::hint::cold_path();
            self.counts.resize(bin + 1, 0);
        }
        self.counts[bin] = self.counts[bin].saturating_add(count);
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().copied().fold(0, u64::saturating_add)
    }

    pub fn total(&self) -> Nanos {
        self.total
    }

    pub fn max(&self) -> Option<Nanos> {
        (!self.counts.is_empty()).then_some(self.max)
    }

    pub fn quantile(&self, quantile: f64) -> Option<Nanos> {
        let mut left = (quantile * self.count() as f64).ceil() as u64;
        let (duration, _) = self.bins().find(|&(_, count)| {
            left = left.saturating_sub(count);
            left == 0
        })?;
        Some(duration.min(self.max))
    }

    /// `(longest duration, count)` of each bin that has any, shortest first.
    pub fn bins(&self) -> impl Iterator<Item = (Nanos, u64)> {
        let filled = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        filled.map(|(bin, &count)| (self.scale().bounds(bin).1, count))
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
        let Latency { coarse, total, max, .. } = latency;
        Self { bins: latency.bins().collect(), coarse, total, max }
    }
}

impl From<Saved> for Latency {
    fn from(Saved { bins, coarse, total, max }: Saved) -> Self {
        let mut latency = Self { counts: Vec::new(), coarse, total, max };
        // Longest first, so that the list grows once.
        for (duration, count) in bins.into_iter().rev() {
            latency.count_in(duration, count);
        }
        latency
    }
}
