use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{output, progress, say};
use crate::import;
use crate::report::{At, CacheArgs, Format, Report, Rule};

/// Say what happened in a trace, what it cost and how to mend it
#[derive(Default, clap::Args)]
pub struct Args {
    /// Traces, PyTorch snapshots or RMM logs to read as one
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// [default: by the ending of OUT, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The moment of the figures: peak, end, oom or a time such as 1.5s [default: the first OOM, else the peak]
    #[arg(long)]
    at: Option<At>,
    #[command(flatten)]
    output: output::Args,
    /// Exit with 1 on a kind of finding, on `any`, or above a limit such as 'peak>10GiB' or 'fragmentation>25%'; else with 2 if calls that could have tripped it were not recorded
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    fail_on: Vec<Rule>,
    #[command(flatten)]
    cache: CacheArgs,
}

impl Args {
    pub fn of(files: Vec<PathBuf>, cache: CacheArgs) -> Self {
        Self { files, cache, ..Self::default() }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = args.output.format(args.format);
    let trace = progress::during("reading", || import::open_verified(&args.files))?;
    let report = progress::passes("analysing", &trace, |reached| {
        Report::with_cache(&trace, args.at, args.cache.config(), reached)
    })?;
    // Into memory, so that the spinner has gone before any of it reaches a terminal.
    let mut text = Vec::new();
    progress::during("writing", || report.write(format, &mut text))?;
    let written = args.output.write(&import::sources(&args.files), |out| Ok(out.write_all(&text)?));
    // The gate must not pass because the report's reader left early.
    let written = match written {
        Err(error) if !error.downcast_ref().is_some_and(is_broken_pipe) => return Err(error),
        written => written,
    };
    let mut tripped = false;
    for rule in &args.fail_on {
        tripped |= rule.check(&report)?.inspect(|why| say(why)).is_some();
    }
    if tripped {
        return Ok(ExitCode::FAILURE);
    }
    if let Some(gap) = report.missing_evidence(&args.fail_on).filter(|_| !args.fail_on.is_empty()) {
        bail!("no --fail-on rule tripped, but that is no pass: {gap}");
    }
    written.map(|()| ExitCode::SUCCESS)
}

fn is_broken_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}
