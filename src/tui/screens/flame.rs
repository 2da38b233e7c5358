//! Sites as a flame graph that hangs from its root.

use std::hash::BuildHasher;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;

use super::call_tree::name;
use super::sites::weight;
use crate::event::{Frame, Language};
use crate::tui::draw::{Action, Hit, Ui, theme};
use crate::tui::work::sites::Tree;
use crate::units;

/// Python is cool and native code warm. Each is light enough for black text.
fn colour(frame: Option<&Frame>) -> Color {
    let Some(frame) = frame else { return Color::Indexed(248) };
    let shades = match frame.language {
        Language::Python => [75, 80, 147, 117, 115],
        Language::Native => [215, 209, 221, 180, 217],
        Language::Device => [114, 108, 150, 149, 151],
    };
    let hash = foldhash::quality::FixedState::default().hash_one(&frame.function);
    Color::Indexed(shades[(hash % shades.len() as u64) as usize])
}

pub fn draw(ui: &mut Ui, area: Rect, tree: &Tree) {
    let (app, nodes) = (ui.app, &tree.calls.nodes);
    let [graph, footer] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
    let (root, cursor) =
        (tree.find(app.state.sites.flame_root), tree.flame_cursor(&app.state.sites));
    let x = |bytes: u64| {
        let part = bytes.saturating_sub(nodes[root].start) as f64 / nodes[root].bytes as f64;
        (part.min(1.0) * f64::from(graph.width)).round() as u16
    };
    let edges = |index: usize| {
        x(nodes[index].start)..x(nodes[index].start.saturating_add(nodes[index].bytes))
    };

    // Only nodes that are a cell wide are visited, so the work does not grow with the tree.
    let (mut shown, mut waiting) = (Vec::new(), vec![root]);
    while let Some(index) = waiting.pop() {
        let wide = |&&child: &&usize| {
            nodes[child].bytes >= nodes[root].bytes / u64::from(graph.width.max(1)) / 2
        };
        let children = nodes[index].children.iter().take_while(wide);
        waiting.extend(children.filter(|&&child| !edges(child).is_empty()));
        shown.push(index);
    }
    let (first, deepest) =
        (nodes[root].depth, shown.iter().map(|&index| nodes[index].depth).max().unwrap_or(0));
    // Where there is room, each node gets a second line for its figure.
    let thickness = if 2 * (deepest + 1 - first) <= graph.height.into() { 2 } else { 1 };
    let lines = u32::from(graph.height / thickness);
    let top = nodes[cursor]
        .depth
        .saturating_sub(lines / 4)
        .min((deepest + 1).saturating_sub(lines))
        .max(first);
    ui.scrollbar(graph, (top - first) as usize, lines as usize, (deepest + 1 - first) as usize);

    shown.retain(|&index| {
        (top..top + lines).contains(&nodes[index].depth) && !edges(index).is_empty()
    });
    for index in shown {
        let (node, cells) = (&nodes[index], edges(index));
        let place = Rect::new(
            graph.x + cells.start,
            graph.y + (node.depth - top) as u16 * thickness,
            cells.len() as u16,
            thickness,
        );
        let frame = node.frame.and_then(|frame| app.catalog().frames.get(frame.index()));
        let style = match index == cursor {
            true => app.theme.selected(),
            false if app.theme.monochrome => Style::new(),
            false => Style::new().fg(theme::ON_PAINT).bg(colour(frame)),
        };
        let label = (place.width > 4).then(|| name(app, node).to_string());
        let figure = (thickness > 1).then(|| weight(tree, node.bytes));
        let texts = [label, figure.filter(|figure| figure.len() < place.width.into())];
        ui.buf.set_style(place, style);
        // Most nodes of a large tree are a bar alone, and laying that out as a line takes long.
        for (row, text) in place.rows().zip(texts) {
            ui.buf[row.as_position()].set_char('▏');
            ui.lines(Rect { x: row.x + 1, width: row.width - 1, ..row }, text.map(Line::from));
        }
        ui.hit(place, Hit::Flame(tree.keys[index]));
    }
    let (node, share) = (&nodes[cursor], nodes[cursor].bytes as f64 / nodes[0].bytes as f64);
    let mut line = name(app, node);
    line.spans
        .insert(0, format!("{}  {}  ", weight(tree, node.bytes), units::percent(share)).bold());
    ui.lines(footer, [line]);
    ui.drawn.enter = Some(Action::Focus(tree.keys[cursor]));
}
