//! The kernels of one name, in a report.

use serde::Serialize;

use super::heap::Latencies;
use crate::event::Occupancy;
use crate::model::{Counts, KernelUse};

#[derive(Serialize)]
pub struct KernelReport {
    pub name: String,
    pub launches: u64,
    pub refused: u64,
    pub registers: u32,
    pub local_bytes: u32,
    pub static_shared: u32,
    pub dynamic_shared_min: u32,
    pub dynamic_shared_max: u32,
    pub dynamic_shared_limit: u32,
    pub grid_max: [u32; 3],
    pub block_max: [u32; 3],
    pub occupancy: Option<Occupancy>,
    pub uncovered: Option<String>,
    pub heap_call_lines: Vec<(String, u32)>,
    #[serde(flatten)]
    pub counts: Counts,
    pub possible_calls: u64,
    pub latency: Latencies,
}

impl KernelReport {
    pub fn new(kernel: KernelUse) -> Self {
        let KernelUse { info, launches, heap_calls, possible_calls, .. } = kernel;
        Self {
            name: info.name,
            launches: launches.count,
            refused: launches.refused,
            registers: info.registers,
            local_bytes: info.local_bytes,
            static_shared: info.static_shared,
            dynamic_shared_min: launches.dynamic_shared.0,
            dynamic_shared_max: launches.dynamic_shared.1,
            dynamic_shared_limit: launches.dynamic_shared_limit,
            grid_max: launches.grid.1,
            block_max: launches.block.1,
            occupancy: launches.occupancy,
            uncovered: info.uncovered,
            heap_call_lines: info.heap_call_lines,
            counts: heap_calls.counts,
            possible_calls,
            latency: Latencies::new(&heap_calls.alloc, &heap_calls.free),
        }
    }
}
