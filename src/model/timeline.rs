//! A heap's size over time, in a bounded number of points.

use serde::{Deserialize, Serialize};

use crate::event::Nanos;

/// A heap's bytes at one moment. Unlike [`Figures`](super::Figures) it always has `used`: where the
/// source lacks that, it is the requested bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    pub used: u64,
    pub pending: u64,
    pub reserved: Option<u64>,
    pub idle: Option<u64>,
}

impl Level {
    pub fn stranded(&self) -> Option<u64> {
        let rest = self.reserved?.saturating_sub(self.idle?);
        Some(rest.saturating_sub(self.used).saturating_sub(self.pending))
    }
}

/// A stretch of time in which the heap changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    /// Of the first and last change.
    pub start: Nanos,
    pub end: Nanos,
    /// At the stretch's most used moment, so that no spike is averaged away.
    pub high: Level,
    /// Holds until the next point.
    pub last: Level,
}

impl Point {
    #[inline(always)]
    fn absorb(&mut self, next: &Self) {
        if next.high.used >= self.high.used {
            self.high = next.high;
        }
        (self.end, self.last) = (next.end, next.last);
    }
}

/// Keeps every change while there are few, and merges ever longer stretches after that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    points: Vec<Point>,
    /// Changes whose times agree above this many low bits share a point.
    shift: u32,
}

impl Timeline {
    const MAX_POINTS: usize = 2048;

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The length of the stretches. For a closer look, replay a range into a timeline of its own.
    pub fn resolution(&self) -> Nanos {
        1 << self.shift.min(63)
    }

    #[inline(always)]
    pub fn push(&mut self, time: Nanos, level: Level) {
        let point = Point { start: time, end: time, high: level, last: level };
        let resolution = self.resolution();
        match self.points.last_mut() {
            Some(last) if last.start ^ time < resolution => last.absorb(&point),
            _ => {
                self.points.push(point);
                self.thin_out();
            }
        }
    }

    #[inline(never)]
    fn thin_out(&mut self) {
        while self.points.len() > Self::MAX_POINTS && self.shift < 63 {
            self.shift += 1;
            let resolution = self.resolution();
            self.points.dedup_by(|next, kept| {
                let together = kept.start ^ next.start < resolution;
                if together {
                    kept.absorb(next);
                }
                together
            });
        }
    }
}
