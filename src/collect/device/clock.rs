//! Places the GPU's times on the host's clock, without running anything on the GPU to compare them.

use crate::event::Nanos;

/// Two crystals drift apart by less than one part in this many.
const DRIFT: u64 = 10_000;

/// A call has happened by the time that it is read, so each reading bounds the difference between
/// the clocks. The tightest bound is off by the shortest delay with which the recorder ever looked.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// What to add to the GPU's time, and when that was last bounded.
    offset: Option<(i64, Nanos)>,
}

impl Clock {
    pub fn saw(&mut self, latest_gpu: Nanos, host: Nanos) {
        let bound = host.wrapping_sub(latest_gpu) as i64;
        let drifted = |(offset, then): (i64, Nanos)| {
            offset.saturating_add_unsigned(host.saturating_sub(then) / DRIFT)
        };
        self.offset = Some((self.offset.map_or(bound, drifted).min(bound), host));
    }

    #[inline]
    pub fn host(&self, gpu: Nanos) -> Nanos {
        self.offset.map_or(0, |(offset, _)| gpu.saturating_add_signed(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::Clock;

    #[test]
    fn the_promptest_reading_sets_the_offset_and_drift_loosens_it() {
        const GPU: u64 = 1_800_000_000_000_000_000;
        let mut clock = Clock::default();
        clock.saw(GPU, 5_000_000);
        clock.saw(GPU + 2_000_000, 6_000_000);
        assert_eq!(clock.host(GPU), 4_000_000);
        clock.saw(GPU + 3_000_000, 16_000_000);
        assert_eq!(clock.host(GPU), 4_001_000);
    }
}
