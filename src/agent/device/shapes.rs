//! The extremes among one kernel's launches, and the occupancy that they allow.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::kernels::attribute;
use crate::agent::driver::sys::{self, CUdevice, CUdevice_attribute, CUfunction};
use crate::agent::driver::{driver, query};
use crate::event::{Launches, Occupancy, OccupancyBound};

const WARP: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
}

impl Shape {
    fn threads(&self) -> u32 {
        volume(self.block) as u32
    }

    #[inline]
    fn threads_and_shared(&self) -> u64 {
        u64::from(self.threads()) << 32 | u64::from(self.shared)
    }
}

#[inline]
fn volume(dims: [u32; 3]) -> u64 {
    dims.into_iter().fold(1, |volume, dim| volume.saturating_mul(dim.into()))
}

/// Shapes that tell nothing new, known without a lock. Each field holds on its own, however stale.
#[derive(Default)]
pub struct Familiar {
    least_blocks: AtomicU64,
    most_blocks: AtomicU64,
    threads_and_shared: AtomicU64,
}

impl Familiar {
    #[inline]
    pub fn has(&self, shape: Shape) -> bool {
        let least = self.least_blocks.load(Relaxed);
        least != 0
            && (least..=self.most_blocks.load(Relaxed)).contains(&volume(shape.grid))
            && self.threads_and_shared.load(Relaxed) == shape.threads_and_shared()
    }

    pub fn follow(&self, shapes: &Shapes, latest: Shape) {
        self.least_blocks.store(volume(shapes.launches.grid.0), Relaxed);
        self.most_blocks.store(volume(shapes.launches.grid.1), Relaxed);
        self.threads_and_shared.store(latest.threads_and_shared(), Relaxed);
    }
}

#[derive(Default)]
pub struct Shapes {
    /// Its `count` only says whether there has been a launch.
    pub launches: Launches,
    /// For each number of warps in a block, the most dynamic shared memory whose occupancy is known.
    /// Less can only do better.
    measured: [Option<u32>; 32],
}

impl Shapes {
    /// True if the shape tells anything new.
    pub fn widen(&mut self, shape: Shape) -> bool {
        fn widen<T: Copy>(span: &mut (T, T), value: T, key: impl Fn(T) -> u64) -> bool {
            let end = if key(value) < key(span.0) {
                &mut span.0
            } else if key(value) > key(span.1) {
                &mut span.1
            } else {
                return false;
            };
            *end = value;
            true
        }
        let Launches { count, grid, block, dynamic_shared, .. } = &mut self.launches;
        if std::mem::replace(count, 1) == 0 {
            (*grid, *block) = ((shape.grid, shape.grid), (shape.block, shape.block));
            *dynamic_shared = (shape.shared, shape.shared);
        }
        widen(grid, shape.grid, volume)
            | widen(block, shape.block, volume)
            | widen(dynamic_shared, shape.shared, u64::from)
            | (*self.measured(shape) < Some(shape.shared))
    }

    fn measured(&mut self, shape: Shape) -> &mut Option<u32> {
        &mut self.measured[(shape.threads().div_ceil(WARP).clamp(1, 32) - 1) as usize]
    }

    pub fn measure(&mut self, function: CUfunction, device: u32, shape: Shape) {
        if *self.measured(shape) >= Some(shape.shared) {
            return;
        }
        *self.measured(shape) = Some(shape.shared);
        self.launches.dynamic_shared_limit = shared_limit(function);
        let both = self.launches.occupancy.into_iter().chain(occupancy(function, device, shape));
        self.launches.occupancy = both.min_by_key(|occupancy| occupancy.warps);
    }

    pub fn refuse(&mut self, function: CUfunction, shape: Shape) {
        self.launches.dynamic_shared_limit = shared_limit(function);
        self.launches.refused += u64::from(shape.shared > self.launches.dynamic_shared_limit);
    }
}

fn shared_limit(function: CUfunction) -> u32 {
    attribute(function, sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
}

/// The driver says how many blocks fit, but not why.
fn occupancy(function: CUfunction, device: u32, shape: Shape) -> Option<Occupancy> {
    let (threads, limit) = (shape.threads(), |name| device_attribute(device, name));
    // SAFETY: the driver writes one number, and has accepted the function.
    let blocks = unsafe {
        query(|out| {
            driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
                out,
                function,
                threads as i32,
                shape.shared as usize,
            )
        })?
    } as u32;
    let block_warps = threads.div_ceil(WARP);
    let max_warps = limit(sys::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / WARP;
    // Each quarter of a multiprocessor has its own registers, and gives them out 8 a thread.
    let per_warp =
        attribute(function, sys::CU_FUNC_ATTRIBUTE_NUM_REGS).max(1).next_multiple_of(8) * WARP;
    let by_registers =
        limit(sys::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR) / 4 / per_warp * 4;

    let with_one_more = (blocks + 1) * block_warps;
    let bound = if with_one_more > max_warps {
        OccupancyBound::Warps
    } else if blocks >= limit(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR) {
        OccupancyBound::Blocks
    } else if with_one_more > by_registers {
        OccupancyBound::Registers
    } else {
        OccupancyBound::SharedMemory
    };
    Some(Occupancy { warps: blocks * block_warps, max_warps, bound })
}

/// Zero if the driver does not say.
pub fn device_attribute(device: u32, name: CUdevice_attribute) -> u32 {
    // SAFETY: the driver writes one number.
    unsafe { query(|out| driver().cuDeviceGetAttribute(out, name, device as CUdevice)) }
        .unwrap_or(0) as u32
}

/// The most threads that the device runs at once.
pub fn resident_threads(device: u32) -> u64 {
    [
        sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        sys::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
    ]
    .into_iter()
    .map(|name| u64::from(device_attribute(device, name)))
    .product()
}
