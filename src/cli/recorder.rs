use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::event::{Nanos, Source};
use crate::launch::{Capture, JOB_SIGNALS};
use crate::{collect, units};

/// Be the recorder, with its socket as standard input and the trace as standard output
#[derive(clap::Args)]
pub struct Args {
    capture: Capture,
    #[arg(value_parser = units::parse_duration)]
    flush_interval: Nanos,
    title: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // A scheduler signals every process of a job. The recorder ends with the program, and not before.
    for signal in JOB_SIGNALS.into_iter().chain([libc::SIGXFSZ]) {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    rustix::thread::set_name(c"gpuheap-record")?;
    // Inherited pipes would keep their readers waiting for as long as the recorder runs.
    // SAFETY: this process has opened nothing yet, so no descriptor above 2 has an owner.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    let source = if args.capture == Capture::Cupti { Source::Cupti } else { Source::Hooks };
    let options = collect::Options {
        title: args.title,
        source,
        flush_interval: Duration::from_nanos(args.flush_interval),
    };
    let (listener, trace) =
        (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    collect::run(listener, trace.into(), options)?;
    Ok(ExitCode::SUCCESS)
}
