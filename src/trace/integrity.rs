//! How much of a run a trace holds, and how to say so.

use super::Trace;
use crate::event::Gap;
use crate::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integrity {
    Whole,
    /// A recorder still writes it.
    Growing,
    CutShort,
    /// Only what lies before this byte is used.
    Damaged(u64),
}

impl Integrity {
    /// What to tell someone who reads the figures.
    fn warning(self) -> Option<String> {
        match self {
            Self::Whole => None,
            Self::Growing => Some("the trace is still being recorded".into()),
            Self::CutShort => {
                Some("the trace was cut short; this is the part that is there".into())
            }
            Self::Damaged(at) => {
                Some(format!("the trace is damaged at byte {at}; this is the part before"))
            }
        }
    }
}

impl Trace {
    pub const INHERITED_DAMAGE: &str = "its source was cut short or damaged";

    /// Neither this file nor one that it was made from is cut short, damaged or still growing.
    pub fn is_whole(&self) -> bool {
        self.integrity() == Integrity::Whole && !self.catalog().recording.incomplete
    }

    /// Why it is not whole, unless it is, or a warning in its catalog says so.
    pub fn damage(&self) -> Option<String> {
        let inherited = || Self::INHERITED_DAMAGE.into();
        let tells =
            |warning: &String| warning.contains("cut short") || warning.contains("is damaged");
        let is_untold =
            self.catalog().recording.incomplete && !self.catalog().warnings.iter().any(tells);
        self.integrity().warning().or_else(|| is_untold.then(inherited))
    }

    /// What whoever reads its figures must know, given the calls that it has `lost`.
    pub fn warnings(&self, lost: u64) -> Vec<String> {
        let empty = self.catalog().processes.is_empty().then(|| Gap::NOTHING_RECORDED.into());
        let lost = (lost > 0).then(|| {
            format!(
                "{}; figures after the gap are inferred, and raise no leak or bad_free",
                units::lost_calls(lost)
            )
        });
        let own = [self.damage(), empty, lost].into_iter().flatten();
        own.chain(self.catalog().warnings.iter().cloned()).collect()
    }
}
