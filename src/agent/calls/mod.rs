//! The driver's memory calls, a family to a file. Each table serves both capture routes.

mod arrays;
mod blocks;
pub mod capture;
mod graphs;
mod lifecycle;
mod plain;
mod pools;
mod vmm;

use super::hook::Hook;

pub static TABLES: &[&[&Hook]] = &[
    plain::HOOKS,
    arrays::HOOKS,
    pools::HOOKS,
    vmm::HOOKS,
    capture::HOOKS,
    graphs::HOOKS,
    lifecycle::HOOKS,
];
