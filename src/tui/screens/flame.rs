//! Sites as a flame graph that hangs from its root.

use std::hash::BuildHasher;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;

use super::call_tree::name;
use super::sites::weight;
use crate::event::{Frame, Language};
use crate::tui::draw::{Action, Hit, Ui, table, theme};
use crate::tui::work::sites::Tree;
use crate::units;

/// Python is cool and native code warm. Each is light enough for black text.
fn colour(frame: Option<&Frame>) -> Color {
    let Some(frame) = frame else { return Color::Indexed(248) };
    let shades = match frame.language {
        Language::Python => [75, 111, 74, 117, 110],
        Language::Native => [215, 179, 216, 180, 222],
        Language::Device => [114, 108, 150, 115, 151],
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
    let lines = u32::from(graph.height);
    let top = nodes[cursor]
        .depth
        .saturating_sub(lines / 4)
        .min((deepest + 1).saturating_sub(lines))
        .max(first);
    ui.scrollbar(graph, (top - first) as usize, lines as usize, (deepest + 1 - first) as usize);

    for index in shown.into_iter().filter(|&index| (top..top + lines).contains(&nodes[index].depth))
    {
        let (node, cells) = (&nodes[index], edges(index));
        let place = Rect::new(
            graph.x + cells.start,
            graph.y + (node.depth - top) as u16,
            cells.len() as u16,
            1,
        );
        let frame = node.frame.and_then(|frame| app.catalog().frames.get(frame.index()));
        let label =
            if place.width > 3 { name(app.catalog(), node).to_string() } else { String::new() };
        let line = table::fit(Line::from(format!("▏{label}")), place.width);
        let line = match index == cursor {
            true => line.style(app.theme.selected()),
            false => line.fg(theme::ON_PAINT).bg(colour(frame)),
        };
        ui.line(place, if app.theme.monochrome { line.underlined() } else { line });
        ui.hit(place, Hit::Flame(tree.keys[index]));
    }
    let (node, share) = (&nodes[cursor], nodes[cursor].bytes as f64 / nodes[0].bytes as f64);
    let mut line = name(app.catalog(), node);
    line.spans
        .insert(0, format!("{}  {}  ", weight(tree, node.bytes), units::percent(share)).bold());
    ui.lines(footer, [line]);
    ui.drawn.enter = Some(Action::Focus(tree.keys[cursor]));
}
