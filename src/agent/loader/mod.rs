//! Dealings with the dynamic loader: the look-ups that hand out hooks, and the modules that are loaded.

#[macro_use]
pub mod interpose;

mod dynamic;
mod fork_gate;
pub mod lookup;
pub mod modules;
mod rebind;
pub mod symbols;
