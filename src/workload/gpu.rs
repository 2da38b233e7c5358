//! The few driver calls that the workloads make.

use std::ffi::CString;

use anyhow::{Context, Result, anyhow, ensure};
use cudarc::driver::result::{self, DriverError, ctx, device, module, primary_ctx, stream};
use cudarc::driver::sys::{self, CUdeviceptr, CUfunction};

use crate::launch;

pub struct Machine {
    /// The newest CUDA that the driver supports, such as `(13, 0)`.
    pub cuda: (i32, i32),
    /// The name and size of each.
    pub cards: Vec<(String, u64)>,
}

/// Starts the driver, and makes no context. The error says why there is no usable GPU.
pub fn survey() -> Result<Machine> {
    // cudarc would panic without one.
    ensure!(launch::has_driver(), launch::NO_DRIVER);
    launch::without_signals(result::init)
        .map_err(|error| anyhow!("the CUDA driver finds no usable GPU ({:?})", error.0))?;
    let mut version = 0;
    // SAFETY: the driver writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let card = |ordinal| -> Result<_, DriverError> {
        let device = device::get(ordinal)?;
        // SAFETY: the driver has just given this device.
        Ok((device::get_name(device)?, unsafe { device::total_mem(device) }? as u64))
    };
    let cards = (0..device::get_count()?).map(card).collect::<Result<_, _>>()?;
    Ok(Machine { cuda: (version / 1000, version % 1000 / 10), cards })
}

/// A block of device memory. It is freed by hand, so that a trace shows where.
pub struct Buffer(CUdeviceptr);

/// The first GPU, with its context current on this thread.
pub struct Gpu {
    grow: CUfunction,
    prune: CUfunction,
}

/// A table with a slot for a node of the in-kernel heap for each of [`Nodes::COUNT`] threads.
pub struct Nodes(Buffer);

impl Nodes {
    const BLOCKS: u32 = 8;
    const THREADS: u32 = 128;
    pub const COUNT: u32 = Self::BLOCKS * Self::THREADS;
}

impl Gpu {
    pub fn open() -> Result<Self> {
        survey()?;
        let ptx = CString::new(include_str!("kernels.ptx"))?;
        // SAFETY: the context and the module are used as they are made, and never destroyed.
        unsafe {
            ctx::set_current(primary_ctx::retain(device::get(0)?)?)?;
            let module =
                module::load_data(ptx.as_ptr().cast()).context("cannot load the kernels")?;
            let kernel = |name: &std::ffi::CStr| module::get_function(module, name.into());
            Ok(Self { grow: kernel(c"grow_nodes")?, prune: kernel(c"prune_nodes")? })
        }
    }

    /// Inlined down to the driver, so that the caller is the site.
    #[inline(always)]
    pub fn alloc(&self, bytes: usize) -> Result<Buffer, DriverError> {
        // SAFETY: the memory is never read.
        unsafe { result::malloc_sync(bytes) }.map(Buffer)
    }

    #[inline(always)]
    pub fn free(&self, buffer: Buffer) -> Result<(), DriverError> {
        // SAFETY: the buffer is consumed, so it is freed once.
        unsafe { result::free_sync(buffer.0) }
    }

    pub fn nodes(&self) -> Result<Nodes> {
        let bytes = Nodes::COUNT as usize * size_of::<u64>();
        let slots = self.alloc(bytes)?;
        // SAFETY: the buffer has this size.
        unsafe { result::memset_d8_sync(slots.0, 0, bytes)? };
        Ok(Nodes(slots))
    }

    /// Fills the empty slots.
    pub fn grow(&self, nodes: &Nodes, seed: u32) -> Result<()> {
        Self::launch(self.grow, nodes, seed)
    }

    /// Empties the slots, but for every `spare`th.
    pub fn prune(&self, nodes: &Nodes, spare: u32) -> Result<()> {
        Self::launch(self.prune, nodes, spare)
    }

    fn launch(kernel: CUfunction, nodes: &Nodes, mut number: u32) -> Result<()> {
        let mut slots = nodes.0.0;
        let mut params = [(&raw mut slots).cast(), (&raw mut number).cast()];
        let (grid, block) = ((Nodes::BLOCKS, 1, 1), (Nodes::THREADS, 1, 1));
        // SAFETY: both kernels take these two parameters, and the table has a slot for each thread.
        unsafe { result::launch_kernel(kernel, grid, block, 0, stream::null(), &mut params)? };
        Ok(ctx::synchronize()?)
    }
}
