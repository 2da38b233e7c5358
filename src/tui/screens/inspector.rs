//! Beside the map: what is under its cursor, and the sizes of the holes.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use crate::event::{Certainty, Region};
use crate::findings::stream_name;
use crate::model::Block;
use crate::tui::app::App;
use crate::tui::draw::names::fact;
use crate::tui::draw::{Ui, flow, names, theme};
use crate::tui::work::atlas::HoleClass;
use crate::tui::work::map::{Cursor, Over};
use crate::tui::work::paint::Paint;
use crate::units::{self, plural};

pub fn cursor(ui: &mut Ui, area: Rect) {
    let (app, catalog) = (ui.app, ui.app.catalog());
    let Some(cursor) = app.map().and_then(|map| map.cursor.as_ref()) else {
        ui.panel(area, "Cursor", "");
        return;
    };
    let (title, start, mut facts) = match cursor.over {
        Over::Block { block, pins, is_slab } => {
            let title = if is_slab {
                "Slab"
            } else if block.pending {
                "Pending block"
            } else {
                "Block"
            };
            (title, block.key, of_block(app, &block, pins, is_slab))
        }
        Over::Hole(hole, blocks) => {
            let mut facts = vec![fact("size", units::bytes(hole.size).bold())];
            if hole.stranded > 0 && !app.heap_is_arena() {
                let pinned = format!(
                    "{} by {}",
                    units::bytes(hole.stranded),
                    plural(blocks as u64, "block")
                );
                facts.push(fact("stranded", pinned.fg(theme::WARN)));
            }
            ("Hole", hole.start, facts)
        }
        Over::Unknown => {
            ("No block", cursor.address, vec![vec!["what lies here is unknown".into()]])
        }
    };
    facts.extend(cursor.region.iter().flat_map(of_region));
    let inside = ui.panel(area, title, address(cursor, start));

    let inner = cursor.inner.map(|inner| {
        format!("Enter: the {} heap inside it", names::heap(catalog, inner))
            .fg(theme::ACCENT)
            .into()
    });
    let mut lines: Vec<Line> = inner.into_iter().chain(flow(facts, inside.width)).collect();
    if let Over::Block { block, .. } = cursor.over {
        lines.truncate(usize::from(inside.height.saturating_sub(1)).max(1));
        lines.extend((inside.height > 12).then(Line::default));
        let room = usize::from(inside.height).saturating_sub(lines.len());
        lines.extend(names::stack(catalog, block.stack, room));
    }
    ui.lines(inside, lines);
}

fn address(cursor: &Cursor, start: u64) -> Vec<Span<'static>> {
    let offset = (cursor.address > start).then(|| format!(" +{:#x}", cursor.address - start));
    vec![format!("{start:#x}").into(), offset.unwrap_or_default().fg(theme::DIM)]
}

fn of_block(app: &App, block: &Block, pins: u64, is_slab: bool) -> Vec<Vec<Span<'static>>> {
    let (requested, used) = app
        .heap_info()
        .map_or((Certainty::Unknown, Certainty::Unknown), |heap| (heap.requested, heap.used));
    let figure = |bytes, certainty: Certainty| {
        names::bytes(certainty.of(bytes), certainty == Certainty::Inferred)
    };
    let age = match block.inherited {
        true => "older than the trace".into(),
        false => names::span(app.catalog(), app.now().saturating_sub(block.born)),
    };
    let facts = [
        Some(fact("size", figure(block.requested, requested).bold())),
        is_slab.then(|| vec!["inside not visible".fg(theme::WARN)]),
        (pins > 0 && !app.heap_is_arena())
            .then(|| fact("pins", units::bytes(pins).fg(theme::WARN).bold())),
        Some(fact("age", age)),
        (block.used != block.requested).then(|| fact("occupies", figure(block.used, used))),
        (block.stream != 0).then(|| fact("on", stream_name(block.stream))),
    ];
    facts.into_iter().flatten().collect()
}

fn of_region(region: &Region) -> Vec<Vec<Span<'static>>> {
    let facts = [
        Some(fact("region", units::bytes(region.size))),
        (region.pool != 0).then(|| fact("pool", region.pool.to_string())),
        region.small.then(|| vec!["for small blocks".fg(theme::DIM)]),
        (region.stream != 0).then(|| fact("of", stream_name(region.stream))),
    ];
    facts.into_iter().flatten().collect()
}

/// The free bytes by the size of their holes, in as many classes as there are lines.
pub fn holes(ui: &mut Ui, area: Rect) {
    let Some((scene, map)) = ui.app.scene().zip(ui.app.map()) else {
        ui.panel(area, "Holes", "");
        return;
    };
    let figures = &scene.heap.figures;
    let inside = ui.panel(
        area,
        "Holes",
        fact("largest", names::bytes(figures.largest_hole, figures.inferred)),
    );
    let any = |class: &HoleClass| class.count > 0;
    let (Some(first), Some(last)) =
        (map.holes.iter().position(any), map.holes.iter().rposition(any))
    else {
        let known = figures.largest_hole.is_some();
        return ui.explain(
            inside,
            if known { "There are none." } else { "This heap does not show its free memory." },
        );
    };
    let footer = Constraint::Length(u16::from(inside.height >= 6));
    let [list, footer] = Layout::vertical([Constraint::Fill(1), footer]).areas(inside);
    let step = (last + 1 - first).div_ceil(list.height.max(1).into());
    let classes = map.holes[first..=last].chunks(step);
    let classes: Vec<_> =
        classes.map(|some| some.iter().fold(HoleClass::default(), HoleClass::and)).collect();
    let most = classes.iter().map(|class| class.bytes).max().unwrap_or(0);
    let digits = classes.iter().map(|class| units::count(class.count).len()).max().unwrap_or(0);

    let lines = classes.iter().zip((first..).step_by(step)).map(|(class, power)| {
        let least = format!("≥{}", units::bytes(1 << power));
        let parts = match ui.app.heap_is_arena() {
            true => [(class.bytes, Paint::Free), (0, Paint::Nothing)],
            false => {
                [(class.stranded, Paint::Stranded), (class.bytes - class.stranded, Paint::Idle)]
            }
        };
        let mut line = Line::from(vec![format!("{least:>8} ").fg(theme::DIM)]);
        line.extend(ui.meter(&parts, most, list.width.saturating_sub(11 + digits as u16)));
        line.extend((class.count > 0).then(|| format!(" ×{}", units::count(class.count)).into()));
        line
    });
    ui.lines(list, lines.collect::<Vec<_>>());
    ui.line(
        footer,
        fact("1 - largest / free =", units::or_unknown(figures.scatter(), units::percent)),
    );
}
