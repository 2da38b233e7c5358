//! The library inside the profiled program. It stamps records into shared memory and leaves all
//! else to the recorder. It starts no thread, keeps no descriptor and never initialises CUDA.

#[macro_use]
mod hook;
#[macro_use]
mod interpose;

mod calls;
mod clock;
mod contexts;
mod cupti;
mod device;
mod driver;
mod dynamic;
mod frameworks;
mod guard;
mod ledger;
mod lookup;
mod per_process;
mod rebind;
mod session;
mod stacks;
mod symbols;

/// Every hooked driver function.
fn hooks() -> impl Iterator<Item = &'static hook::Hook> {
    let tables = calls::TABLES.iter().chain(device::TABLES);
    lookup::HOOKS.iter().chain(tables.copied().flatten()).copied()
}
