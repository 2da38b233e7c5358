//! Built-in CUDA programs, which the binary runs in a child of its own.

use anyhow::{Result, bail};

/// The hidden subcommand that runs one.
pub const COMMAND: &str = "__workload";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    Fragment,
}

impl Workload {
    pub fn run(self) -> Result<()> {
        bail!("not built yet")
    }
}
