//! The boxes that lie over a screen: the help, and the question on quitting.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};

use super::{Ui, theme};
use crate::tui::input::keys::{Binding, KEYS};
use crate::tui::state::{Overlay, Program};
use crate::tui::work::paint::Paint;

const TERMS: [(Paint, &str, &str); 4] = [
    (Paint::Used, "used", "by live blocks"),
    (Paint::Pending, "pending", "freed, not yet reusable"),
    (Paint::Stranded, "stranded", "free, pinned by blocks"),
    (Paint::Idle, "idle", "free, could go back"),
];

pub fn draw(ui: &mut Ui) {
    match ui.app.state.overlay {
        Some(Overlay::Help(scroll)) => help(ui, scroll),
        Some(Overlay::Quit) => quit(ui),
        _ => {}
    }
}

fn open(ui: &mut Ui, width: u16, lines: usize, title: &str, note: &str) -> Rect {
    let area =
        ui.app.area.centered(Constraint::Length(width), Constraint::Length(lines as u16 + 2));
    Clear.render(area, ui.buf);
    ui.panel(area, title, note.fg(theme::DIM))
}

fn group(&(title, bindings): &(&'static str, &[Binding])) -> Vec<Line<'static>> {
    let width = bindings.iter().map(|binding| binding.label().chars().count()).max().unwrap_or(0);
    let lines = bindings.iter().map(|binding| {
        vec![format!("{:width$}  ", binding.label()).fg(theme::ACCENT).bold(), binding.help.into()]
            .into()
    });
    std::iter::once(title.bold().into()).chain(lines).chain([Line::default()]).collect()
}

fn help(ui: &mut Ui, scroll: usize) {
    let mut groups: Vec<_> = KEYS.iter().map(group).collect();
    let terms = TERMS.iter().map(|&(paint, term, meaning)| {
        let mut line = Line::from(ui.key(paint, format!("{term:9}")));
        line.push_span(meaning.fg(theme::DIM));
        line
    });
    let tilde = vec!["~ inferred ".into(), "not measured".fg(theme::DIM)].into();
    groups.push(
        std::iter::once("Memory".bold().into())
            .chain(terms)
            .chain([tilde, Line::default()])
            .collect(),
    );
    let per_column = if ui.app.area.width >= 78 { 2 } else { groups.len() };
    let columns: Vec<_> = groups.chunks(per_column).map(<[_]>::concat).collect();

    let lines = columns.iter().map(Vec::len).max().unwrap_or(1) - 1;
    let inside =
        open(ui, 40 * columns.len() as u16, lines, "Keys", "the mouse clicks, drags and scrolls");
    ui.drawn.help_overflow = lines.saturating_sub(inside.height.into());
    let scroll = scroll.min(ui.drawn.help_overflow);
    ui.scrollbar(inside, scroll, inside.height.into(), lines);
    let areas = Layout::horizontal(vec![Constraint::Fill(1); columns.len()]).split(inside);
    for (&area, column) in areas.iter().zip(columns) {
        ui.lines(area, column.into_iter().skip(scroll));
    }
}

fn quit(ui: &mut Ui) {
    let (title, stop) = match ui.app.program {
        Some(Program::Stopping) => ("Waiting for the program to stop", ("k", "kill it")),
        _ => ("The program is still running", ("s", "stop it, and quit")),
    };
    let choices = [stop, ("d", "quit, and go on recording"), ("Esc", "back to the view")];
    let lines = choices.map(|(key, what)| {
        vec![format!("{key:>4}  ").fg(theme::ACCENT).bold(), what.into()].into()
    });
    let inside = open(ui, 40, lines.len() + 2, title, "");
    ui.lines(inside, std::iter::once(Line::default()).chain(lines));
}
