//! What the agent and the recorder say to each other. Both come from one build, so nothing here is
//! versioned; but the recorder trusts none of it, since the program may scribble on its own memory.

pub mod device;
pub mod frameworks;
mod mapping;
mod note;
mod record;
pub mod ring;
pub mod socket;
pub mod stacks;

pub use mapping::SharedMemory;
pub use note::{Card, Note};
pub use record::{Op, Record};

use crate::event::Nanos;

/// The environment through which the launcher configures the agent.
pub mod env {
    /// The name of the recorder's socket, in the abstract namespace.
    pub const SOCKET: &str = "GPUHEAP_TOP_SOCKET";
    /// A value of `--stacks`.
    pub const STACKS: &str = "GPUHEAP_TOP_STACKS";
    /// Set for `--capture cupti`: the path of libcupti, or empty to look for it.
    pub const CUPTI: &str = "GPUHEAP_TOP_CUPTI";
    /// Set under the live view: the inode of the file that stands in for the command's terminal.
    pub const LOG: &std::ffi::CStr = c"GPUHEAP_TOP_LOG";

    /// The process's rank, as torchrun, MPI or Slurm gives it; the innermost launcher first.
    pub fn rank() -> Option<u32> {
        ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok()?.parse().ok())
    }
}

/// The unit in which the driver takes device memory.
pub const DRIVER_PAGE: u64 = 2 << 20;

/// The clock of every time on the wire.
#[inline]
pub fn now() -> Nanos {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
