//! How many definitions of each kind a trace may hold.

use super::{Error, Result};
use crate::event::Definition;

pub const MAX_HEAPS: usize = 1 << 15;

/// Counts a trace's definitions.
#[derive(Clone, Debug, Default)]
pub struct Limits([usize; 8]);

impl Limits {
    /// With room left for a warning about each limit.
    pub fn sparing() -> Self {
        let mut limits = Self::default();
        limits.0[0] = limits.0.len();
        limits
    }

    pub fn admit(&mut self, definition: &Definition) -> Result<()> {
        let (kind, what, limit) = match definition {
            Definition::Recording(_) => return Ok(()),
            Definition::Setting(_) | Definition::Warning(_) => {
                (0, "settings and warnings", 1 << 20)
            }
            Definition::Heap(_) => (1, "heaps", MAX_HEAPS),
            Definition::Device(_) => (2, "devices of processes", 1 << 15),
            Definition::Process(_) => (3, "processes", 1 << 18),
            Definition::Kernel(_) => (4, "kernels", 1 << 21),
            Definition::KernelSet(_) => (5, "kernels", 1 << 21),
            Definition::Frame(_) => (6, "frames", 1 << 22),
            Definition::Stack(..) => (7, "stacks", 1 << 24),
        };
        self.0[kind] += 1;
        if self.0[kind] > limit { Err(Error::TooLarge { what, limit }) } else { Ok(()) }
    }
}
