use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::capture::CaptureArgs;
use super::view;
use crate::launch::trace_path;
use crate::workload::{self, Workload};

/// Watch a built-in workload on the GPU, or without one replay a recording of it
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value_t)]
    name: Demo,
    #[command(flatten)]
    capture: CaptureArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Demo {
    /// A server whose small sessions pin the pages of its large buffers, with in-kernel allocations
    #[default]
    Server,
    /// A recording: small survivors that hold 32 times their size
    Strand,
}

impl Demo {
    fn recording(self) -> &'static [u8] {
        match self {
            Self::Server => include_bytes!("../../traces/demo.ghtrace"),
            Self::Strand => include_bytes!("../../traces/strand.ghtrace"),
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut notice = match (args.name == Demo::Server).then(workload::survey) {
        Some(Ok(_)) => {
            let trace = trace_path(args.capture.output.as_deref(), "demo".as_ref());
            let capture = CaptureArgs { output: Some(trace), ..args.capture };
            return view::live(&capture.plan(Workload::Server.command()?));
        }
        Some(Err(reason)) => format!("{reason}; this is a replay of a recording from an H100"),
        None => "this is a replay of a recording from an H100".into(),
    };
    if args.capture.output.is_some() {
        notice += ", so -o writes nothing";
    }
    let mut file = tempfile::Builder::new().prefix("demo-").suffix(".ghtrace").tempfile()?;
    file.write_all(args.name.recording())?;
    view::replay_with_notice(vec![file.path().into()], &notice)
}
