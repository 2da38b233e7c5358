//! Writes a report of one moment to a new file.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::job::{Link, Task};
use crate::model::CacheConfig;
use crate::report::{At, Format, Report};
use crate::trace::Trace;

#[derive(Clone, PartialEq)]
pub struct Query {
    pub at: At,
    pub cache: CacheConfig,
    pub folder: PathBuf,
    /// Tells one press of the key from the next.
    pub serial: u64,
}

#[derive(Default)]
pub struct Exporter;

impl Task for Exporter {
    type Query = Query;
    type Answer = PathBuf;
    const DOING: &str = "writing the report";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let mut page = Vec::new();
        let reached = |_, done| drop(link.progress(done, trace.end().events));
        Report::with_cache(trace, Some(query.at), query.cache, &reached)?
            .write(Format::Html, &mut page)?;
        for number in 1.. {
            let path = query.folder.join(format!("gpuheap-report-{number}.html"));
            match File::create_new(&path).and_then(|mut file| file.write_all(&page)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                written => written.with_context(|| format!("cannot write {}", path.display()))?,
            }
            link.answer(path);
            break;
        }
        Ok(())
    }
}
