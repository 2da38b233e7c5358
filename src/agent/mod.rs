//! The library inside the profiled program. It stamps records into shared memory and leaves all
//! else to the recorder. It starts no thread, keeps no descriptor and never initialises CUDA.

#[macro_use]
mod hook;
#[macro_use]
mod loader;

mod calls;
mod clock;
mod contexts;
mod cupti;
mod device;
mod driver;
mod frameworks;
mod guard;
mod ledger;
mod line_buffer;
mod memory;
mod per_process;
mod session;
mod stacks;
mod table;

/// Every hooked driver function.
fn hooks() -> impl Iterator<Item = &'static hook::Hook> {
    let tables = calls::TABLES.iter().chain(device::TABLES);
    loader::lookup::HOOKS.iter().chain(tables.copied().flatten()).copied()
}
