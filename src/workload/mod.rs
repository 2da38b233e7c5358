//! Built-in CUDA programs, which the binary runs in a child of its own.

mod gpu;
pub mod self_test;
mod server;

use std::ffi::OsString;
use std::io;

use anyhow::Result;
use clap::ValueEnum;

pub use gpu::{Machine, survey};

/// The hidden subcommand that runs one.
pub const COMMAND: &str = "__workload";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    Server,
    SelfTest,
}

impl Workload {
    pub fn run(self) -> Result<()> {
        let gpu = gpu::Gpu::open()?;
        match self {
            Self::Server => server::run(&gpu),
            Self::SelfTest => self_test::run(&gpu),
        }
    }

    /// The command line that runs it.
    pub fn command(self) -> io::Result<Vec<OsString>> {
        let name = self.to_possible_value().map(|value| value.get_name().into());
        Ok([std::env::current_exe()?.into(), COMMAND.into()].into_iter().chain(name).collect())
    }
}
