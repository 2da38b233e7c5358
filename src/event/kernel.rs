//! Kernels, and their launches in aggregate.

use serde::{Deserialize, Serialize};

use super::{KernelId, ProcessId};

/// One kernel as it was loaded in one context. Reports merge kernels by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelInfo {
    pub process: ProcessId,
    pub device: u32,
    /// Demangled, without parameter types.
    pub name: String,
    /// Per thread.
    pub registers: u32,
    /// Per thread.
    pub local_bytes: u32,
    pub static_shared: u32,
    /// Why the kernel's heap calls are not recorded, if it may make some and they are not.
    pub uncovered: Option<String>,
    /// `(file, line)` of each heap call, where the module has line information.
    pub heap_call_lines: Vec<(String, u32)>,
}

/// The launches of one kernel since its last such event. Each pair is `(least, most)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launches {
    pub kernel: KernelId,
    pub count: u64,
    /// Refused for asking more shared memory than `dynamic_shared_limit`; not in `count`.
    pub refused: u64,
    /// The smallest and largest, by volume.
    pub grid: ([u32; 3], [u32; 3]),
    pub block: ([u32; 3], [u32; 3]),
    pub dynamic_shared: (u32, u32),
    pub dynamic_shared_limit: u32,
    /// Of the launch shape that fills a multiprocessor least.
    pub occupancy: Option<Occupancy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Occupancy {
    /// Resident on one multiprocessor.
    pub warps: u32,
    pub max_warps: u32,
    pub bound: OccupancyBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OccupancyBound {
    Warps,
    Registers,
    SharedMemory,
    Blocks,
}
