//! Writes a trace in the formats of other tools.

mod clip;
mod perfetto;
mod pprof;
mod record;
mod table;
mod torch;

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;

use crate::event::Nanos;
use crate::model::{Model, Step};
use crate::report::At;
use crate::trace::{Trace, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A trace of this tool: converted, merged or cut
    Ghtrace,
    /// A timeline for ui.perfetto.dev
    Perfetto,
    /// A heap profile for `go tool pprof`
    Pprof,
    /// A row for each event, for DuckDB or Spark
    Parquet,
    /// The same rows, for a spreadsheet
    Csv,
    /// A snapshot for pytorch.org/memory_viz
    Torch,
}

/// A trace, and whom to tell how many of its events have been read.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub trace: &'a Trace,
    pub reached: &'a dyn Fn(u64),
}

impl Source<'_> {
    /// The part from one time up to and at another, which starts with the state at its start.
    pub fn between(self, from: Nanos, to: Nanos) -> Result<Trace> {
        Writer::temporary(|writer| clip::copy(self, from, to, writer))
    }

    /// `at` is the moment of a format that holds just one. Returns what the user should know.
    pub fn export(self, format: Format, at: Option<At>, file: File) -> Result<Vec<String>> {
        let (mut out, mut notes) = (BufWriter::with_capacity(1 << 16, &file), Vec::new());
        match format {
            Format::Ghtrace => {
                let mut writer = Writer::new(file.try_clone()?)?;
                clip::copy(self, 0, Nanos::MAX, &mut writer)?;
                writer.finish()?;
            }
            Format::Perfetto => perfetto::write(self, &mut out)?,
            Format::Pprof => notes = pprof::write(self, at, &mut out)?,
            Format::Parquet => table::write(self, table::Parquet::new(&mut out)?)?,
            Format::Csv => table::write(self, table::Csv::new(&mut out)?)?,
            Format::Torch => notes = torch::write(self, &mut out)?,
        }
        out.flush()?;
        Ok(notes)
    }

    /// A replay that stops at the first error, such as a full disk.
    fn each_step(self, mut visit: impl FnMut(&Step, &Model) -> Result<()>) -> Result<Model> {
        let (mut model, catalog) = (Model::default(), &**self.trace.catalog());
        model.adopt(catalog);
        self.trace.each_batch(0..u64::MAX, |events| {
            let mut visited = Ok(());
            model.play(events, catalog, &mut |step: &Step, model: &Model| {
                if visited.is_ok() {
                    visited = visit(step, model);
                    (self.reached)(model.moment().events);
                }
            });
            visited
        })?;
        Ok(model)
    }
}
