//! Starts a recorder and, with the agent preloaded, the user's command.

mod agent_file;
mod run;
mod signals;
mod staged;
mod trace_path;

pub use run::{Capture, Mode, Plan, RECORDER_COMMAND, Run, StackChoice};
pub use signals::{JOB_SIGNALS, exit_like, without_signals};
pub use staged::{refuse_if_growing, temporary_beside};
pub use trace_path::trace_path;

pub const NO_DRIVER: &str = "this machine has no CUDA driver (libcuda.so.1 was not found)";

/// Whether the loader can find a CUDA driver on this machine.
pub fn has_driver() -> bool {
    // SAFETY: loading the driver does not start it.
    unsafe { libloading::Library::new("libcuda.so.1") }.map(std::mem::forget).is_ok()
}

/// For a trace to which no process attached.
pub fn why_nothing_was_recorded() -> &'static str {
    if has_driver() {
        "the program never used CUDA (or it is setuid or statically linked, and cannot be hooked)"
    } else {
        NO_DRIVER
    }
}
