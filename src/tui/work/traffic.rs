//! A heap's addresses against time: every block that was live in each slice of a window.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::job::{Link, Task};
use super::map::legend;
use super::paint::{Ink, Legend, Paint};
use super::palette::{Census, Painter, Palette};
use super::slabs::Slabs;
use super::zoom::{cursor_before, is_nearby};
use crate::event::{Action, Event, Fact, HeapId, Layout, Nanos};
use crate::model::{Block, Heap, Model, Step};
use crate::trace::{Integrity, Trace};
use crate::tui::filter::Filter;
use crate::tui::state::Colouring;

/// The look ahead counts as one of so many parts of the work.
const PARTS: u64 = 5;

#[derive(Clone, PartialEq)]
pub struct Query {
    pub heap: HeapId,
    pub window: Range<Nanos>,
    pub columns: usize,
    pub rows: usize,
    pub colouring: Colouring,
    pub filter: Filter,
}

pub struct Traffic {
    pub window: Range<Nanos>,
    /// Each from the lowest address up.
    pub columns: Vec<Vec<Ink>>,
    /// The first address of each row.
    pub addresses: Vec<u64>,
    pub row_bytes: u64,
    pub legend: Legend,
}

#[derive(Default)]
pub struct Plotter;

impl Task for Plotter {
    type Query = Query;
    type Answer = Traffic;
    const DOING: &str = "plotting";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let (catalog, Range { start, end }) = (&**trace.catalog(), query.window.clone());
        let mut cursor = cursor_before(trace, start)?;
        let Some(heap) = cursor.model().heap(query.heap) else { return Ok(()) };
        let (axis, census) = look_ahead(trace, cursor.position(), heap, query, link)?;
        let (scale, palette) =
            (axis.scale(query.rows), Palette::new(query.colouring, census, catalog, end));
        let (matcher, slabs) = (query.filter.matcher(catalog), &mut Slabs::default());
        let mut painter = Painter { palette: &palette, matcher, heap: query.heap, slabs, catalog };

        let (mut columns, mut seen) = (Vec::new(), Vec::new());
        for column in 1..=query.columns {
            let until =
                start + ((end - start) as u128 * column as u128 / query.columns as u128) as u64;
            let mut rows = vec![(Claim::default(), Ink::default()); query.rows];
            let mut draw = |block: Block| {
                // Every slice gives a block the same shade, whatever its neighbours.
                let shaded =
                    (block.key ^ block.born).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63 == 1;
                let shaded = shaded && block.used >= scale.row_bytes / 2;
                scale.paint(&mut rows, &block, Ink { paint: painter.paint(&block, until), shaded });
            };
            cursor.model().heap(query.heap).into_iter().flat_map(placed_blocks).for_each(&mut draw);
            cursor.advance(
                trace,
                trace.position_at(until)?,
                &mut |step: &Step, model: &Model| {
                    arrival(step, model, query.heap).map(&mut draw);
                },
            )?;
            for (_, ink) in &rows {
                if !seen.contains(&ink.paint) {
                    seen.push(ink.paint);
                }
            }
            columns.push(rows.into_iter().map(|(_, ink)| ink).collect());
            // A long plot grows from the left, except where it would keep replacing a whole one.
            let is_due = link.progress(
                query.columns as u64 + (PARTS - 1) * column as u64,
                PARTS * query.columns as u64,
            )?;
            if column == query.columns || is_due && trace.integrity() != Integrity::Growing {
                link.answer(Traffic {
                    window: query.window.clone(),
                    columns: columns.clone(),
                    addresses: (0..query.rows as u64).map_while(|row| scale.address(row)).collect(),
                    row_bytes: scale.row_bytes,
                    legend: legend(&palette, &seen),
                });
            }
        }
        Ok(())
    }

    fn interrupts(new: &Query, old: &Query) -> bool {
        *new != Query { window: new.window.clone(), ..old.clone() }
            || (new.window.start != old.window.start && !is_nearby(&new.window, &old.window))
    }
}

/// The addresses that will occur, and what there is to colour. It needs no model, and so is quick.
fn look_ahead(
    trace: &Trace,
    from: u64,
    heap: &Heap,
    query: &Query,
    link: &Link<Plotter>,
) -> Result<(Axis, Census)> {
    let (mut axis, mut census) = (Axis::new(heap), Census::default());
    for block in placed_blocks(heap) {
        axis.cover(block.key, block.used);
        census.add(query.colouring, &block);
    }
    let (to, mut done) = (trace.position_at(query.window.end)?, 0);
    trace.each_batch(from..to, |events| -> Result<()> {
        done += events.len() as u64;
        link.progress(done, PARTS * to.saturating_sub(from))?;
        for Event { time, action } in
            events.iter().filter(|event| event.action.heap() == Some(heap.id))
        {
            match (action, action.fact()) {
                (Action::Alloc(alloc), _) | (_, Some(Fact::Present { block: alloc, .. })) => {
                    let block = Block::new(alloc, *time);
                    block.address().inspect(|&address| axis.cover(address, block.used));
                    census.add(query.colouring, &block);
                }
                (_, Some(Fact::Mapped { mapping, .. })) => {
                    axis.cover(mapping.address, mapping.size)
                }
                _ => {}
            }
        }
        Ok(())
    })?;
    Ok((axis, census))
}

fn placed_blocks(heap: &Heap) -> impl Iterator<Item = Block> {
    let mapped = heap.mappings().filter_map(|mapping| {
        Some(Block { key: mapping.address, used: mapping.size, ..*heap.block(mapping.key)? })
    });
    heap.blocks().filter(|block| !block.handle).copied().chain(mapped)
}

/// The block that a step put at an address of the heap.
fn arrival(step: &Step, model: &Model, id: HeapId) -> Option<Block> {
    let action = &step.event.action;
    let heap = model.heap(id).filter(|_| action.heap() == Some(id))?;
    match (action, action.fact()) {
        (Action::Alloc(block), _) | (_, Some(Fact::Present { block, .. })) => {
            heap.block(block.key).filter(|block| !block.handle).copied()
        }
        (_, Some(Fact::Mapped { mapping, .. })) => {
            Some(Block { key: mapping.address, used: mapping.size, ..*heap.block(mapping.key)? })
        }
        _ => None,
    }
}

/// The address ranges that blocks have touched, from start to end.
struct Axis {
    ranges: BTreeMap<u64, u64>,
    /// Ranges are rounded out to this, which keeps them few.
    grain: u64,
}

impl Axis {
    fn new(heap: &Heap) -> Self {
        let grain = if heap.info.layout == Layout::Arena { 4 << 10 } else { 64 << 10 };
        Self { ranges: BTreeMap::new(), grain }
    }

    fn cover(&mut self, address: u64, size: u64) {
        let mut start = address / self.grain * self.grain;
        let mut end =
            address.saturating_add(size).checked_next_multiple_of(self.grain).unwrap_or(u64::MAX);
        while let Some((&from, &to)) =
            self.ranges.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            if from <= start && to >= end {
                return;
            }
            self.ranges.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.ranges.insert(start, end);
    }

    fn scale(self, rows: usize) -> Scale {
        let mut total = 0;
        let starts = self.ranges.into_iter().map(|(start, end)| {
            total += end - start;
            (start, total - (end - start))
        });
        let starts = starts.collect();
        Scale { starts, total, row_bytes: total.div_ceil(rows.max(1) as u64).max(1) }
    }
}

/// A block's claim to a row. Its birth and address settle ties, since blocks come in no order.
type Claim = (bool, u64, Nanos, u64);

/// The ranges, end to end.
struct Scale {
    /// `(address, offset)`
    starts: Vec<(u64, u64)>,
    total: u64,
    row_bytes: u64,
}

impl Scale {
    fn address(&self, row: u64) -> Option<u64> {
        let at = row.checked_mul(self.row_bytes).filter(|&at| at < self.total)?;
        let (start, offset) =
            self.starts[..self.starts.partition_point(|range| range.1 <= at)].last()?;
        Some(start + (at - offset))
    }

    /// Each row goes to the block that covers most of it, and to any before one that is muted.
    fn paint(&self, rows: &mut [(Claim, Ink)], block: &Block, ink: Ink) {
        let before = self.starts.partition_point(|range| range.0 <= block.key);
        let Some((start, offset)) = self.starts[..before].last() else { return };
        let from = offset.saturating_add(block.key - start);
        let to = from.saturating_add(block.used.max(1));
        let first = (from / self.row_bytes).min(rows.len() as u64);
        for (row, best) in (first..).zip(&mut rows[first as usize..]) {
            let edge = |row: u64| row.saturating_mul(self.row_bytes);
            let bytes = to.min(edge(row + 1)).saturating_sub(from.max(edge(row)));
            if bytes == 0 {
                break;
            }
            let claim = (ink.paint != Paint::Muted, bytes, block.born, block.key);
            if claim > best.0 {
                *best = (claim, ink);
            }
        }
    }
}
