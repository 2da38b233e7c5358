//! The eight screens. Each draws what the threads have answered, in a time that the terminal's
//! size bounds.

mod buckets;
mod call_tree;
pub mod findings;
mod flame;
mod inspector;
mod kernels;
mod latency;
mod ledger;
mod log;
pub mod map;
mod overview;
mod sites;
pub mod traffic;
mod verdict;
mod what_if;

use ratatui::layout::{Constraint, Layout, Rect};

use super::app::App;
use super::draw::Ui;
use super::input::keys::Command;
use super::state::{MapView, Program, Screen, SitesView};
use crate::launch;

pub fn draw(ui: &mut Ui, area: Rect) {
    match ui.app.state.place.screen {
        Screen::Kernels if ui.app.history().is_some_and(|all| !all.kernels.is_empty()) => {
            kernels::draw(ui, area)
        }
        _ if ui.app.heap_info().is_none() => no_heap(ui, area),
        Screen::Overview => overview::draw(ui, area),
        Screen::Map if ui.app.state.map_view == MapView::Traffic => traffic::draw(ui, area),
        Screen::Map => map::draw(ui, area),
        Screen::Buckets => buckets::draw(ui, area),
        Screen::Latency => latency::draw(ui, area),
        Screen::Sites => sites::draw(ui, area),
        Screen::Kernels => kernels::draw(ui, area),
        Screen::Findings => findings::draw(ui, area),
        Screen::Log => log::draw(ui, area),
    }
}

/// The keys that are particular to the screen, the most useful first.
pub fn hints(app: &App) -> Vec<(Command, &'static str)> {
    use Command::*;
    let state = &app.state;
    match state.place.screen {
        Screen::Overview => vec![(Enter, "evidence"), (Right, "seek"), (ZoomIn, "zoom")],
        Screen::Map if state.map_view == MapView::Traffic => {
            vec![
                (NextView, state.map_view.next().title()),
                (NextColouring, "colour"),
                (ZoomIn, "zoom"),
                (Right, "seek"),
            ]
        }
        Screen::Map => vec![
            (ZoomIn, "zoom"),
            (NextColouring, "colour"),
            (NextView, state.map_view.next().title()),
            (Enter, "descend"),
            (SeekForward, "seek"),
        ],
        Screen::Buckets => vec![(Enter, "on the map"), (Right, "seek")],
        Screen::Latency if state.second_pane => {
            vec![(Enter, "jump to it"), (OtherPane, "histograms")]
        }
        Screen::Latency => vec![(NextView, "group"), (OtherPane, "slowest calls")],
        Screen::Sites => {
            let enter = match state.sites.view {
                SitesView::Table => "on the map",
                SitesView::Tree => "open",
                SitesView::Flame => "widen",
            };
            vec![(NextView, "view"), (NextOrder, "sort"), (Mark, "mark"), (Enter, enter)]
        }
        Screen::Kernels => vec![(NextOrder, "sort")],
        Screen::Findings => vec![(Enter, "evidence"), (WhatIf, "what-if")],
        Screen::Log if app.options.output.is_some() => {
            vec![(Down, "step"), (OtherPane, "other pane")]
        }
        Screen::Log => vec![(Down, "step"), (Enter, "on the map")],
    }
}

/// The program's output is shown too, since that is where it says what went wrong.
fn no_heap(ui: &mut Ui, area: Rect) {
    let (app, attached) = (ui.app, !ui.app.catalog().processes.is_empty());
    let waiting = app.is_growing() && !matches!(app.program, Some(Program::Exited(_)));
    let why = match () {
        _ if !app.catalog().heaps.is_empty() => "Reading the trace…".into(),
        _ if waiting && attached => {
            "The program has started CUDA, and has not allocated yet.".into()
        }
        _ if waiting => "Waiting for the program's first CUDA call.".into(),
        _ if app.program.is_some() && !attached => {
            static WHY: std::sync::LazyLock<&str> =
                std::sync::LazyLock::new(launch::why_nothing_was_recorded);
            format!("Nothing was recorded: {}.", *WHY)
        }
        _ => "This trace has no heap: no GPU memory was allocated while it was recorded.".into(),
    };
    let output = Constraint::Fill(if app.options.output.is_some() { 2 } else { 0 });
    let [top, bottom] = Layout::vertical([Constraint::Fill(1), output]).areas(area);
    let inside = ui.panel(top, app.state.place.screen.title(), "");
    ui.explain(inside, &why);
    log::output(ui, bottom);
}

/// For a list with no rows.
fn why_empty(app: &App, otherwise: &str) -> String {
    match app.state.filter.is_empty() {
        true => otherwise.into(),
        false => {
            format!("Nothing here passes the filter `{}`. Esc clears it.", app.state.filter.text)
        }
    }
}

const WAITING: &str = "Working on it…";
