use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

use super::{output, progress};
use crate::import;
use crate::report::{At, Diff, DiffFormat, Side};

const EXAMPLES: &str = "\
Examples:
  gpuheap-top diff before.ghtrace after.ghtrace      two runs, each at its peak
  gpuheap-top diff run.ghtrace@10s run.ghtrace@end   what one run gained";

/// Compare two traces, or two moments of one, by site and bucket
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A trace, PyTorch snapshot or RMM log, as FILE or FILE@MOMENT
    a: PathBuf,
    /// The one to compare with it
    b: PathBuf,
    /// The moment of a side that names none: peak, end, oom or a time such as 1.5s
    #[arg(long, default_value = "peak", value_parser = |text: &str| text.parse::<At>().map(|_| text.to_owned()))]
    at: String,
    /// [default: by the ending of OUT, else text]
    #[arg(long, value_enum)]
    format: Option<DiffFormat>,
    #[command(flatten)]
    output: output::Args,
}

/// A file that exists under the whole name is taken as it is.
fn split<'a>(side: &'a Path, default: &'a str) -> (PathBuf, &'a str) {
    let name = side.as_os_str().as_bytes();
    let parts = name.iter().rposition(|&byte| byte == b'@').and_then(|at| {
        Some((OsStr::from_bytes(&name[..at]).into(), str::from_utf8(&name[at + 1..]).ok()?))
    });
    parts.filter(|_| !side.exists()).unwrap_or((side.into(), default))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let [(a, a_moment), (b, b_moment)] = [&args.a, &args.b].map(|side| split(side, &args.at));
    let files = [a, b];
    let open = |file| progress::during("reading", || import::open_verified(file));
    let first = open(&files[..1])?;
    let second = if files[0] == files[1] { first.clone() } else { open(&files[1..])? };
    let side = |trace, file: &Path, moment: &str| {
        let name = format!("{}@{moment}", file.display());
        let side = moment
            .parse()
            .map_err(|error: String| anyhow!(error))
            .and_then(|at| progress::during("comparing", || Side::new(name.clone(), trace, at)));
        side.with_context(|| name)
    };
    let diff = Diff::new(side(&first, &files[0], a_moment)?, side(&second, &files[1], b_moment)?);
    let inputs = import::sources(&files);
    args.output.write(&inputs, |out| diff.write(args.output.format(args.format), out))?;
    Ok(ExitCode::SUCCESS)
}
