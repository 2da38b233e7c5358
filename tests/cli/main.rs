//! The binary as users run it, against the stand-in driver of `tests/standin`. One crate, so that it
//! links once.

mod calls;
mod commands;
mod device;
mod export;
mod findings;
mod frameworks;
mod fuzzed;
mod hazards;
mod import;
mod install;
mod loader;
mod processes;
mod record;
mod recordings;
mod report;
mod soak;
mod stacks;
mod support;
mod survival;
mod untrusted;
mod view;
mod whatif;
