//! The end of the file that holds the program's own output.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::job::{Link, Task};
use crate::trace::Trace;
use crate::tui::filter::Filter;
use crate::units;

const TAIL: u64 = 1 << 20;

#[derive(Clone, PartialEq)]
pub struct Query {
    pub path: PathBuf,
    pub filter: Filter,
    pub tick: u64,
}

#[derive(Default)]
pub struct Tail {
    seen: Option<(u64, Filter)>,
}

impl Task for Tail {
    type Query = Query;
    type Answer = Vec<String>;
    const DOING: &str = "reading the output";

    fn run(&mut self, _: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let failed = || format!("cannot read {}", query.path.display());
        let now = Some((query.path.metadata().with_context(failed)?.len(), query.filter.clone()));
        if self.seen != now {
            let mut lines = last_lines(&query.path).with_context(failed)?;
            lines.retain(|line| query.filter.passes_text(line));
            link.answer(lines);
            self.seen = now;
        }
        Ok(())
    }
}

/// The lines in the file's last mebibyte as a terminal would leave them, with nothing that one obeys.
pub fn last_lines(path: &Path) -> io::Result<Vec<String>> {
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    file.take(TAIL).read_to_end(&mut tail)?;
    let text = String::from_utf8_lossy(&tail);
    let lines = text.lines().map(|line| {
        // A progress bar returns to the start of its line, and only its last state counts.
        let last = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or("");
        units::printable(&console::strip_ansi_codes(last).replace('\t', "    ")).into_owned()
    });
    Ok(lines.collect())
}
