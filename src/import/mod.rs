//! Opens whatever the user names, told by its content, as one trace.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::event::{Definition, Sink};
use crate::trace::{self, Trace, Writer};

/// Quick for one `.ghtrace`, whose chunks are then checked only as they are read.
pub fn open(paths: &[PathBuf]) -> Result<Trace> {
    if let [path] = paths {
        return open_one(path);
    }
    let (mut ranked, mut warnings) = (Vec::new(), Vec::new());
    for path in paths {
        let mut trace = open_one(path)?;
        trace.verify()?;
        warnings.extend(
            trace.integrity().warning().map(|warning| format!("{}: {warning}", path.display())),
        );
        let summary = trace.summary()?;
        ranked.push((Reverse((summary.first_oom.is_some(), summary.peak_used)), trace));
    }
    // The worst rank first: one that ran out of memory, or else the one that used most.
    ranked.sort_by_key(|(badness, _)| *badness);
    let traces: Vec<_> = ranked.into_iter().map(|(_, trace)| trace).collect();
    Ok(Writer::temporary(|writer| {
        warnings.into_iter().for_each(|warning| writer.define(Definition::Warning(warning)));
        trace::merge(&traces, writer)
    })?)
}

/// For a command that reads everything: a damaged trace is cut to its intact part first.
pub fn open_verified(paths: &[PathBuf]) -> Result<Trace> {
    let mut trace = open(paths)?;
    trace.verify()?;
    Ok(trace)
}

fn open_one(path: &Path) -> Result<Trace> {
    let open = || Trace::from_file(File::open(path)?);
    open().with_context(|| format!("cannot read {}", path.display()))
}
