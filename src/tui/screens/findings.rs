//! Screen 7: what went wrong, the remedy, and what other settings would have done.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{verdict, what_if, why_empty};
use crate::event::HeapId;
use crate::findings::{Finding, Kind};
use crate::tui::app::App;
use crate::tui::draw::names::fact;
use crate::tui::draw::table::{Choice, Column};
use crate::tui::draw::{Action, Ui, chrome, flow, inside, names, theme, wrap};
use crate::tui::state::{Place, Screen, Target};
use crate::tui::work::paint::Paint;
use crate::units::{self, plural};

pub const NOTHING_FOUND: &str = "No failure, leak, fragmentation, stall or churn was found.";

/// Those that pass the filter, the gravest first.
pub fn listed(app: &App) -> Vec<&Finding> {
    let all = app.history().and_then(|history| history.findings.as_deref()).unwrap_or_default();
    let (filter, mut matcher) = (&app.state.filter, app.state.filter.matcher(app.catalog()));
    let passing = all.iter().filter(|finding| {
        filter.is_empty()
            || filter.passes_size(finding.bytes)
                && matcher
                    .any_of([finding.stack], &format!("{} {}", finding.title(), finding.message))
    });
    passing.collect()
}

fn selected(app: &App) -> Option<&Finding> {
    let listed = listed(app);
    listed.get(app.state.row(0)).or(listed.last()).copied()
}

pub fn what_if_heap(app: &App) -> Option<HeapId> {
    selected(app).map(|finding| finding.heap).or(app.heap())
}

pub fn evidence(finding: &Finding) -> Place {
    let screen = match finding.kind {
        Kind::Oom | Kind::Pinned | Kind::KernelHeap => Screen::Map,
        Kind::Leak => Screen::Sites,
        Kind::BadFree | Kind::Stall | Kind::Churn => Screen::Log,
    };
    let at = Some(Target::Position(finding.moment.events));
    Place { screen, at, heap: Some(finding.heap), address: finding.address, zoom: 0 }
}

pub fn list(ui: &mut Ui, area: Rect) {
    const COLUMNS: [Column; 4] = [
        Column::text("", 15, 15),
        Column::figure("", 8),
        Column::text("", 14, 24).spare(1),
        Column::text("", 20, 400),
    ];
    let (app, findings) = (ui.app, listed(ui.app));
    let note = if findings.is_empty() { "" } else { "Enter shows the evidence" };
    let inside = ui.panel(area, "Findings", note.fg(theme::DIM));
    if app.history().is_none_or(|history| history.findings.is_none()) {
        return ui.explain(inside, "The trace is being analysed…");
    }
    if findings.is_empty() {
        return ui.explain(inside, &why_empty(app, NOTHING_FOUND));
    }
    let (selected, _) = ui.table(inside, &COLUMNS, findings.len(), Choice::Pane(0), |_, row, _| {
        let (finding, (word, colour)) = (findings[row], verdict::headline(findings[row]));
        let site = finding
            .site
            .as_deref()
            .map(|site| names::last_parts(site, 2).to_owned())
            .unwrap_or_else(|| format!("{} heap", names::heap(app.catalog(), finding.heap)));
        vec![
            word.fg(colour).bold().into(),
            finding.cost().into(),
            site.into(),
            finding.message.clone().fg(theme::DIM).into(),
        ]
    });
    ui.drawn.enter = Some(Action::Jump(evidence(findings[selected])));
}

pub fn draw(ui: &mut Ui, area: Rect) {
    let (app, length, fill) = (ui.app, Constraint::Length, Constraint::Fill(1));
    let width = inside(area).width;
    let warnings = chrome::warnings(app).into_iter();
    let warnings: Vec<_> = warnings
        .flat_map(|text| wrap("▲".fg(theme::WARN).into(), &text, width, usize::MAX))
        .collect();
    let bottom = if warnings.is_empty() {
        0
    } else {
        (warnings.len() + 2).min(usize::from(area.height / 3)) as u16
    };
    let rows = listed(app).len().clamp(1, usize::from(area.height / 6).max(1)) as u16;
    let [top, middle, bottom] =
        Layout::vertical([length(rows + 2), fill, length(bottom)]).areas(area);
    list(ui, top);
    if !warnings.is_empty() {
        let is_cut = warnings.len() + 2 > bottom.height.into();
        let inside = ui.panel(
            bottom,
            "Warnings",
            if is_cut { "o, then ↓ scrolls" } else { "" }.fg(theme::DIM),
        );
        let columns = [Column::text("", 1, u16::MAX)];
        ui.table(inside, &columns, warnings.len(), Choice::Pane(1), |_, row, _| {
            vec![warnings[row].clone()]
        });
    }
    let Some(finding) = selected(app) else { return what_if::draw(ui, middle) };

    let wide = area.width >= 150;
    let mut lines = explanation(
        ui,
        finding,
        if wide { area.width / 2 - 4 } else { width },
        middle.height >= 24,
    );
    let [left, right] = if wide {
        Layout::horizontal([fill; 2]).areas(middle)
    } else {
        let least = 5.min(middle.height / 2);
        let wanted = (lines.len() as u16 + 2).max(middle.height / 2);
        Layout::vertical([length(wanted.min(middle.height - least)), fill]).areas(middle)
    };
    let inside = ui.panel(left, &finding.title(), whereabouts(app, finding));
    let room = usize::from(inside.height).saturating_sub(lines.len() + 2);
    if room > 0 && finding.site.is_some() {
        lines.extend([Line::default(), "Its stack".fg(theme::DIM).into()]);
        lines.extend(names::stack(app.catalog(), finding.stack, room));
    }
    ui.lines(inside, lines);
    what_if::draw(ui, right);
}

fn whereabouts(app: &App, finding: &Finding) -> Line<'static> {
    let (catalog, time) = (app.catalog(), finding.moment.time);
    let process = catalog.heap(finding.heap).filter(|_| catalog.processes.len() > 1);
    let facts = [
        process.map(|heap| vec![names::process(catalog, heap.process).into()]),
        Some(fact("heap", names::heap(catalog, finding.heap))),
        Some(fact("at", names::instant(catalog, time, time / 1000))),
    ];
    flow(facts.into_iter().flatten(), u16::MAX).remove(0)
}

fn explanation(ui: &Ui, finding: &Finding, width: u16, airy: bool) -> Vec<Line<'static>> {
    let gap = || airy.then(Line::default);
    let mut lines = wrap(Line::default(), &finding.message, width, usize::MAX);
    lines.extend(gap());
    lines.extend(wrap("→".fg(theme::GOOD).bold().into(), &finding.remedy, width, usize::MAX));
    let most = finding.culprits.iter().map(|culprit| culprit.bytes).max();
    lines.extend(most.and(gap()));
    for culprit in &finding.culprits {
        let paint = if culprit.opaque_pool { Paint::Opaque } else { Paint::Stranded };
        let mut line = Line::from(format!("{:>9} ", units::bytes(culprit.bytes)).bold());
        line.extend(ui.meter(&[(culprit.bytes, paint)], most.unwrap_or(0), width / 6));
        line.push_span(format!(" {}", culprit.label()));
        line.push_span(format!("  {}", plural(culprit.blocks, "block")).fg(theme::DIM));
        line.extend(culprit.opaque_pool.then(|| "  inside not visible".fg(theme::WARN)));
        lines.push(line);
    }
    lines
}
