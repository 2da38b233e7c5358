//! A heap's totals. `docs/terms.md` defines each.

use serde::{Deserialize, Serialize};

/// Bytes at one moment; `None` is unknown. Where all are known,
/// `reserved == used + pending + stranded + idle`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub live_blocks: u64,
    pub requested: Option<u64>,
    pub used: Option<u64>,
    pub pending: u64,
    pub stranded: Option<u64>,
    pub idle: Option<u64>,
    pub reserved: Option<u64>,
    /// Only a [`Survey`](super::Survey) finds this.
    pub largest_hole: Option<u64>,
    /// Some follow from a rule and not a measurement, or calls were lost before this moment.
    pub inferred: bool,
}

impl Figures {
    pub fn free(&self) -> Option<u64> {
        Some(self.reserved?.saturating_sub(self.used?).saturating_sub(self.pending))
    }

    /// `stranded / reserved`
    pub fn fragmentation(&self) -> Option<f64> {
        Some(ratio(self.stranded?, self.reserved?))
    }

    /// `1 - largest_hole / free`
    pub fn scatter(&self) -> Option<f64> {
        let free = self.free()?;
        Some(ratio(free.saturating_sub(self.largest_hole?), free))
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Calls so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub allocs: u64,
    pub frees: u64,
    pub failed: u64,
    pub bad_frees: u64,
}

impl Counts {
    /// Whether those from a file are no more calls than there were events, so that sums stay in range.
    pub fn fit(all: impl Iterator<Item = Self>, events: u64) -> bool {
        let each =
            all.flat_map(|counts| [counts.allocs, counts.frees, counts.failed, counts.bad_frees]);
        each.map(u128::from).sum::<u128>() <= events.into()
    }
    pub fn total(&self) -> u64 {
        self.allocs + self.frees + self.failed + self.bad_frees
    }
}

/// The most of each so far, each at its own moment; `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peak {
    pub requested: Option<u64>,
    pub used: Option<u64>,
    pub reserved: Option<u64>,
}
