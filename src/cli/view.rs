//! The forms without a subcommand: the live view and the replay.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::capture::CaptureArgs;
use super::{record, report};
use crate::launch::Plan;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,
    /// Traces, PyTorch snapshots or RMM logs to replay as one
    #[arg(value_name = "FILE", conflicts_with = "command")]
    files: Vec<PathBuf>,
    /// The program to run under the live view, and its arguments
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if !args.command.is_empty() {
        return live(&args.capture.plan(args.command));
    }
    if args.files.is_empty() || args.capture != CaptureArgs::default() {
        bail!("put the command to run after `--`, as in: gpuheap-top -o app.ghtrace -- ./app");
    }
    replay(args.files)
}

/// With no terminal it acts as `record`.
pub fn live(plan: &Plan) -> Result<ExitCode> {
    record::record(plan)
}

/// With no terminal it acts as `report`.
pub fn replay(files: Vec<PathBuf>) -> Result<ExitCode> {
    report::run(report::Args::of(files))
}
