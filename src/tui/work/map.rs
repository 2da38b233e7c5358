//! The part of a heap's map that is on the screen, and what is under its cursor.

use std::ops::Range;

use super::atlas::{Atlas, Chart, HoleSizes};
use super::paint::{Ink, Legend, Paint, Split};
use super::palette::{Census, Painter, Palette};
pub use super::raster::Spot;
use super::raster::{Grid, Mix};
use super::scene::Subject;
use super::slabs::Slabs;
use crate::event::{HeapId, Layout, Region};
use crate::model::{Block, Hole};

use crate::tui::state::Colouring;

#[derive(Clone, Copy, PartialEq)]
pub struct Query {
    pub width: u16,
    pub height: u16,
    pub zoom: u32,
    pub address: Option<u64>,
    pub colouring: Colouring,
}

pub struct Map {
    pub width: usize,
    /// Row by row.
    pub cells: Vec<(Split, Option<Spot>)>,
    /// The rows that are shown, and how many there are.
    pub shown: Range<u64>,
    pub rows: u64,
    pub cell_bytes: u64,
    pub regions: usize,
    /// The blocks that cannot be drawn, for lack of an address.
    pub unaddressed: usize,
    pub legend: Legend,
    pub holes: HoleSizes,
    pub cursor: Option<Cursor>,
}

pub struct Cursor {
    pub cell: usize,
    pub address: u64,
    pub region: Option<Region>,
    pub over: Over,
    /// A heap that has this address too, inside the one that is shown.
    pub inner: Option<HeapId>,
}

pub enum Over {
    Block {
        block: Block,
        pins: u64,
        is_slab: bool,
    },
    /// With the blocks of its region.
    Hole(Hole, usize),
    Unknown,
}

impl Map {
    pub fn new(atlas: &mut Atlas, subject: &Subject, query: &Query, slabs: &mut Slabs) -> Self {
        let &Subject { model, heap, catalog, filter } = subject;
        if atlas.palette.as_ref().is_none_or(|(colouring, _)| *colouring != query.colouring) {
            let mut census = Census::default();
            atlas.blocks().iter().for_each(|block| census.add(query.colouring, block));
            let palette = Palette::new(query.colouring, census, catalog, model.time());
            atlas.palette = Some((query.colouring, palette));
        }
        let (atlas, chart) = atlas.charted(model, heap);
        let (_, palette) = atlas.palette.as_ref().expect("it was just made");

        let (width, height) = (u64::from(query.width.max(1)), u64::from(query.height.max(1)));
        let grid = Grid::new(&chart.stretches, width, height, query.zoom);
        let place = nearest(chart, query.address.or(chart.focus).unwrap_or(0));
        let cell = place.map_or(0, |(index, address)| {
            grid.offsets[index].saturating_add(address - chart.stretches[index].start)
                / grid.cell_bytes
        });
        let top = (cell / width).saturating_sub(height / 2).min(grid.rows.saturating_sub(height));
        let shown = top..grid.rows.min(top + height);

        let cursor = place.map(|(index, address)| {
            let is_slab = |block: &Block| slabs.made_by(heap.id, block.stack, catalog);
            let (over, stretch) =
                (over(atlas, chart, index, address, is_slab), &chart.stretches[index]);
            let inner = chart.nested.iter().find(|(range, _)| range.contains(&address));
            Cursor {
                cell: (cell - top * width) as usize,
                address,
                region: atlas.region(stretch).copied(),
                over,
                inner: inner.map(|(_, id)| *id),
            }
        });
        let mut canvas = Canvas {
            mixes: vec![Mix::default(); ((shown.end - top) * width) as usize],
            origin: (top * width).saturating_mul(grid.cell_bytes),
            grid: &grid,
            painter: Painter {
                palette,
                matcher: filter.matcher(catalog),
                heap: heap.id,
                slabs,
                catalog,
            },
            seen: Vec::new(),
        };
        // One that fills the screen would hide its own colour.
        let selected = cursor.as_ref().and_then(|cursor| match cursor.over {
            Over::Block { block, .. } if block.used / grid.cell_bytes < width => Some(block.key),
            _ => None,
        });
        canvas.fill(atlas, chart, subject, selected);
        Self {
            width: width as usize,
            cells: canvas.mixes.iter().map(|mix| (mix.split(), mix.spot())).collect(),
            shown,
            rows: grid.rows,
            cell_bytes: grid.cell_bytes,
            regions: atlas.survey.regions.len(),
            unaddressed: heap.blocks().len().saturating_sub(atlas.blocks().len()),
            legend: legend(palette, &canvas.seen),
            holes: chart.holes,
            cursor,
        }
    }
}

/// The palette's own entries, and those of the other paints that occur.
pub fn legend(palette: &Palette, seen: &[Paint]) -> Legend {
    let others = [
        (Paint::Opaque, "inside not visible"),
        (Paint::Pending, "pending"),
        (Paint::Stranded, "stranded"),
        (Paint::Idle, "idle"),
        (Paint::Free, "free"),
        (Paint::Unknown, "unknown"),
        (Paint::Muted, "filtered out"),
    ];
    let others = others.into_iter().filter(|(paint, _)| seen.contains(paint));
    palette.legend.iter().cloned().chain(others.map(|(paint, name)| (paint, name.into()))).collect()
}

/// The stretch that has the address or is next to it, and its address that is nearest.
fn nearest(chart: &Chart, address: u64) -> Option<(usize, u64)> {
    let after = chart.stretches.partition_point(|stretch| stretch.end <= address);
    let index = after.min(chart.stretches.len().checked_sub(1)?);
    let stretch = &chart.stretches[index];
    Some((index, address.clamp(stretch.start, stretch.end - 1)))
}

fn over(
    atlas: &Atlas,
    chart: &Chart,
    stretch: usize,
    address: u64,
    is_slab: impl FnOnce(&Block) -> bool,
) -> Over {
    let (blocks, holes) = (atlas.blocks(), &atlas.survey.holes);
    let before = blocks.partition_point(|block| block.key <= address).checked_sub(1);
    if let Some(index) = before.filter(|&index| address < blocks[index].end()) {
        let (block, pins) = (blocks[index], chart.pinned.get(index).copied().unwrap_or(0));
        return Over::Block { block, pins, is_slab: is_slab(&block) };
    }
    let hole = holes[..holes.partition_point(|hole| hole.start <= address)].last();
    match (hole, chart.stretches[stretch].region) {
        (Some(hole), Some(region)) if address - hole.start < hole.size => {
            Over::Hole(*hole, atlas.survey.regions[region as usize].blocks.len())
        }
        _ => Over::Unknown,
    }
}

struct Canvas<'a> {
    mixes: Vec<Mix>,
    /// The offset of the first cell.
    origin: u64,
    grid: &'a Grid,
    painter: Painter<'a>,
    seen: Vec<Paint>,
}

impl Canvas<'_> {
    fn fill(&mut self, atlas: &Atlas, chart: &Chart, subject: &Subject, selected: Option<u64>) {
        let (offsets, blocks) = (&self.grid.offsets, atlas.blocks());
        let extent = self.grid.cell_bytes.saturating_mul(self.mixes.len() as u64);
        let (first, end) = (self.origin, self.origin.saturating_add(extent));
        let from = offsets.partition_point(|&offset| offset <= first).saturating_sub(1);
        let mut next = 0;
        for (stretch, &offset) in chart.stretches.iter().zip(offsets).skip(from) {
            if offset >= end {
                break;
            }
            let address_at = |at: u64| stretch.start.saturating_add(at.saturating_sub(offset));
            let visible = address_at(first)..address_at(end).min(stretch.end);
            // Added to an address, it gives the bytes from the first cell.
            let shift = offset.wrapping_sub(stretch.start).wrapping_sub(first);
            if next == 0 {
                next = blocks.partition_point(|block| block.key <= visible.start).saturating_sub(1);
            }
            let mut at = stretch.start;
            let row = offset / self.grid.cell_bytes / self.grid.width;
            let (region, layout) = (atlas.region(stretch), subject.heap.info.layout);
            let gap = Gap { region, layout, shaded: row % 2 == 1 };
            while let Some(block) = blocks.get(next).filter(|block| block.key < visible.end) {
                if block.end() > at {
                    self.gap(&gap, at..block.key, &visible, shift);
                    let paint = match self.painter.paint(block, subject.model.time()) {
                        _ if selected == Some(block.key) => Paint::Selected,
                        paint => paint,
                    };
                    let ink = Ink { paint, shaded: next % 2 == 1 };
                    self.piece(
                        true,
                        ink,
                        block.key.max(at)..block.end(),
                        block.key,
                        &visible,
                        shift,
                    );
                    at = block.end();
                }
                if block.end() > visible.end {
                    break;
                }
                next += 1;
            }
            let until = blocks.get(next).map_or(stretch.end, |block| block.key.min(stretch.end));
            self.gap(&gap, at..until, &visible, shift);
        }
    }

    /// Whole pages in a gap could be given back, and the rest of it could not.
    fn gap(&mut self, gap: &Gap, range: Range<u64>, visible: &Range<u64>, shift: u64) {
        if range.is_empty() {
            return;
        }
        let (idle, rest) = match gap.region {
            None => (range.end..range.end, Paint::Unknown),
            Some(_) if gap.layout == Layout::Arena => (range.end..range.end, Paint::Free),
            Some(region) => {
                let page = if region.page == 0 { region.size } else { region.page };
                let edge = |pages: u64| region.start.saturating_add(pages.saturating_mul(page));
                let from = edge((range.start - region.start).div_ceil(page)).min(range.end);
                let to = edge((range.end - region.start) / page).max(from);
                (from..to, self.painter.palette.free(Paint::Stranded))
            }
        };
        let idle_paint = self.painter.palette.free(Paint::Idle);
        for (part, paint) in [
            (range.start..idle.start, rest),
            (idle.clone(), idle_paint),
            (idle.end..range.end, rest),
        ] {
            self.piece(false, Ink { paint, shaded: gap.shaded }, part, range.start, visible, shift);
        }
    }

    fn piece(
        &mut self,
        is_block: bool,
        ink: Ink,
        range: Range<u64>,
        piece: u64,
        visible: &Range<u64>,
        shift: u64,
    ) {
        let (mut address, end) = (range.start.max(visible.start), range.end.min(visible.end));
        if address < end && !self.seen.contains(&ink.paint) {
            self.seen.push(ink.paint);
        }
        while address < end {
            let (offset, cell) = (address.wrapping_add(shift), self.grid.cell_bytes);
            let bytes = (cell - offset % cell).min(end - address);
            let Some(mix) = self.mixes.get_mut((offset / cell) as usize) else { return };
            mix.add(is_block, bytes, ink, Spot { address, piece });
            address += bytes;
        }
    }
}

/// What tells the meaning of the space between blocks.
struct Gap<'a> {
    region: Option<&'a Region>,
    layout: Layout,
    /// Tells a region from those above and below it.
    shaded: bool,
}
