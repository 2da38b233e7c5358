//! A GPU heap profiler and terminal visualizer. `docs/architecture.md` shows how the parts fit.
//!
//! The library serves the `gpuheap-top` binary and its tests; it is not a stable interface.

#![warn(clippy::undocumented_unsafe_blocks)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("gpuheap-top runs on x86-64 Linux with glibc");

pub mod event;
pub mod image;
pub mod wire;

// It replaces `dlsym`, so it must never be linked into the viewer.
#[cfg(all(feature = "agent", not(feature = "viewer")))]
mod agent;

#[cfg(feature = "viewer")]
pub mod cli;
#[cfg(feature = "viewer")]
pub mod collect;
#[cfg(feature = "viewer")]
pub mod export;
#[cfg(feature = "viewer")]
pub mod findings;
#[cfg(feature = "viewer")]
pub mod import;
#[cfg(feature = "viewer")]
pub mod launch;
#[cfg(feature = "viewer")]
pub mod model;
#[cfg(feature = "viewer")]
pub mod report;
#[cfg(feature = "viewer")]
pub mod trace;
#[cfg(feature = "viewer")]
pub mod tui;
#[cfg(feature = "viewer")]
pub mod units;
#[cfg(feature = "viewer")]
pub mod whatif;
#[cfg(feature = "viewer")]
pub mod workload;
