//! The forms without a subcommand: the live view and the replay.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::CommandFactory;
use clap::error::{ContextKind, ContextValue};

use super::capture::CaptureArgs;
use super::{Cli, progress, record, report, say};
use crate::import;
use crate::launch::{self, Mode, Plan, Run};
use crate::report::CacheArgs;
use crate::trace::Trace;
use crate::tui::{self, Ending, Options};

/// The lines of the program's output that are left on the terminal when the view closes.
const LAST_LINES: usize = 20;
const DASHES: &str = "put the command to run after `--`, as in: gpuheap-top";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArgs,
    #[command(flatten)]
    cache: CacheArgs,
    /// Traces, PyTorch snapshots or RMM logs to replay as one
    #[arg(value_name = "FILE", conflicts_with = "command")]
    files: Vec<PathBuf>,
    /// The program to run under the live view, and its arguments
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if !args.command.is_empty() {
        return watch(&args.capture.plan(args.command), args.cache);
    }
    refuse_slips(&args)?;
    replay(args.files, args.cache, None)
}

/// Whatever is not a subcommand is parsed as files, so the usual slips end up here. With `cut_short`,
/// more words followed that could not be parsed.
pub fn refuse_misplaced(files: &[PathBuf], cut_short: bool) -> Result<()> {
    if let Some(first) = files.first().filter(|first| is_program(first)) {
        let (program, rest) =
            (first.display(), if cut_short || files.len() > 1 { " ..." } else { "" });
        bail!("{program} is a program: {DASHES} -- {program}{rest}");
    }
    for file in files.iter().filter(|file| !file.exists()) {
        if let Some(name) = file.to_str().and_then(subcommand_like) {
            bail!(
                "there is no file {}; did you mean `gpuheap-top {name} ...`? A subcommand comes first",
                file.display()
            );
        }
    }
    Ok(())
}

fn refuse_slips(Args { files, capture, .. }: &Args) -> Result<()> {
    let Some(first) = files.first() else { bail!("{DASHES} -o app.ghtrace -- ./app") };
    refuse_misplaced(files, false)?;
    if capture.output.is_some() && first.is_file() {
        bail!(
            "a replay writes no file; for a report, use `gpuheap-top report FILE -o OUT`. \
             To record, {DASHES} -o app.ghtrace -- ./app"
        );
    }
    if *capture != CaptureArgs::default() {
        bail!("{DASHES} -o app.ghtrace -- ./app");
    }
    Ok(())
}

fn is_program(path: &Path) -> bool {
    let can_run = |path: &Path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if path.is_file() {
        // On some file systems every file is executable, traces too.
        let mut head = [0; 4];
        return can_run(path)
            && File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
            && matches!(&head, b"\x7fELF" | [b'#', b'!', ..]);
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    path.file_name() == Some(path.as_os_str())
        && !path.exists()
        && std::env::split_paths(&folders).any(|folder| can_run(&folder.join(path)))
}

/// What clap would take the word for, if nothing but a subcommand could stand there.
fn subcommand_like(word: &str) -> Option<String> {
    // `demo.ghtrace` is close to `demo`, and yet meant as a file.
    if word.contains(['.', '/']) {
        return None;
    }
    let cli = Cli::command();
    let listed = || cli.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    if listed().any(|subcommand| subcommand.get_name() == word) {
        return Some(word.into());
    }
    let parser =
        clap::Command::new("").disable_help_subcommand(true).subcommands(listed().cloned());
    match parser.try_get_matches_from(["", word]).err()?.get(ContextKind::SuggestedSubcommand)? {
        // The closest is the last.
        ContextValue::Strings(names) => names.last().cloned(),
        _ => None,
    }
}

/// With no terminal it acts as `record`.
pub fn live(plan: &Plan) -> Result<ExitCode> {
    watch(plan, CacheArgs::default())
}

/// The notice stays on the screen. With no terminal it is said, and this acts as `report`.
pub fn replay_with_notice(files: Vec<PathBuf>, notice: &str) -> Result<ExitCode> {
    replay(files, CacheArgs::default(), Some(notice))
}

fn options(cache: CacheArgs) -> Options {
    let monochrome = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Options { cache: cache.config(), monochrome, ..Options::default() }
}

fn replay(files: Vec<PathBuf>, cache: CacheArgs, notice: Option<&str>) -> Result<ExitCode> {
    if !tui::is_available() {
        notice.inspect(|notice| say(notice));
        return report::run(report::Args::of(files, cache));
    }
    let trace = progress::during("reading", || import::open(&files))?;
    let options = Options { notice: notice.map(str::to_owned), ..options(cache) };
    Ok(exit_as(tui::show(trace, options, None)?))
}

fn watch(plan: &Plan, cache: CacheArgs) -> Result<ExitCode> {
    if !tui::is_available() {
        return record::record(plan);
    }
    let mut run = Run::start(plan, Mode::Detached)?;
    let options = Options { output: run.output.clone(), ..options(cache) };
    let ending = Trace::open(&run.trace)
        .map_err(Into::into)
        .and_then(|trace| tui::show(trace, options, Some(&mut run)));
    // Whatever became of the view, the user learns what became of the command.
    run.output.as_deref().inspect(|path| recall(path));
    let Some(status) = run.poll()? else {
        say(&format!("the command goes on, and is being recorded to {}", run.trace.display()));
        return Ok(exit_as(ending?));
    };
    record::conclude(run);
    Ok(match ending? {
        Ending::Quit => launch::exit_like(status),
        signalled => exit_as(signalled),
    })
}

fn recall(output: &Path) {
    use std::io::Write;
    let lines = tui::last_lines(output).unwrap_or_default();
    for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
        let _ = writeln!(std::io::stdout(), "{line}");
    }
    say(&format!("all the command's output is in {}", output.display()));
}

fn exit_as(ending: Ending) -> ExitCode {
    match ending {
        Ending::Quit => ExitCode::SUCCESS,
        Ending::Signal(signal) => {
            launch::exit_like(std::os::unix::process::ExitStatusExt::from_raw(signal))
        }
    }
}
