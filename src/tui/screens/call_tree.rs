//! Sites as a tree of calls, outermost first. Only a branch indents, so deep stacks stay readable.

use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::sites::weight;
use crate::event::StackId;
use crate::model::site;
use crate::model::sites::Node;
use crate::tui::app::App;
use crate::tui::draw::table::{Choice, Column};
use crate::tui::draw::{Action, Ui, names, theme};
use crate::tui::state::SitesState;
use crate::tui::work::paint::Paint;
use crate::tui::work::sites::Tree;
use crate::units;

/// A node starts open if it has this part of the whole.
const OPEN_FROM: u64 = 10;
/// Of one node's children; the filter finds the others.
const MAX_CHILDREN: usize = 200;

enum Item {
    Node { index: usize, open: bool },
    More(usize),
}

pub fn name(app: &App, node: &Node) -> Line<'static> {
    let catalog = app.catalog();
    let frame = node.frame.and_then(|frame| catalog.frames.get(frame.index()));
    let mut name = match frame {
        Some(frame) => names::frame(frame),
        None if node.depth == 0 => "all".into(),
        None => "no stack".fg(theme::DIM).into(),
    };
    let owner = || site::owner_in(catalog, app.heap()?, node.stack);
    let has_slabs = app.scene().is_some_and(|scene| scene.heap.in_slabs > 0);
    let is_slab = || has_slabs && owner().is_some_and(|owner| owner.opaque_pool);
    name.extend(
        (node.children.is_empty() && is_slab()).then(|| " inside not visible".fg(theme::WARN)),
    );
    name
}

/// What is not inside a shut node, each with its indent.
fn visible(tree: &Tree, state: &SitesState) -> Vec<(Item, usize)> {
    let nodes = &tree.calls.nodes;
    let (mut items, mut waiting) = (Vec::new(), vec![(Item::Node { index: 0, open: true }, 0)]);
    while let Some((item, indent)) = waiting.pop() {
        if let Item::Node { index, open: true } = item {
            let children = &nodes[index].children;
            let indent = indent + usize::from(children.len() > 1);
            let hidden = children.len().checked_sub(MAX_CHILDREN).filter(|&hidden| hidden > 0);
            waiting.extend(hidden.map(|hidden| (Item::More(hidden), indent)));
            waiting.extend(children.iter().take(MAX_CHILDREN).rev().map(|&child| {
                let usual = children.len() == 1 || nodes[child].bytes >= nodes[0].bytes / OPEN_FROM;
                let open = usual != state.toggled.contains(&tree.keys[child]);
                (Item::Node { index: child, open }, indent)
            }));
        }
        items.push((item, indent));
    }
    items
}

/// Returns the selected node's stack.
pub fn draw(ui: &mut Ui, area: Rect, tree: &Tree) -> StackId {
    let (nodes, items) = (&tree.calls.nodes, visible(tree, &ui.app.state.sites));
    let columns = [
        Column::figure(tree.weight.title(), 10).sorted(true),
        Column::figure("share", 6).spare(2),
        Column::text("", 8, 16).spare(1),
        Column::text("call", 20, 400),
    ];
    let (selected, _) =
        ui.table(area, &columns, items.len(), Choice::Pane(0), |ui, row, widths| {
            let (item, indent) = &items[row];
            let guides = "│ ".repeat(indent.saturating_sub(1).min(usize::from(widths[3]) / 4));
            let (index, open) = match *item {
                Item::Node { index, open } => (index, open),
                Item::More(hidden) => {
                    return vec![
                        "".into(),
                        "".into(),
                        "".into(),
                        format!("{guides}… {hidden} more").fg(theme::DIM).into(),
                    ];
                }
            };
            let (node, is_branch) =
                (&nodes[index], index > 0 && nodes[tree.parents[index]].children.len() > 1);
            let joint = if is_branch {
                "├─"
            } else if *indent > 0 {
                "│ "
            } else {
                ""
            };
            let sign = if node.children.is_empty() {
                "· "
            } else if open {
                "▾ "
            } else {
                "▸ "
            };
            let mut call = name(ui.app, node);
            call.spans.insert(0, format!("{guides}{joint}{sign}").fg(theme::DIM));
            vec![
                weight(tree, node.bytes).into(),
                units::percent(node.bytes as f64 / nodes[0].bytes as f64).fg(theme::DIM).into(),
                ui.meter(&[(node.bytes, Paint::Used)], nodes[0].bytes, widths[2]),
                call,
            ]
        });
    let Item::Node { index, open } = items[selected].0 else { return StackId::NONE };
    let can_toggle = index > 0 && !nodes[index].children.is_empty();
    (ui.drawn.enter, ui.drawn.is_open) =
        (can_toggle.then_some(Action::Toggle(tree.keys[index])), open);
    nodes[if index == 0 { nodes[0].children[0] } else { index }].stack
}
