//! Screen 5: who asked for the memory. The table is here; the tree and the flame graph are beside it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{WAITING, call_tree, flame, why_empty};
use crate::event::StackId;
use crate::model::site;
use crate::tui::app::App;
use crate::tui::draw::table::{Choice, Column};
use crate::tui::draw::{Action, Ui, names, theme};
use crate::tui::state::{SitesView, Weight};
use crate::tui::work::paint::Paint;
use crate::tui::work::sites::{Row, Sites, Tree};
use crate::units;

pub fn draw(ui: &mut Ui, area: Rect) {
    let (app, state) = (ui.app, &ui.app.state.sites);
    let fill = Constraint::Fill(1);
    let [main, beside] = match state.view {
        SitesView::Flame => [area, Rect::ZERO],
        _ if area.width >= 170 => {
            Layout::horizontal([fill, Constraint::Length(area.width / 3)]).areas(area)
        }
        _ => Layout::vertical([fill, Constraint::Length(area.height * 3 / 10)]).areas(area),
    };
    let inside =
        ui.panel(main, &title(app), names::choices(SitesView::ALL, state.view, SitesView::title));
    let has_totals = app.heap_history().is_some_and(|heap| heap.totals.is_some());
    let nothing = match state.weight {
        Weight::Peak | Weight::Calls if !has_totals => WAITING,
        Weight::Peak | Weight::Calls => "This heap has had no block.",
        Weight::Live => {
            "No block is live at this moment. p goes to the peak, and s sorts by something else."
        }
        Weight::Growth => "Nothing has grown. m marks a moment; then move in time.",
    };
    let stack = match (app.scene().and_then(|scene| scene.sites.as_deref()), state.view) {
        (Some(Sites::Table(rows)), SitesView::Table) if !rows.is_empty() => {
            Some(table(ui, inside, rows, has_totals))
        }
        (Some(Sites::Tree(tree)), SitesView::Tree) if tree.calls.nodes.len() > 1 => {
            Some(call_tree::draw(ui, inside, tree))
        }
        (Some(Sites::Tree(tree)), SitesView::Flame) if tree.calls.nodes.len() > 1 => {
            return flame::draw(ui, inside, tree);
        }
        (Some(sites), view) if matches!(sites, Sites::Table(_)) == (view == SitesView::Table) => {
            ui.explain(inside, &why_empty(app, nothing));
            None
        }
        _ => {
            ui.explain(inside, WAITING);
            None
        }
    };
    let inside = ui.panel(beside, "Its largest stack", "innermost first".fg(theme::DIM));
    ui.lines(
        inside,
        stack
            .into_iter()
            .flat_map(|stack| names::stack(app.catalog(), stack, inside.height.into())),
    );
}

fn title(app: &App) -> String {
    match (app.state.sites.weight, app.state.mark) {
        (Weight::Live, _) => "Sites by live bytes".into(),
        (Weight::Peak, _) => "Sites by bytes at the peak".into(),
        (Weight::Calls, _) => "Sites by calls".into(),
        (Weight::Growth, None) => "Sites by growth since the start".into(),
        (Weight::Growth, Some(mark)) => {
            format!(
                "Sites by growth since {}",
                names::instant(app.catalog(), mark.time, mark.time / 1000)
            )
        }
    }
}

pub fn weight(tree: &Tree, amount: u64) -> String {
    match tree.weight {
        Weight::Calls => units::count(amount),
        Weight::Growth => format!("+{}", units::bytes(amount)),
        Weight::Live | Weight::Peak => units::bytes(amount),
    }
}

/// Returns the selected row's stack.
fn table(ui: &mut Ui, area: Rect, rows: &[Row], has_totals: bool) -> StackId {
    let (app, weight) = (ui.app, ui.app.state.sites.weight);
    let figure = |title, width, of: Weight, spare| {
        Column::figure(title, width).sorted(weight == of).spare(if weight == of {
            0
        } else {
            spare
        })
    };
    let columns = [
        Column::text("site", 20, 70),
        Column::text("", 6, 60).spare(4),
        figure("live", 9, Weight::Live, 0),
        Column::figure("blocks", 7).spare(5),
        figure("peak", 8, Weight::Peak, 1),
        figure("growth", 9, Weight::Growth, if app.state.mark.is_some() { 1 } else { 6 }),
        figure("calls", 7, Weight::Calls, 2),
    ];
    let ends = [rows.first(), rows.last()].into_iter().flatten();
    let top = ends.map(|row| row.weight(weight).unsigned_abs()).max().unwrap_or(0);
    let inferred = app.scene().is_some_and(|scene| scene.heap.figures.inferred);
    let (selected, _) =
        ui.table(area, &columns, rows.len(), Choice::Pane(0), |ui, index, widths| {
            let (row, growth) = (&rows[index], rows[index].weight(Weight::Growth));
            let mut name =
                Line::from(row.site.as_deref().map_or("no stack".fg(theme::DIM), Into::into));
            let function = site::site(app.catalog(), row.stack)
                .map(|frame| site::qualified_name(&frame.function));
            let function = function.filter(|&function| Some(function) != row.site.as_deref());
            name.extend(row.opaque_pool.then(|| " inside not visible".fg(theme::WARN)));
            name.extend(function.map(|function| format!(" {function}").fg(theme::DIM)));
            let paint = match row.weight(weight) {
                _ if row.opaque_pool => Paint::Opaque,
                ..0 => Paint::Idle,
                _ => Paint::Used,
            };
            let total =
                |text: String| if has_totals { text.into() } else { "…".fg(theme::DIM).into() };
            vec![
                name,
                ui.meter(&[(row.weight(weight).unsigned_abs(), paint)], top, widths[1]),
                names::bytes(Some(row.live), inferred).into(),
                names::count(row.blocks).into(),
                total(units::bytes(row.peak)),
                if growth == 0 { "0".fg(theme::DIM) } else { units::signed_bytes(growth).into() }
                    .into(),
                total(names::count(row.calls).content.into()),
            ]
        });
    ui.drawn.enter = rows[selected].site.as_deref().map(|site| Action::ShowBlocks(site.into()));
    rows[selected].stack
}
