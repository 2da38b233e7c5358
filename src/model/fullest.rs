//! The moment that stands for an in-kernel heap's running out.

use serde::{Deserialize, Serialize};

use super::{Heap, Moment};
use crate::event::{Action, Caller, Fact};

/// The highest fill in the launch that had the first NULL. Calls are recorded as they return, and a
/// NULL returns sooner than the calls that took the last room, so the fill at its record says little.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Fullest {
    grid: u64,
    used: u64,
    moment: Moment,
    has_failed: bool,
    /// Its context is gone, and the next one numbers its launches anew.
    is_final: bool,
}

impl Fullest {
    #[inline]
    pub fn observe(&mut self, action: &Action, heap: &Heap, now: Moment) {
        if let Some(Fact::Cleared { .. }) = action.fact() {
            *self =
                if self.has_failed { Self { is_final: true, ..*self } } else { Self::default() };
        }
        let Some(Caller::Gpu(thread)) = action.call().map(|call| call.caller) else { return };
        if !self.has_failed && thread.grid != self.grid {
            *self = Self { grid: thread.grid, ..Self::default() };
        }
        if self.is_final || thread.grid != self.grid {
            return;
        }
        let fails_first = !self.has_failed && matches!(action.fact(), Some(Fact::Failed(_)));
        self.has_failed |= fails_first;
        let used = heap.contents.used;
        if used > self.used || (fails_first && used == self.used) {
            (self.used, self.moment) = (used, now);
        }
    }

    /// With the used bytes then. None until a kernel has got a NULL.
    pub fn moment(&self) -> Option<(Moment, u64)> {
        self.has_failed.then_some((self.moment, self.used))
    }
}
