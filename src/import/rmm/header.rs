//! Finds a log's header row, which tells how its other rows are written.

#[derive(Clone, Copy)]
pub enum Column {
    Thread,
    Time,
    Action,
    Pointer,
    Size,
    Stream,
}

const NAMES: [&str; 6] = ["thread", "time", "action", "pointer", "size", "stream"];

const NEEDED: [Column; 3] = [Column::Action, Column::Pointer, Column::Size];

pub struct Header {
    /// The bytes and the lines before it, such as a title's.
    pub offset: u64,
    pub lines_before: u64,
    pub delimiter: u8,
    pub terminator: u8,
    places: [Option<usize>; NAMES.len()],
}

impl Header {
    pub fn find(head: &[u8]) -> Option<Self> {
        let terminator = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let mut offset = 0;
        for (line, lines_before) in head.split_inclusive(|&byte| byte == terminator).zip(0..) {
            let text = String::from_utf8_lossy(line).to_lowercase();
            for delimiter in *b",;\t|" {
                let cells = text.split(char::from(delimiter));
                let names = cells.map(|cell| cell.trim_matches(|c: char| !c.is_alphanumeric()));
                let places = NAMES.map(|name| names.clone().position(|cell| cell == name));
                let header = Self { offset, lines_before, delimiter, terminator, places };
                if places.iter().flatten().count() >= NEEDED.len() {
                    return Some(header);
                }
            }
            offset += line.len() as u64;
        }
        None
    }

    /// The name of a column that it lacks, and that a log is of no use without.
    pub fn missing(&self) -> Option<&str> {
        NEEDED
            .into_iter()
            .find(|&column| self.place(column).is_none())
            .map(|column| NAMES[column as usize])
    }

    pub fn place(&self, column: Column) -> Option<usize> {
        self.places[column as usize]
    }

    /// The cells that a whole row has.
    pub fn width(&self) -> usize {
        self.places.iter().flatten().max().map_or(0, |last| last + 1)
    }
}
