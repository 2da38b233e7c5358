//! Stacked bars and columns, in eighths of a cell.

use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::theme::Grows;
use super::{Ui, theme};
use crate::tui::work::paint::{Paint, Split};

/// Each part that is not zero gets an eighth at least.
fn stack(parts: &[(u64, Paint)], total: u64, cells: u16) -> impl Iterator<Item = Split> + use<> {
    let (scale, mut sum, mut edge) = (f64::from(cells) * 8.0 / total.max(1) as f64, 0.0, 0);
    let spans = parts.iter().filter(|(size, _)| *size > 0).map(|&(size, paint)| {
        sum += size as f64;
        let start = edge;
        edge = ((sum * scale).round().min(1e9) as u32).max(start + 1);
        (start, edge, paint)
    });
    let mut spans: Vec<_> = spans.collect();
    spans.push((edge, u32::MAX, Paint::Nothing));
    (0..u32::from(cells)).map(move |cell| {
        let (from, to) = (cell * 8, cell * 8 + 8);
        let mut within = spans.iter().filter(|span| span.1 > from && span.0 < to);
        let Some(&(_, end, first)) = within.next() else { return Split::default() };
        // A cell has two colours, so of three parts the one in the middle gives way.
        match within.next_back() {
            Some(&(start, _, second)) => {
                let edge = if second == Paint::Nothing { start } else { end };
                Split { first: first.into(), second: second.into(), eighths: (edge - from) as u8 }
            }
            None => Split::whole(first),
        }
    })
}

impl Ui<'_> {
    pub fn put(&mut self, x: u16, y: u16, split: Split, grows: Grows) {
        let span = self.app.theme.cell(split, grows);
        if let Some(cell) = self.buf.cell_mut((x, y)) {
            cell.set_symbol(&span.content).set_style(span.style);
        }
    }

    /// Fills the area's width at `total`.
    pub fn bar(&mut self, area: Rect, parts: &[(u64, Paint)], total: u64) {
        for (x, split) in (area.left()..).zip(stack(parts, total, area.width)) {
            (area.top()..area.bottom()).for_each(|y| self.put(x, y, split, Grows::Right));
        }
    }

    /// Fills the area's height at `total`.
    pub fn column(&mut self, area: Rect, parts: &[(u64, Paint)], total: u64) {
        for (y, split) in (area.top()..area.bottom()).rev().zip(stack(parts, total, area.height)) {
            (area.left()..area.right()).for_each(|x| self.put(x, y, split, Grows::Up));
        }
    }

    /// A bar for a table's cell, which leaves a gap to the rows above and below.
    pub fn meter(&self, parts: &[(u64, Paint)], total: u64, width: u16) -> Line<'static> {
        let cells = stack(parts, total, width).enumerate().map(|(index, split)| {
            let (sliver, ends) = (split.eighths < 4, split.second.paint == Paint::Nothing);
            let ink = if sliver && index > 0 { split.second } else { split.first };
            match ink.paint {
                Paint::Nothing => " ".into(),
                _ if sliver && ends => "▏".fg(theme::colour(ink)),
                paint if self.app.theme.monochrome => self.app.theme.swatch(paint),
                _ => "▆".fg(theme::colour(ink)),
            }
        });
        cells.collect()
    }
}
