use std::io::{self, Write};

use anyhow::Result;

use super::{COLUMNS, Kind, Row, Table};
use crate::units::printable;

pub struct Csv<W: Write> {
    writer: csv::Writer<W>,
    texts: Vec<String>,
    record: csv::ByteRecord,
    digits: Vec<u8>,
}

impl<W: Write> Csv<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(COLUMNS.map(|(name, _)| name))?;
        Ok(Self { writer, texts: Vec::new(), record: csv::ByteRecord::new(), digits: Vec::new() })
    }
}

impl<W: Write> Table for Csv<W> {
    /// An apostrophe keeps a spreadsheet from running a name as a formula. It also goes after a
    /// semicolon, where a spreadsheet set for that separator starts a new cell.
    fn text(&mut self, text: &str) -> u64 {
        let text = printable(text);
        let parts = text.split_inclusive(';').flat_map(|part| {
            let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
            [if start.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, part]
        });
        self.texts.push(parts.collect());
        self.texts.len() as u64 - 1
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        self.record.clear();
        for (cell, (_, kind)) in row.iter().zip(&COLUMNS) {
            self.digits.clear();
            match (cell, kind) {
                (None, _) => {}
                (Some(number), Kind::Number) => serde_json::to_writer(&mut self.digits, number)?,
                (Some(pointer), Kind::Pointer) => write!(self.digits, "{pointer:#x}")?,
                (Some(index), Kind::Text) => {
                    self.digits.extend(self.texts[*index as usize].bytes())
                }
            }
            self.record.push_field(&self.digits);
        }
        // A closed pipe must reach the caller as what it is.
        self.writer.write_byte_record(&self.record).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error).into(),
            _ => error.into(),
        })
    }

    fn finish(mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}
