//! Opens whatever the user names, told by its content, as one trace.

mod input;
pub(crate) mod pickle;
mod rmm;
mod snapshot;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::event::{Definition, Gap, Registrar, Sink};
use crate::model::{Heap, Summary};
use crate::trace::{self, Trace, Writer};
use input::Input;

/// How the snapshots start that `export` writes. PyTorch's have a frame before their dictionary.
const EXPORTED_SNAPSHOT: &[u8] = b"\x80\x04}(X\x06\0\0\0shared";

/// The files that these names stand for, each once. `-` is standard input.
pub fn sources(names: &[PathBuf]) -> Vec<PathBuf> {
    let paths =
        names.iter().map(|name| if name == "-" { "/dev/stdin".into() } else { name.clone() });
    let mut seen = HashSet::new();
    // Not by opening them, as `same_file` does: a named pipe can be opened only once.
    let is_new = |path: &PathBuf| {
        fs::metadata(path).ok().is_none_or(|file| seen.insert((file.dev(), file.ino())))
    };
    paths.filter(is_new).collect()
}

/// Quick for one `.ghtrace`, whose chunks are then checked only as they are read.
pub fn open(paths: &[PathBuf]) -> Result<Trace> {
    let paths = sources(paths);
    if let [path] = &paths[..] {
        return open_one(path);
    }
    let (mut ranked, mut warnings) = (Vec::new(), Vec::new());
    for path in &paths {
        let mut trace = open_one(path)?;
        trace.verify()?;
        let summary = trace.summary()?;
        let empty = || is_empty(&trace, &summary).then(|| Gap::NOTHING_RECORDED.into());
        let warning = trace.damage().or_else(empty);
        warnings.extend(warning.map(|warning| format!("{}: {warning}", path.display())));
        ranked.push((Reverse((summary.first_oom.is_some(), summary.peak_used())), trace));
    }
    // The worst rank first: one that ran out of memory, or else the one that used most.
    ranked.sort_by_key(|(badness, _)| *badness);
    let traces: Vec<_> = ranked.into_iter().map(|(_, trace)| trace).collect();
    Ok(Writer::temporary(|writer| {
        warnings.into_iter().for_each(|warning| writer.define(Definition::Warning(warning)));
        trace::merge(&traces, writer)
    })?)
}

/// A snapshot without a history has no calls either, but it has memory.
pub fn is_empty(trace: &Trace, summary: &Summary) -> bool {
    let has_memory = |heap: &Heap| heap.figures().reserved.max(heap.figures().used) > Some(0);
    summary.calls() == 0
        && summary.peak_used() == 0
        && !trace.model_at(summary.end.events).is_ok_and(|end| end.heaps().iter().any(has_memory))
}

/// For a command that reads everything: a damaged trace is cut to its intact part first.
pub fn open_verified(paths: &[PathBuf]) -> Result<Trace> {
    let mut trace = open(paths)?;
    trace.verify()?;
    Ok(trace)
}

/// Whether a file is something that a run left, which may be the only copy.
pub fn is_recording(path: &Path) -> bool {
    File::open(path).and_then(Input::new).is_ok_and(|input| {
        let head = input.head();
        head.starts_with(trace::MAGIC)
            || (pickle::is_one(head) && !head.starts_with(EXPORTED_SNAPSHOT))
            || rmm::Header::find(head).is_some_and(|header| header.missing().is_none())
    })
}

fn open_one(path: &Path) -> Result<Trace> {
    let open = || {
        let file = File::open(path)?;
        if file.metadata()?.is_file() && Trace::is_one(path) {
            return Ok(Trace::from_file(file)?);
        }
        convert(file, &path.file_name().unwrap_or_default().to_string_lossy())
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads anything that cannot be read in place.
fn convert(file: impl Read, name: &str) -> Result<Trace> {
    let mut input = Input::new(file)?;
    if pickle::is_one(input.head()) {
        Writer::temporary(|writer| snapshot::import(input, name, &mut Registrar::new(writer)))
    } else if input.head().starts_with(trace::MAGIC) {
        let mut unpacked = tempfile::tempfile()?;
        io::copy(&mut input, &mut unpacked)?;
        Ok(Trace::from_file(unpacked)?)
    } else if let Some(header) = rmm::Header::find(input.head()) {
        Writer::temporary(|writer| rmm::import(input, &header, name, &mut Registrar::new(writer)))
    } else if input.head().is_empty() {
        bail!("it is empty")
    } else {
        bail!(
            "it is not a gpuheap-top trace, a PyTorch snapshot (a pickle of protocol 2 to 5) or an \
             RMM log (CSV in UTF-8, with the header Thread,Time,Action,Pointer,Size,Stream)"
        )
    }
}
