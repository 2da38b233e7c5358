//! What makes up the driver's figure for the selected process and device, as a stacked bar.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::WAITING;
use crate::event::Catalog;
use crate::model::{Ledger, LedgerItem};
use crate::tui::draw::{Ui, flow, names, theme};
use crate::tui::work::paint::Paint;
use crate::tui::work::scene::{HeapNow, Scene};
use crate::units;

const BANDS: [&str; 6] = ["used", "inside not visible", "pending", "stranded", "idle", "free"];

/// A heap's bytes, as [`BANDS`] names them.
pub fn bands(heap: &HeapNow) -> [(u64, Paint); 6] {
    let figures = &heap.figures;
    [
        (heap.live, Paint::Used),
        (heap.in_slabs, Paint::Opaque),
        (figures.pending, Paint::Pending),
        (figures.stranded.unwrap_or(0), Paint::Stranded),
        (figures.idle.unwrap_or(0), Paint::Idle),
        (figures.free().filter(|_| figures.idle.is_none()).unwrap_or(0), Paint::Free),
    ]
}

/// The heaps' bytes by state, and then what lies outside any heap.
fn parts(scene: &Scene, catalog: &Catalog) -> Vec<(u64, Paint, String)> {
    let mut parts: Vec<_> = bands(&scene.heap)
        .into_iter()
        .zip(BANDS)
        .map(|((_, paint), name)| (0, paint, name.into()))
        .collect();
    for entry in &scene.ledger.entries {
        let LedgerItem::Heap(id) = entry.item else {
            let paint = Paint::Overhead((parts.len() - BANDS.len()) as u8);
            parts.push((entry.bytes, paint, entry.item.label(catalog)));
            continue;
        };
        let Some(heap) = scene.siblings.iter().find(|heap| heap.id == id) else { continue };
        // What a heap lends to one inside it is missing from its entry, and that is its used bytes.
        let mut rest = entry.bytes;
        for (part, (bytes, _)) in parts.iter_mut().zip(bands(heap)).rev() {
            part.0 += bytes.min(rest);
            rest -= bytes.min(rest);
        }
    }
    parts.push((
        scene.ledger.unexplained.unwrap_or(0).max(0) as u64,
        Paint::Unknown,
        unexplained(&scene.ledger).into(),
    ));
    parts.retain(|part| part.0 > 0);
    parts
}

fn unexplained(ledger: &Ledger) -> &'static str {
    if ledger.per_device { "unexplained on the card" } else { "unexplained" }
}

fn legend(ui: &Ui, scene: &Scene, width: u16) -> Vec<Line<'static>> {
    let inferred = scene.siblings.iter().any(|heap| heap.figures.inferred);
    let entries = parts(scene, ui.app.catalog()).into_iter().map(|(bytes, paint, name)| {
        let mut entry = ui.key(paint, format!("{name} "));
        let of_heaps = !matches!(paint, Paint::Overhead(_) | Paint::Unknown);
        entry.push(names::bytes(Some(bytes), inferred && of_heaps).bold());
        entry
    });
    let excess = scene.ledger.unexplained.filter(|&bytes| bytes < 0);
    flow(
        entries.chain(
            excess.map(|bytes| names::fact(unexplained(&scene.ledger), units::signed_bytes(bytes))),
        ),
        width,
    )
}

pub fn height(ui: &Ui, width: u16, tall: bool) -> u16 {
    let lines = ui.app.scene().map_or(1, |scene| legend(ui, scene, width.saturating_sub(4)).len());
    3 + u16::from(tall) + lines.clamp(1, 3) as u16
}

fn note(ledger: &Ledger) -> Vec<Span<'static>> {
    let mut note = Vec::new();
    if let Some(others) = ledger.other_processes.filter(|&bytes| bytes > 0) {
        note.extend(names::fact("other processes", format!("{}  ", units::bytes(others))));
    }
    note.extend(match ledger.capacity {
        None if ledger.unexplained.is_none() => {
            vec!["the driver's total is unknown".fg(theme::DIM)]
        }
        capacity => names::fact("card", names::bytes(capacity, false)),
    });
    note
}

pub fn draw(ui: &mut Ui, area: Rect, tall: bool) {
    let Some(scene) = ui.app.scene() else {
        let inside = ui.panel(area, "Memory", "");
        return ui.explain(inside, WAITING);
    };
    let (ledger, total) = (&scene.ledger, units::bytes(scene.ledger.total()));
    let title = match ledger.unexplained {
        Some(_) => format!("Holds {total} on GPU {}", ledger.device),
        None => format!("Holds {total} or more on GPU {}", ledger.device),
    };
    let inside = ui.panel(area, &title, note(ledger));
    let [bar, below] =
        Layout::vertical([Constraint::Length(1 + u16::from(tall)), Constraint::Fill(1)])
            .areas(inside);
    let parts: Vec<_> =
        parts(scene, ui.app.catalog()).into_iter().map(|part| (part.0, part.1)).collect();
    if parts.is_empty() {
        return ui.line(bar, "No device memory is held at this moment.".fg(theme::DIM));
    }
    ui.bar(bar, &parts, parts.iter().fold(0, |sum, part| sum.saturating_add(part.0)));
    ui.lines(below, legend(ui, scene, below.width));
}
