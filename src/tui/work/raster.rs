//! Lays stretches of memory out in rows of cells, and reduces each cell's contents to two inks.

use super::atlas::Stretch;
use super::paint::{Ink, Paint, Split};

/// A stretch that takes this many cells has them to itself, with a gap behind.
const OWN_CELLS: u64 = 2;

/// Stretches follow each other as words do in a paragraph, so gaps between them cost nothing.
pub struct Grid {
    pub width: u64,
    pub cell_bytes: u64,
    /// Of each stretch, in bytes from the first cell.
    pub offsets: Vec<u64>,
    pub rows: u64,
}

impl Grid {
    /// At the finest scale at which everything is seen, halved `zoom` times.
    pub fn new(stretches: &[Stretch], width: u64, height: u64, zoom: u32) -> Self {
        let total = stretches.iter().fold(0u64, |sum, one| sum.saturating_add(one.end - one.start));
        let mut grid = Self { width, cell_bytes: 1, offsets: Vec::new(), rows: 0 };
        let mut cell_bytes = total.div_ceil(width * height).max(1);
        // A slightly coarser scale is worth it if no stretch then breaks across rows.
        let widest = stretches.iter().map(|one| (one.end - one.start).div_ceil(width)).max();
        cell_bytes =
            widest.filter(|widest| widest / 4 * 3 < cell_bytes).unwrap_or(0).max(cell_bytes);
        while grid.lay_out(stretches, cell_bytes) > height && cell_bytes < u64::MAX {
            let excess =
                (cell_bytes as f64 * (grid.rows as f64 / height as f64 - 1.0) / 4.0) as u64;
            cell_bytes = cell_bytes.saturating_add(excess.max(cell_bytes / 50).max(1));
        }
        if zoom > 0 {
            grid.lay_out(stretches, cell_bytes.checked_shr(zoom).unwrap_or(0).max(1));
        }
        grid
    }

    /// Returns the rows that it takes.
    fn lay_out(&mut self, stretches: &[Stretch], cell: u64) -> u64 {
        let align = |at: u64, to: u64| at.checked_next_multiple_of(to).unwrap_or(u64::MAX);
        let (row, mut at) = (cell.saturating_mul(self.width), 0u64);
        self.offsets.clear();
        for stretch in stretches {
            let size = stretch.end - stretch.start;
            if size / OWN_CELLS >= cell {
                at = align(at, cell);
                if at % row != 0 {
                    at = at.saturating_add(cell);
                }
                if (at % row).saturating_add(size) > row {
                    at = align(at, row);
                }
            }
            self.offsets.push(at);
            at = at.saturating_add(size);
        }
        (self.cell_bytes, self.rows) = (cell, at.div_ceil(row));
        self.rows
    }
}

/// What a cell stands for, to the map's cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    /// An address of the cell's chief block or hole, within the cell.
    pub address: u64,
    /// Where that block or hole starts.
    pub piece: u64,
}

#[derive(Clone, Copy)]
struct Part {
    bytes: u64,
    ink: Ink,
    spot: Spot,
}

impl Part {
    /// What the user looks for is never hidden by what the filter leaves out.
    fn weight(&self) -> (bool, bool, u64) {
        (self.ink.paint == Paint::Selected, self.ink.paint != Paint::Muted, self.bytes)
    }
}

/// The blocks and holes that meet in one cell.
#[derive(Clone, Copy, Default)]
pub struct Mix {
    taken: u64,
    free: u64,
    /// The two chief blocks, and the largest hole.
    blocks: [Option<Part>; 2],
    hole: Option<Part>,
}

impl Mix {
    pub fn add(&mut self, is_block: bool, bytes: u64, ink: Ink, spot: Spot) {
        let part = Part { bytes, ink, spot };
        let beats = |other: Option<Part>| other.is_none_or(|other| part.weight() > other.weight());
        if !is_block {
            self.free += bytes;
            self.hole = if beats(self.hole) { Some(part) } else { self.hole };
            return;
        }
        self.taken += bytes;
        if beats(self.blocks[0]) {
            self.blocks = [Some(part), self.blocks[0]];
        } else if beats(self.blocks[1]) {
            self.blocks[1] = Some(part);
        }
    }

    pub fn spot(&self) -> Option<Spot> {
        self.blocks[0].or(self.hole).map(|part| part.spot)
    }

    /// A block takes an eighth at least, so that none that pins a region is invisible.
    pub fn split(&self) -> Split {
        let eighths =
            |part: u64, rest: u64| (part as f64 * 8.0 / (part + rest) as f64).round() as u8;
        let [chief, next] = self.blocks;
        let Some(chief) = chief else {
            return Split::whole(self.hole.map_or(Ink::default(), |hole| hole.ink));
        };
        let (other, share) = match (self.hole, next) {
            (Some(hole), _) if eighths(self.taken, self.free) < 8 => {
                (hole, eighths(self.taken, self.free).max(1))
            }
            // Among many small blocks, the edge of two says nothing.
            (_, Some(next)) if chief.bytes + next.bytes > self.taken / 2 => {
                (next, eighths(chief.bytes, next.bytes).clamp(1, 7))
            }
            (_, Some(_)) => return Split::whole(chief.ink.paint),
            _ => return Split::whole(chief.ink),
        };
        let crowded = self.taken > 2 * chief.bytes;
        let ink = if crowded { chief.ink.paint.into() } else { chief.ink };
        if crowded || chief.spot.address < other.spot.address {
            Split { first: ink, second: other.ink, eighths: share }
        } else {
            Split { first: other.ink, second: ink, eighths: 8 - share }
        }
    }
}
