use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::import;
use crate::report::{At, Format, Report};

/// Say what happened in a trace, what it cost and how to mend it
#[derive(Default, clap::Args)]
pub struct Args {
    /// Traces, PyTorch snapshots or RMM logs to read as one
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The moment of the figures: peak, end, oom or a time such as 1.5s [default: the first OOM, else the peak]
    #[arg(long)]
    at: Option<At>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Overwrite OUT even if it is a trace
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn of(files: Vec<PathBuf>) -> Self {
        Self { files, ..Self::default() }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let report = Report::new(&import::open_verified(&args.files)?, args.at)?;
    output::write(args.output.as_deref(), &args.files, args.force, |out| {
        report.write(args.format, out)
    })?;
    Ok(ExitCode::SUCCESS)
}
