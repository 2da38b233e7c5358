//! The recorder's process: it drains the agents' rings, turns their records into one ordered history
//! and writes the trace.

mod device;
mod frameworks;
mod history;
mod host;
mod nvml;
mod process;
mod recorder;
mod stacks;

pub use nvml::load_nvml;
pub use recorder::{Options, process_state, run};
