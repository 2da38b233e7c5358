//! What the simulations of one heap came to, and which of them is best.

use serde::Serialize;

use super::Config;
use crate::event::{HeapId, HeapKind};

#[derive(Clone, Debug)]
pub struct Outcome {
    pub heap: HeapId,
    pub kind: HeapKind,
    pub recorded: Recorded,
    /// The limit that the simulations ran under.
    pub memory: Option<u64>,
    /// The run hit a limit that the trace does not state, so `memory` is the most that it held.
    pub memory_inferred: bool,
    /// In the order asked for; after a search, the best first.
    pub predictions: Vec<Prediction>,
}

/// The real run, for comparison.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Recorded {
    pub peak_requested: u64,
    pub peak_reserved: Option<u64>,
    pub driver_calls: Option<u64>,
    /// Requests refused for lack of memory.
    pub failed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Prediction {
    pub config: Config,
    pub peak_reserved: u64,
    /// The times that it takes memory from the driver or gives some back.
    pub driver_calls: u64,
    /// Whether every request is served, those that failed in the recording too. Unknown without
    /// a limit, or above one that is only inferred.
    pub fits: Option<bool>,
}

impl Outcome {
    pub const OMITTED: &str = "refused requests are left out, since the trace does not tell what limit \
        they met; `whatif --memory` gives one";

    pub fn omits_failures(&self) -> bool {
        self.recorded.failed > 0 && self.memory.is_none()
    }

    /// The bytes over the recorded peak. A run that is refused memory stops short of its own.
    pub fn change(&self, prediction: &Prediction) -> Option<i64> {
        let recorded = self.recorded.peak_reserved.filter(|_| prediction.fits != Some(false))?;
        Some(prediction.peak_reserved.wrapping_sub(recorded) as i64)
    }

    pub fn find(&self, config: &Config) -> Option<&Prediction> {
        self.predictions.iter().find(|prediction| prediction.config == *config)
    }

    /// The bytes under the recorded peak, if there are any.
    pub fn saving(&self, prediction: &Prediction) -> Option<u64> {
        self.recorded
            .peak_reserved?
            .checked_sub(prediction.peak_reserved)
            .filter(|&bytes| bytes > 0)
    }

    pub fn none_fits(&self) -> bool {
        self.predictions.iter().all(|each| each.fits == Some(false))
    }

    /// What to say where there is no [`Outcome::best`].
    pub fn no_gain(&self) -> String {
        let calls = if self.kind == HeapKind::Torch { "" } else { " or driver calls" };
        format!(
            "No setting beats the recorded run's peak{calls}. Memory that stays pinned after the \
             peak is not compared."
        )
    }

    /// None if nothing beats the recorded run.
    pub fn best(&self) -> Option<&Prediction> {
        let best = &self.predictions[self.choose()?];
        let Recorded { peak_reserved, driver_calls, failed, .. } = self.recorded;
        let is_smaller = peak_reserved.is_none_or(|peak| best.peak_reserved < peak - peak / 100);
        let is_quieter =
            driver_calls.is_some_and(|calls| best.driver_calls <= calls / 2 && calls >= 20);
        let overran = failed > 0 || self.memory.is_some_and(|memory| peak_reserved > Some(memory));
        let mends = overran && best.fits == Some(true);
        // A run that is refused memory holds less for that reason alone.
        let is_smaller = is_smaller && best.fits != Some(false);
        (mends || is_smaller || (is_quieter && self.kind != HeapKind::Torch)).then_some(best)
    }

    /// Of one heap's search, from those of its parts in their order.
    pub fn join(parts: Vec<Self>) -> Option<Self> {
        let mut whole = parts.into_iter().reduce(|mut whole, part| {
            whole.predictions.extend(part.predictions);
            whole
        })?;
        whole.rank();
        Some(whole)
    }

    pub(super) fn rank(&mut self) {
        let chosen = self.choose().map(|index| self.predictions[index].config);
        self.predictions.sort_by_key(|each| {
            (
                Some(each.config) != chosen,
                each.fits == Some(false),
                each.peak_reserved,
                each.driver_calls,
            )
        });
    }

    /// PyTorch caches already, so the aim is the least memory, and the simplest setting within the
    /// model's error of that. Other heaps are given a cache to save calls, at a modest cost in memory.
    fn choose(&self) -> Option<usize> {
        let any_fits = self.predictions.iter().any(|each| each.fits != Some(false));
        let fitting = self
            .predictions
            .iter()
            .enumerate()
            .filter(|(_, each)| !any_fits || each.fits != Some(false));
        let least = fitting.clone().map(|(_, each)| each.peak_reserved).min()?;
        let is_torch = self.kind == HeapKind::Torch;
        let allowed = least + if is_torch { least / 100 } else { least / 4 + (32 << 20) };
        let near = fitting.filter(|(_, each)| each.peak_reserved <= allowed);
        near.min_by_key(|(_, each)| if is_torch { 0 } else { each.driver_calls })
            .map(|(index, _)| index)
    }
}
