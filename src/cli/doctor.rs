use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};

use crate::collect::load_nvml;
use crate::event::HeapKind;
use crate::launch::{Capture, Mode, Plan, Run};
use crate::trace::Trace;
use crate::units;
use crate::workload::{self, Workload, self_test};

/// Check the driver, the GPUs and each capture route, and say how to mend what fails
#[derive(clap::Args)]
pub struct Args {
    /// The libcupti to test [default: from a toolkit or a pip wheel]
    #[arg(long, value_name = "FILE")]
    cupti_path: Option<PathBuf>,
}

/// Exits with 1 if programs cannot be recorded with the defaults. NVML and CUPTI are optional.
pub fn run(args: Args) -> Result<ExitCode> {
    let machine = workload::survey().map(|machine| {
        let cards =
            machine.cards.iter().map(|(name, size)| format!("{name} ({})", units::bytes(*size)));
        format!(
            "CUDA {}.{}; {}",
            machine.cuda.0,
            machine.cuda.1,
            cards.collect::<Vec<_>>().join(", ")
        )
    });
    let remedy = "install NVIDIA's driver and check `nvidia-smi` and CUDA_VISIBLE_DEVICES; start a container with \
                  `--gpus all`. Replay, reports and `demo` work without a GPU";
    if !tell("driver", machine, remedy)? {
        return Ok(ExitCode::FAILURE);
    }

    let remedy = "the ledger needs libnvidia-ml.so.1, which comes with the driver; in a container, add `utility` to \
                  NVIDIA_DRIVER_CAPABILITIES";
    tell(
        "NVML",
        load_nvml().map(|_| "the ledger can be reconciled".into()).map_err(|error| anyhow!(error)),
        remedy,
    )?;

    let plan = Plan {
        command: Workload::SelfTest.command()?,
        cupti_path: args.cupti_path,
        ..Plan::default()
    };
    let hooks = record_self_test(plan.clone());
    let remedy = "make sure that the GPU has memory free, and that nothing strips LD_PRELOAD or forbids Unix sockets";
    let mut usable =
        tell("hooks", expect(&hooks, HeapKind::Driver, self_test::HOST_ALLOCS), remedy)?;
    if hooks.is_ok() {
        let remedy = "host calls are still recorded; docs/kernels.md lists the GPUs that the in-kernel heap is known to work on";
        usable &= tell(
            "in-kernel heap",
            expect(&hooks, HeapKind::Kernel, self_test::KERNEL_ALLOCS),
            remedy,
        )?;
    }

    let cupti = record_self_test(Plan { capture: Capture::Cupti, ..plan }).and_then(|trace| {
        match trace.catalog().warnings.iter().find(|warning| warning.contains("CUPTI")) {
            Some(warning) => bail!("{warning}"),
            None => Ok(trace),
        }
    });
    let remedy = "only `--capture cupti` needs it: `pip install nvidia-cuda-cupti`, or pass --cupti-path, and run no \
                  other profiler beside it";
    tell("CUPTI", expect(&cupti, HeapKind::Driver, self_test::HOST_ALLOCS), remedy)?;
    Ok(if usable { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn tell(check: &str, outcome: Result<String>, remedy: &str) -> io::Result<bool> {
    let mut out = io::stdout();
    match &outcome {
        Ok(detail) => writeln!(out, "ok      {check}: {}", units::printable(detail))?,
        Err(error) => writeln!(
            out,
            "FAILED  {check}: {}\n        remedy: {remedy}",
            units::printable(&format!("{error:#}"))
        )?,
    }
    Ok(outcome.is_ok())
}

fn record_self_test(plan: Plan) -> Result<Trace> {
    let folder = tempfile::tempdir()?;
    let mut run = Run::start(
        &Plan { trace: folder.path().join("self-test.ghtrace"), ..plan },
        Mode::Detached,
    )?;
    let (status, trace) = (run.wait()?, run.trace.clone());
    let output = run
        .output
        .as_ref()
        .and_then(|output| std::fs::read_to_string(output).ok())
        .unwrap_or_default();
    run.finish()?;
    ensure!(status.success(), "the test program failed ({status}): {}", output.trim());
    Ok(Trace::open(&trace)?)
}

fn expect(trace: &Result<Trace>, kind: HeapKind, made: u64) -> Result<String> {
    let trace = trace.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let model = trace.model_at(u64::MAX)?;
    let seen: u64 = model
        .heaps()
        .iter()
        .filter(|heap| heap.info.kind == kind)
        .map(|heap| heap.counts.allocs)
        .sum();
    let outcome = format!("{seen} of {made} allocations recorded");
    ensure!(
        seen == made,
        "{}",
        [vec![outcome], trace.catalog().warnings.clone()].concat().join("; ")
    );
    Ok(outcome)
}
