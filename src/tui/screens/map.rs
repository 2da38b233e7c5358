//! Screen 2: a heap's regions and their blocks.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;

use super::{WAITING, inspector, ledger};
use crate::tui::app::App;
use crate::tui::draw::theme::Grows;
use crate::tui::draw::{Action, Hit, Ui, chrome, flow, inside, names, theme};
use crate::tui::state::{Colouring, Place};
use crate::tui::work::map::{Map, Over};
use crate::tui::work::paint::{Legend, Paint};
use crate::tui::work::scene::Scene;
use crate::units::{self, plural};

struct Areas {
    panel: Rect,
    card: Rect,
    canvas: Rect,
    legend: Rect,
    cursor: Rect,
    holes: Rect,
}

fn areas(body: Rect) -> Areas {
    let (fill, length) = (Constraint::Fill(1), Constraint::Length);
    let [panel, cursor, holes] = if body.width >= 130 {
        let [panel, side] =
            Layout::horizontal([fill, length((body.width / 4).clamp(44, 64))]).areas(body);
        let [cursor, holes] =
            Layout::vertical([fill, length((body.height / 3).clamp(6, 18))]).areas(side);
        [panel, cursor, holes]
    } else {
        let [panel, below] =
            Layout::vertical([fill, length((body.height / 3).clamp(5, 12))]).areas(body);
        let [cursor, holes] = Layout::horizontal([fill, length(body.width * 3 / 8)]).areas(below);
        [panel, cursor, holes]
    };
    let roomy = u16::from(panel.height >= 20);
    let [card, canvas, legend] =
        Layout::vertical([length(1 + roomy), fill, length(1 + roomy)]).areas(inside(panel));
    Areas {
        panel,
        card: Rect { height: card.height.min(1), ..card },
        canvas,
        legend,
        cursor,
        holes,
    }
}

/// The cells that the map has in a terminal of this size.
pub fn canvas_area(terminal: Rect, app: &App) -> Rect {
    areas(chrome::body(terminal, app)).canvas
}

pub fn draw(ui: &mut Ui, area: Rect) {
    let (app, areas) = (ui.app, areas(area));
    let (scene, map) = (app.scene(), app.map());
    let title =
        map.map_or("Map".into(), |map| format!("Map, {} a cell", units::bytes(map.cell_bytes)));
    ui.panel(
        areas.panel,
        &title,
        names::choices(Colouring::ALL, app.state.colouring, Colouring::title),
    );
    inspector::cursor(ui, areas.cursor);
    inspector::holes(ui, areas.holes);
    let (Some(scene), Some(map)) = (scene, map) else { return ui.explain(areas.canvas, WAITING) };
    card(ui, areas.card, scene, map);
    ui.hit(areas.canvas, Hit::Map);
    if map.cells.is_empty() {
        let why = match map.unaddressed as u64 {
            0 => "This heap holds nothing at this moment. p goes to the peak, and Tab to another heap.".into(),
            blocks => format!("This heap has {}, with no address to draw at. Buckets and Sites show them.", plural(blocks, "block")),
        };
        return ui.explain(areas.canvas, &why);
    }

    let rows = areas.canvas.rows().zip(map.cells.chunks(map.width));
    for (at, (split, _)) in rows.flat_map(|(row, cells)| row.positions().zip(cells)) {
        ui.put(at.x, at.y, *split, Grows::Right);
    }
    let shown = (map.shown.end - map.shown.start) as usize;
    ui.scrollbar(areas.canvas, map.shown.start as usize, shown, map.rows as usize);
    legend(ui, areas.legend, &map.legend);
    let Some(cursor) = &map.cursor else { return };
    let (x, y) = ((cursor.cell % map.width) as u16, (cursor.cell / map.width) as u16);
    let cell = Rect::new(areas.canvas.x + x, areas.canvas.y + y, 1, 1).intersection(areas.canvas);
    ui.line(cell, "◆".fg(theme::ON_PAINT).bg(theme::colour(Paint::Selected)));
    ui.line(Rect { x: areas.canvas.x - 1, ..cell }, "▸".fg(Color::Reset));

    let here = Place {
        address: Some(cursor.address),
        heap: app.heap(),
        at: app.target(),
        ..app.state.place
    };
    ui.drawn.enter = match (cursor.inner, &cursor.over) {
        (Some(inner), _) => Some(Place { heap: Some(inner), zoom: 0, ..here }),
        (None, Over::Block { block, .. }) => closer(here, map, block.used),
        (None, Over::Hole(hole, _)) => closer(here, map, hole.size),
        (None, Over::Unknown) => None,
    }
    .map(Action::Jump);
}

/// Zoomed until this many bytes take about a row.
fn closer(here: Place, map: &Map, bytes: u64) -> Option<Place> {
    let more = (map.cell_bytes / (bytes / map.width as u64).max(1)).checked_ilog2()?;
    (more > 0).then_some(Place { zoom: here.zoom + more, ..here })
}

pub fn legend(ui: &mut Ui, area: Rect, legend: &Legend) {
    let lines = flow(legend.iter().map(|(paint, name)| ui.key(*paint, name)), area.width);
    let spare = usize::from(area.height).saturating_sub(lines.len());
    ui.lines(area, std::iter::repeat_n(Line::default(), spare).chain(lines));
}

/// The heap's place on the whole card.
fn card(ui: &mut Ui, area: Rect, scene: &Scene, map: &Map) {
    let (figures, ledger) = (&scene.heap.figures, &scene.ledger);
    let mut facts = vec![names::fact("reserved", names::bytes(figures.reserved, figures.inferred))];
    if map.regions > 0 {
        facts.push(names::fact("regions", names::count(map.regions as u64)));
    }
    facts.push(names::fact("blocks", names::count(figures.live_blocks)));
    if map.unaddressed > 0 {
        facts.push(names::fact("without an address", names::count(map.unaddressed as u64)));
    }
    let mut line = flow(facts, area.width).remove(0);
    let on_card = ledger
        .entries
        .iter()
        .any(|entry| entry.item == crate::model::LedgerItem::Heap(scene.heap.id));
    if let Some(capacity) = ledger.capacity.filter(|_| on_card) {
        let label = format!(" {}", units::bytes(capacity));
        let width = area.width.saturating_sub((line.width() + label.len()) as u16 + 7);
        let mut parts = ledger::bands(&scene.heap).to_vec();
        let own: u64 = parts.iter().map(|part| part.0).sum();
        let rest =
            ledger.total().saturating_add(ledger.other_processes.unwrap_or(0)).saturating_sub(own);
        parts.extend([
            (rest, Paint::Overhead(1)),
            (capacity.saturating_sub(own.saturating_add(rest)), Paint::Free),
        ]);
        if width >= 10 {
            line.push_span("  card ".fg(theme::DIM));
            line.extend(ui.meter(&parts, capacity, width));
            line.push_span(label.fg(theme::DIM));
        }
    }
    ui.line(area, line);
}
