use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::capture::CaptureArgs;
use super::{progress, say};
use crate::launch::{self, Mode, Plan, Run};
use crate::report;
use crate::trace::Trace;

/// Record a command without a view; it keeps its input, output and exit status
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    record(&args.capture.plan(args.command))
}

pub fn record(plan: &Plan) -> Result<ExitCode> {
    let mut run = Run::start(plan, Mode::Foreground)?;
    let status = run.wait()?;
    conclude(run);
    Ok(launch::exit_like(status))
}

/// Waits for the trace of a command that has exited, and says what is in it.
pub fn conclude(run: Run) {
    let path = run.trace.clone();
    if let Err(error) = progress::during("finishing the trace", || run.finish()) {
        say(&format!("{} is incomplete: {error:#}", path.display()));
    }
    match summary(&path) {
        Ok(summary) => say(&summary),
        Err(error) => say(&format!("cannot read {}: {error:#}", path.display())),
    }
}

fn summary(path: &Path) -> Result<String> {
    let trace = Trace::open(path)?;
    if trace.catalog().processes.is_empty() && trace.is_whole() {
        return Ok(format!("{} is empty: {}", path.display(), launch::why_nothing_was_recorded()));
    }
    report::brief(&trace, path)
}
