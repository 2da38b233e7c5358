//! The source lines of a cubin that was built with `-lineinfo` or `-G`.

use gimli::{DebugLine, DebugLineOffset, LittleEndian};

use super::cubin::Cubin;
use super::text;

#[derive(Default)]
pub struct Lines {
    files: Vec<String>,
    /// Place, file and line, by place. Line zero is no line.
    rows: Vec<(u64, usize, u32)>,
}

/// Functions have no addresses yet, so each section is given a range of its own.
fn place(section: usize, offset: u64) -> u64 {
    ((section as u64) << 32).wrapping_add(offset)
}

impl Lines {
    /// As much as can be read.
    pub fn new(cubin: &Cubin) -> Self {
        let mut lines = Self::default();
        let Some((index, section)) = cubin.section(b".debug_line") else { return lines };
        let mut table = section.data.to_vec();
        for to in &cubin.relocations[index] {
            let symbol = &cubin.symbols[to.symbol];
            if let Some(word) =
                table.get_mut(to.offset as usize..).and_then(<[u8]>::first_chunk_mut)
            {
                let offset = symbol
                    .entry
                    .value
                    .wrapping_add(to.addend)
                    .wrapping_add(u64::from_le_bytes(*word));
                *word = place(symbol.section().unwrap_or(0), offset).to_le_bytes();
            }
        }
        let mut offset = 0;
        while let Some(size) = lines.read_unit(&table, offset) {
            offset += size;
        }
        lines.rows.sort_by_key(|row| row.0);
        lines
    }

    /// Gives the unit's size.
    fn read_unit(&mut self, table: &[u8], offset: usize) -> Option<usize> {
        let program = DebugLine::new(table, LittleEndian)
            .program(DebugLineOffset(offset), 8, None, None)
            .ok()?;
        let (header, first_file) = (program.header().clone(), self.files.len());
        let string = |value| match value {
            gimli::AttributeValue::String(string) => Some(text(gimli::EndianSlice::slice(&string))),
            _ => None,
        };
        for file in header.file_names() {
            let folder = file.directory(&header).and_then(string).unwrap_or_default();
            let path = std::path::Path::new(&folder).join(string(file.path_name())?);
            self.files.push(path.to_string_lossy().into_owned());
        }
        let mut rows = program.rows();
        while let Ok(Some((_, row))) = rows.next_row() {
            let file = first_file.saturating_add(row.file_index() as usize).wrapping_sub(1);
            // What is inlined from the toolkit's own headers stays with the line that called it.
            if !row.end_sequence()
                && self.files.get(file).is_some_and(|file| !file.contains("/include/crt/"))
            {
                self.rows.push((
                    row.address(),
                    file,
                    row.line().map_or(0, |line| line.get() as u32),
                ));
            }
        }
        Some(header.unit_length() + usize::from(header.format().initial_length_size()))
    }

    /// Of the instruction at an offset in a section, if it is known for the code from `start` on.
    pub fn find(&self, section: usize, start: u64, offset: u64) -> Option<(String, u32)> {
        let after = self.rows.partition_point(|row| row.0 <= place(section, offset));
        let &(from, file, line) = self.rows[..after].last()?;
        (from >= place(section, start) && line > 0).then(|| (self.files[file].clone(), line))
    }
}
