//! Screen 4: how long calls took, over the whole trace.

use std::ops::Range;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{WAITING, why_empty};
use crate::findings::is_stall;
use crate::tui::app::App;
use crate::tui::draw::names::fact;
use crate::tui::draw::table::{Choice, Column};
use crate::tui::draw::theme::Grows;
use crate::tui::draw::{Action, Ui, flow, names, theme};
use crate::tui::state::{Grouping, Place, Screen, Target};
use crate::tui::work::history::HeapHistory;
use crate::tui::work::latencies::Spread;
use crate::tui::work::paint::{Paint, Split};
use crate::units;

fn groups<'a>(app: &'a App, heap: &'a HeapHistory) -> Vec<(String, &'a Spread)> {
    let (filter, latencies) = (&app.state.filter, &heap.latencies);
    let mut groups: Vec<(String, _)> = match app.state.grouping {
        Grouping::Call => {
            latencies.by_call.iter().map(|(api, spread)| (api.name().into(), spread)).collect()
        }
        Grouping::Bucket => {
            let buckets =
                latencies.by_bucket.iter().filter(|(index, ..)| filter.passes_bucket(*index));
            return buckets
                .map(|(index, verb, spread)| (format!("{verb} {}", names::bucket(*index)), spread))
                .collect();
        }
        Grouping::Kernel => {
            let kernels = app.history().into_iter().flat_map(|history| &history.kernels);
            let calls = kernels.flat_map(|kernel| {
                let both = [("malloc", &kernel.alloc), ("free", &kernel.free)].into_iter();
                both.filter_map(|(verb, spread)| {
                    Some((
                        format!("{verb} in {}", names::last_parts(&kernel.usage.info.name, 1)),
                        spread.as_ref()?,
                    ))
                })
            });
            calls.collect()
        }
    };
    // Words that name none of these are meant for stacks, which a histogram does not keep.
    if groups.iter().any(|(name, _)| filter.passes_text(name)) {
        groups.retain(|(name, _)| filter.passes_text(name));
    }
    groups
}

pub fn draw(ui: &mut Ui, area: Rect) {
    let app = ui.app;
    let Some(heap) = app.heap_history() else { return ui.explain(area, WAITING) };
    let groups = groups(app, heap);
    let rows = (groups.len().max(2) as u16).min(area.height / 3 - 1) + 3;
    let slowest =
        Constraint::Length((area.height / 4).min(heap.outliers.len().max(1) as u16 + 2).max(3));
    let [chart, list, slow] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(rows), slowest]).areas(area);
    outliers(ui, slow, heap);
    let grouping = names::choices(Grouping::ALL, app.state.grouping, Grouping::title);
    if groups.is_empty() {
        let why = match app.state.grouping {
            Grouping::Kernel => "No kernel has called malloc, free, new or delete.".into(),
            _ if heap.counts.total() == 0 => "This heap has had no call.".into(),
            _ if heap.latencies.by_call.is_empty() => {
                format!(
                    "This heap's source does not tell how long a call took.{}",
                    if app.catalog().heaps.len() > 1 {
                        " Tab goes to the next heap; the driver's are timed."
                    } else {
                        ""
                    }
                )
            }
            _ => why_empty(app, ""),
        };
        let inside = ui.panel(chart.union(list), "Latency by", grouping);
        return ui.explain(inside, &why);
    }

    let places =
        groups.iter().flat_map(|(_, spread)| [spread.bins.first(), spread.bins.last()]).flatten();
    let (least, most) =
        places.fold((f64::MAX, 0.0f64), |(least, most), bin| (least.min(bin.0), most.max(bin.0)));
    let decades = (least - 0.2).max(0.0)..most + 0.2;
    let columns = [
        Column::text(app.state.grouping.title(), 14, 30),
        Column::text("spread", 10, 200).spare(2),
        Column::figure("calls", 7),
        Column::figure("p50", 7),
        Column::figure("p99", 7),
        Column::figure("p99.9", 7).spare(1),
        Column::figure("max", 7),
        Column::figure("in all", 8).spare(3),
    ];
    let inside = ui.panel(list, "Latency by", grouping);
    let (selected, _) =
        ui.table(inside, &columns, groups.len(), Choice::Pane(0), |ui, row, widths| {
            let (name, spread) = &groups[row];
            let heights = heights(spread, &decades, widths[1]).into_iter().map(|height| {
                let split = Split {
                    first: Paint::Used.into(),
                    second: Paint::Nothing.into(),
                    eighths: (height * 7.0).ceil() as u8,
                };
                ui.app.theme.cell(split, Grows::Up)
            });
            let mut cells =
                vec![name.clone().into(), heights.collect(), names::count(spread.count).into()];
            cells.extend(
                spread
                    .marks
                    .into_iter()
                    .chain([spread.total])
                    .map(|time| units::duration(time).into()),
            );
            cells
        });
    histogram(ui, chart, &groups[selected], &decades);
}

fn column_of(place: f64, decades: &Range<f64>, columns: u16) -> u16 {
    let part = (place - decades.start) / (decades.end - decades.start);
    ((part * f64::from(columns)) as u16).min(columns.saturating_sub(1))
}

/// From zero to one, by the logarithm of the count, so that one slow call in a million shows.
fn heights(spread: &Spread, decades: &Range<f64>, columns: u16) -> Vec<f64> {
    let mut counts = vec![0.0; columns.into()];
    for &(place, count) in &spread.bins {
        if let Some(sum) = counts.get_mut(usize::from(column_of(place, decades, columns))) {
            *sum += count as f64;
        }
    }
    let most = counts.iter().copied().fold(1.0, f64::max);
    counts.into_iter().map(|count| count.ln_1p() / most.ln_1p()).collect()
}

fn histogram(ui: &mut Ui, area: Rect, (name, spread): &(String, &Spread), decades: &Range<f64>) {
    const PAINTS: [Paint; 3] = [Paint::Used, Paint::Pending, Paint::Stranded];
    let marks = Spread::MARKS
        .iter()
        .zip(spread.marks)
        .map(|(name, time)| fact(name, units::duration(time).bold()));
    let inside = ui.panel(area, name, flow(marks, u16::MAX).remove(0));
    let line = Constraint::Length(1);
    let [flags, plot, labels] = Layout::vertical([line, Constraint::Fill(1), line]).areas(inside);
    let columns = spread.marks.map(|time| column_of(Spread::place(time), decades, plot.width));
    for (index, (column, height)) in
        (0..).zip(plot.columns().zip(heights(spread, decades, plot.width)))
    {
        let paint = PAINTS[if ui.app.theme.monochrome {
            0
        } else {
            columns[1..3].partition_point(|&mark| mark < index)
        }];
        ui.column(column, &[((height * 1e6) as u64, paint)], 1_000_000);
    }
    // The later of two flags that would overlap gives way, except that the maximum never does.
    let mut taken: Vec<Rect> = Vec::new();
    for index in [3, 0, 1, 2] {
        let (x, name) = (plot.x + columns[index], Spread::MARKS[index]);
        let label = match x + 6 < plot.right() {
            true => (x, format!("▾{name}")),
            false => (x.saturating_sub(name.len() as u16), format!("{name}▾")),
        };
        let place = Rect { x: label.0, width: name.len() as u16 + 2, ..flags }.intersection(flags);
        if !taken.iter().any(|other| other.intersects(place)) {
            ui.line(place, label.1.fg(theme::colour(PAINTS[index.min(2)])));
            taken.push(place);
        }
    }
    let fine = f64::from(plot.width) / (decades.end - decades.start) >= 28.0;
    let ticks =
        (0..19).flat_map(|decade| [1, 2, 5].map(|factor| (factor, factor * 10u64.pow(decade))));
    for (_, time) in ticks
        .filter(|&(factor, time)| (fine || factor == 1) && decades.contains(&Spread::place(time)))
    {
        let x = plot.x + column_of(Spread::place(time), decades, plot.width);
        let label = format!("╵{}", units::duration(time)).fg(theme::DIM);
        if x + label.width() as u16 <= labels.right() {
            ui.line(Rect { x, width: label.width() as u16, ..labels }, label);
        }
    }
    let border = Rect { y: area.bottom().saturating_sub(1), height: 1, ..inside };
    ui.line(border, Line::from(" both axes are logarithmic ".fg(theme::DIM)).right_aligned());
}

fn outliers(ui: &mut Ui, area: Rect, heap: &HeapHistory) {
    const COLUMNS: [Column; 6] = [
        Column::figure("", 7),
        Column::text("", 5, 5).spare(2),
        Column::text("", 15, 15),
        Column::figure("", 8).spare(1),
        Column::figure("", 13),
        Column::text("", 12, 200),
    ];
    let (app, catalog) = (ui.app, ui.app.catalog());
    let note = if app.state.second_pane { "Enter jumps to it" } else { "o selects one" };
    let inside = ui.panel(area, "Slowest calls", note.fg(theme::DIM));
    if heap.outliers.is_empty() {
        return ui.explain(inside, &why_empty(app, "No call was timed."));
    }
    let (selected, _) =
        ui.table(inside, &COLUMNS, heap.outliers.len(), Choice::Pane(1), |_, row, _| {
            let slow = &heap.outliers[row];
            vec![
                units::duration(slow.duration).bold().into(),
                if is_stall(&slow.call, slow.requested) { "stall" } else { "" }
                    .fg(theme::WARN)
                    .into(),
                slow.call.api.name().into(),
                units::bytes(slow.requested).into(),
                format!(
                    "at {}",
                    names::instant(catalog, slow.moment.time, slow.moment.time / 1000)
                )
                .fg(theme::DIM)
                .into(),
                names::origin(catalog, &slow.call).into(),
            ]
        });
    let at = Some(Target::Position(heap.outliers[selected].moment.events));
    let place = Place { screen: Screen::Log, at, heap: Some(heap.id), ..app.state.place };
    ui.drawn.enter = app.state.second_pane.then_some(Action::Jump(place));
}
