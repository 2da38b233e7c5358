//! Modules, launches and the in-kernel heap.

mod costs;
mod graphs;
mod handles;
mod heap;
mod images;
mod kernels;
mod launches;
mod linker;
mod lookups;
mod modules;
mod shapes;
mod source;

use super::contexts::Context;
use super::hook::Hook;

pub use graphs::{graph_destroyed, graph_instantiated, launching_graph};
pub use heap::follow_notes;

pub static TABLES: &[&[&Hook]] =
    &[modules::HOOKS, lookups::HOOKS, launches::HOOKS, graphs::HOOKS, costs::HOOKS];

/// The driver has destroyed the context; the recorder hears of it next.
pub fn context_ended(context: &'static Context) {
    forget_handles();
    kernels::context_ended(context);
    images::context_ended(context);
    heap::context_ended(context);
}

/// The driver may now give the handles of some functions to others.
fn forget_handles() {
    handles::forget();
    lookups::forget_handles();
}
