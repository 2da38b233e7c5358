use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{output, progress};
use crate::findings::{Detector, Finding, Kind};
use crate::import;
use crate::model::TorchConfig;
use crate::report::WhatIfAnswer;
use crate::trace::Trace;
use crate::units;
use crate::whatif::{Config, Outcome, Plan, WhatIf};

/// Replay a trace's requests through other allocators and settings, off the GPU
#[derive(clap::Args)]
pub struct Args {
    /// A trace, PyTorch snapshot or RMM log
    file: PathBuf,
    /// default, a PYTORCH_CUDA_ALLOC_CONF value, buckets[:CAPACITY] or async-pool[:THRESHOLD] [default: search for the best]
    #[arg(long, value_name = "CONF", value_parser = as_typed)]
    config: Vec<(String, Config)>,
    /// The most that the allocator may hold, such as 24GiB [default: the limit that the run had]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    memory: Option<u64>,
    /// [default: by the ending of OUT, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    output: output::Args,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

fn as_typed(text: &str) -> Result<(String, Config), String> {
    Ok((text.into(), text.parse()?))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = args.output.format(args.format);
    let files = import::sources(&[args.file]);
    let trace = progress::during("reading", || import::open_verified(&files))?;
    let (typed, configs): (Vec<_>, Vec<_>) = args.config.into_iter().unzip();
    let plan = if configs.is_empty() { Plan::Search } else { Plan::Given(configs) };
    let mut whatif = WhatIf::new(trace.catalog(), plan, args.memory);
    let lost = progress::replay("simulating", &trace, &mut whatif)?.lost();
    let mut outcomes = whatif.finish();
    ensure!(
        !outcomes.is_empty(),
        "{} has no requests that another allocator could serve",
        files[0].display()
    );
    outcomes.sort_by_key(|outcome| std::cmp::Reverse(outcome.recorded.peak_requested));
    // Under a limit of the user's, the cause of the recorded failure is beside the point.
    let explains = typed.is_empty() && args.memory.is_none() && matches!(format, Format::Text);
    let is_stuck = |outcome: &Outcome| outcome.recorded.failed > 0 && outcome.none_fits();
    let ooms = if explains && outcomes.iter().any(is_stuck) { ooms(&trace)? } else { Vec::new() };
    let warnings = warnings(&trace, lost, &outcomes);
    let answer = WhatIfAnswer { catalog: trace.catalog(), outcomes, ooms, typed, warnings };
    args.output.write(&files, |out| match format {
        Format::Text => Ok(answer.write_text(out)?),
        Format::Json => Ok(writeln!(out, "{:#}", answer.json())?),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn ooms(trace: &Trace) -> Result<Vec<Finding>> {
    let mut detector = Detector::default();
    let model = progress::replay("analysing", trace, &mut detector)?;
    let mut findings = detector.findings(&model, trace.catalog());
    findings.retain(|finding| finding.kind == Kind::Oom);
    Ok(findings)
}

fn warnings(trace: &Trace, lost: u64, outcomes: &[Outcome]) -> Vec<String> {
    let (catalog, mut warnings) = (trace.catalog(), trace.warnings(lost));
    let midway =
        "the history starts midway, so what a setting would have done before it is not known";
    warnings.extend(catalog.recording.starts_midway.then(|| midway.into()));
    let settings = catalog.settings.iter().filter(|setting| setting.name == TorchConfig::VARIABLE);
    let options: BTreeSet<_> =
        settings.flat_map(|setting| TorchConfig::unmodelled(&setting.value)).collect();
    warnings
        .extend(options.into_iter().map(|option| format!("the run's `{option}` is not simulated")));
    warnings.extend(outcomes.iter().any(Outcome::omits_failures).then(|| Outcome::OMITTED.into()));
    warnings
}
