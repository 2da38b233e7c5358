//! Makes a known number of calls, for `doctor` to find in its trace.

use anyhow::Result;

use super::gpu::{Gpu, Nodes};

const BUFFERS: u64 = 10;
/// Allocations; the table of nodes is one.
pub const HOST_ALLOCS: u64 = BUFFERS + 1;
pub const KERNEL_ALLOCS: u64 = Nodes::COUNT as u64;

pub(super) fn run(gpu: &Gpu) -> Result<()> {
    for _ in 0..BUFFERS {
        gpu.free(gpu.alloc(1 << 20)?)?;
    }
    let nodes = gpu.nodes()?;
    gpu.grow(&nodes, 0)?;
    gpu.prune(&nodes, u32::MAX)
}
