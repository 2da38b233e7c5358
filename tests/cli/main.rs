//! The binary as users run it, against the stand-in driver of `tests/standin`. One crate, so that it
//! links once.

mod calls;
mod commands;
mod device;
mod export;
mod findings;
mod frameworks;
mod hazards;
mod import;
mod loader;
mod processes;
mod record;
mod recordings;
mod report;
mod soak;
mod stacks;
mod support;
mod survival;
mod view;
mod whatif;
