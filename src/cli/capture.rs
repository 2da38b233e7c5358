//! The options of every form that runs a command.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::launch::{Capture, Plan, StackChoice, trace_path};

#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct CaptureArgs {
    /// The trace to write; {host}, {rank} and {pid} are filled in [default: PROGRAM.{pid}.ghtrace]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Overwrite the trace if it exists
    #[arg(long)]
    pub force: bool,
    /// How host calls are captured
    #[arg(long, value_enum, default_value_t)]
    pub capture: Capture,
    /// The libcupti for `--capture cupti` [default: from a toolkit or a pip wheel]
    #[arg(long, value_name = "FILE")]
    pub cupti_path: Option<PathBuf>,
    /// Which call stacks are recorded
    #[arg(long, value_enum, default_value_t)]
    pub stacks: StackChoice,
}

impl CaptureArgs {
    pub fn plan(self, command: Vec<OsString>) -> Plan {
        let trace = trace_path(
            self.output.as_deref(),
            command.first().map_or("".as_ref(), |program| program),
        );
        let Self { force: overwrite, capture, cupti_path, stacks, .. } = self;
        Plan { command, trace, overwrite, capture, cupti_path, stacks }
    }
}
