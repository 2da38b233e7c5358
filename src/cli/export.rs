use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{output, progress, say};
use crate::event::Nanos;
use crate::export::{Format, Source};
use crate::report::At;
use crate::{import, units};

/// Write a trace in another tool's format, or merge, convert or cut traces
#[derive(clap::Args)]
pub struct Args {
    /// Traces, PyTorch snapshots or RMM logs to read as one
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum)]
    format: Format,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Start at this time, such as 1.5s, with what is live then
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    from: Option<Nanos>,
    /// Stop at this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    to: Option<Nanos>,
    /// For pprof, the moment of the bytes in use: peak, end, oom or a time [default: the first OOM, else the peak]
    #[arg(long)]
    at: Option<At>,
    /// Overwrite OUT even if it is a trace, a snapshot or an RMM log
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (from, to) = (args.from.unwrap_or(0), args.to.unwrap_or(Nanos::MAX));
    ensure!(from <= to, "--from is after --to");
    ensure!(
        args.at.is_none() || args.format == Format::Pprof,
        "--at is for pprof; the other formats take --from and --to"
    );
    let mut notes = Vec::new();
    output::create(&args.output, &import::sources(&args.files), args.force, |file| {
        let whole = progress::during("reading", || import::open_verified(&args.files))?;
        let (mut trace, end) = (whole.clone(), whole.end());
        ensure!(
            trace.catalog().recording.timed || args.from.or(args.to).is_none(),
            "the source has no times; leave out --from and --to"
        );
        ensure!(
            from <= end.time,
            "--from is after the trace's end, at {}",
            units::duration(end.time)
        );
        if from > 0 || to < end.time {
            trace = progress::counted("cutting", end.events, |reached| {
                Source { trace: &trace, reached }.between(from, to)
            })?;
        }
        notes = whole.warnings(progress::during("reading", || trace.summary())?.lost);
        notes.extend(progress::counted("exporting", trace.end().events, |reached| {
            Source { trace: &trace, reached }.export(args.format, args.at, file)
        })?);
        Ok(())
    })?;
    notes.iter().for_each(|note| say(note));
    Ok(ExitCode::SUCCESS)
}
