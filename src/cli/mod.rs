//! The command line, a subcommand to a file.

mod capture;
mod demo;
mod diff;
mod doctor;
mod export;
mod manual;
mod output;
mod progress;
mod record;
mod recorder;
mod report;
mod view;
mod whatif;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::units::printable;

const EXAMPLES: &str = "\
Examples:
  gpuheap-top -- ./app                      watch a program live
  gpuheap-top record -- python train.py     record it without a view
  gpuheap-top app.ghtrace                   replay a trace, PyTorch snapshot or RMM log
  gpuheap-top report app.ghtrace            what happened, and the remedy
  gpuheap-top demo                          try it, with or without a GPU";

/// A GPU heap profiler and terminal visualizer for unmodified CUDA and PyTorch programs
#[derive(Parser)]
#[command(name = "gpuheap-top", version, after_help = EXAMPLES)]
#[command(
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
#[command(
    override_usage = "gpuheap-top [OPTIONS] -- CMD...\n       gpuheap-top FILE...\n       gpuheap-top <COMMAND>"
)]
struct Cli {
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    view: view::Args,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Report(report::Args),
    Export(export::Args),
    Whatif(whatif::Args),
    Diff(diff::Args),
    Demo(demo::Args),
    Doctor(doctor::Args),
    Manual(manual::Args),
    #[command(name = crate::launch::RECORDER_COMMAND, hide = true)]
    Recorder(recorder::Args),
    #[command(name = crate::workload::COMMAND, hide = true)]
    Workload {
        workload: crate::workload::Workload,
    },
}

pub fn main() -> ExitCode {
    parse().and_then(run).unwrap_or_else(|error| {
        // Whoever reads the output has seen enough, as `head` does.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        say(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

/// Left alone, glibc keeps freed blocks of up to 32 MiB for the thread that had them, and each of the
/// view's threads in turn holds a model. Yet it gives back, and faults in again, each copy of a small one.
pub fn tune_malloc() {
    // SAFETY: they only set two of the allocator's thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

fn parse() -> Result<Cli> {
    Cli::try_parse().or_else(|error| {
        // The option that clap refuses may be that of a program, or of a misspelt subcommand.
        let lenient = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
        let files = lenient.try_get_many::<PathBuf>("files").ok().flatten();
        view::refuse_misplaced(&files.unwrap_or_default().cloned().collect::<Vec<_>>(), true)?;
        error.exit()
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    // The recorder would have to map each of its larger buffers anew.
    if !matches!(cli.subcommand, Some(Command::Recorder(_))) {
        tune_malloc();
    }
    match cli.subcommand {
        None => view::run(cli.view),
        Some(Command::Record(args)) => record::run(args),
        Some(Command::Report(args)) => report::run(args),
        Some(Command::Export(args)) => export::run(args),
        Some(Command::Whatif(args)) => whatif::run(args),
        Some(Command::Diff(args)) => diff::run(args),
        Some(Command::Demo(args)) => demo::run(args),
        Some(Command::Doctor(args)) => doctor::run(args),
        Some(Command::Manual(args)) => manual::run(args),
        Some(Command::Recorder(args)) => recorder::run(args),
        Some(Command::Workload { workload }) => workload.run().map(|()| ExitCode::SUCCESS),
    }
}

/// Says something on standard error, which may be gone with its terminal.
fn say(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "gpuheap-top: {}", lines.join("\n"));
}
