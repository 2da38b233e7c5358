//! Where a command's result goes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use crate::import;
use crate::launch::{refuse_if_growing, temporary_beside};

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write to this file instead of standard output
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    pub path: Option<PathBuf>,
    /// Overwrite OUT even if it is a trace, a snapshot or an RMM log
    #[arg(long)]
    force: bool,
}

impl Args {
    /// The one that is given, or else that of the file's ending.
    pub fn format<F: ValueEnum + Default>(&self, given: Option<F>) -> F {
        let by_ending = || F::from_str(self.path.as_ref()?.extension()?.to_str()?, true).ok();
        given.or_else(by_ending).unwrap_or_default()
    }

    /// To the file, or without one to standard output.
    pub fn write(
        &self,
        inputs: &[PathBuf],
        content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let buffered = |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            content(&mut out)?;
            Ok(out.flush()?)
        };
        match &self.path {
            Some(path) => create(path, inputs, self.force, |mut file| {
                buffered(&mut file).with_context(|| format!("cannot write {}", path.display()))
            }),
            None => buffered(&mut io::stdout().lock()),
        }
    }
}

/// The file appears only once it is whole. It never replaces an input, nor a recording without `force`.
pub fn create(
    path: &Path,
    inputs: &[PathBuf],
    force: bool,
    content: impl FnOnce(File) -> Result<()>,
) -> Result<()> {
    let path = if path == "-" { Path::new("/dev/stdout") } else { path };
    let name = path.display();
    if inputs.iter().any(|input| same_file::is_same_file(input, path).unwrap_or(false)) {
        bail!("{name} is an input; choose another name with -o");
    }
    // A device or a pipe is written in place, and a link is followed.
    if path == "/dev/stdout" {
        return content(io::stdout().as_fd().try_clone_to_owned()?.into());
    }
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return content(File::create(path).with_context(|| format!("cannot write {name}"))?);
    }
    refuse_if_growing(path)?;
    if !force && import::is_recording(path) {
        bail!(
            "{name} is a trace, a snapshot or an RMM log; choose another name with -o, or overwrite it with --force"
        );
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let staged = temporary_beside(&path)?;
    content(staged.reopen()?)?;
    staged
        .persist(&path)
        .map_err(io::Error::from)
        .with_context(|| format!("cannot write {name}"))?;
    Ok(())
}
