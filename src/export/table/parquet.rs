use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{COLUMNS, Kind, Row, Table};

const GROUP_ROWS: usize = 1 << 17;
/// These change by a little from row to row, and hardly ever repeat.
const RUNNING: [&str; 5] = ["time_ns", "unix_us", "duration_ns", "lifetime_ns", "heap_used"];

pub struct Parquet<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    texts: Vec<ByteArray>,
    columns: [Column; COLUMNS.len()],
}

#[derive(Default)]
struct Column {
    /// Signed, since Spark has no unsigned type.
    values: Vec<i64>,
    /// For each row, one if it has a value.
    levels: Vec<i16>,
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W) -> Result<Self> {
        let fields = COLUMNS.map(|(name, kind)| match kind {
            Kind::Text => format!("optional binary {name} (STRING);"),
            Kind::Number | Kind::Pointer => format!("optional int64 {name};"),
        });
        let schema = parse_message_type(&format!("message events {{ {} }}", fields.concat()))?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for name in RUNNING {
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
        let writer =
            SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?;
        Ok(Self { writer, texts: Vec::new(), columns: Default::default() })
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for (Column { values, levels }, (_, kind)) in self.columns.iter_mut().zip(COLUMNS) {
            let mut column = group.next_column()?.context("the schema has too few columns")?;
            if kind == Kind::Text {
                let texts: Vec<_> =
                    values.iter().map(|&at| self.texts[at as usize].clone()).collect();
                column.typed::<ByteArrayType>().write_batch(&texts, Some(levels), None)?;
            } else {
                column.typed::<Int64Type>().write_batch(values, Some(levels), None)?;
            }
            column.close()?;
            values.clear();
            levels.clear();
        }
        group.close()?;
        Ok(())
    }
}

impl<W: Write + Send> Table for Parquet<W> {
    fn text(&mut self, text: &str) -> u64 {
        self.texts.push(text.into());
        self.texts.len() as u64 - 1
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.values.extend(cell.map(|value| value as i64));
            column.levels.push(cell.is_some().into());
        }
        if self.columns[0].levels.len() == GROUP_ROWS { self.write_group() } else { Ok(()) }
    }

    fn finish(mut self) -> Result<()> {
        if !self.columns[0].levels.is_empty() {
            self.write_group()?;
        }
        self.writer.close()?;
        Ok(())
    }
}
