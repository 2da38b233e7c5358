//! Screen 3: the heap by size class, and what the bucket cache would make of it.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::{WAITING, why_empty};
use crate::event::Certainty;
use crate::model::{BucketUse, buckets};
use crate::tui::draw::names::fact;
use crate::tui::draw::table::{Choice, Column};
use crate::tui::draw::{Action, Ui, flow, names, theme};
use crate::tui::work::cache::Cache;
use crate::tui::work::history::HeapHistory;
use crate::tui::work::paint::Paint;
use crate::tui::work::scene::Scene;
use crate::units;

const COLUMNS: [Column; 11] = [
    Column::figure("size", 9),
    Column::text("of peak", 7, 60),
    Column::figure("blocks", 7),
    Column::figure("used", 9),
    Column::figure("peak", 8),
    Column::figure("waste", 8).spare(1),
    Column::figure("allocs", 7).spare(4),
    Column::figure("rate", 6).spare(3),
    Column::figure("lifetime", 8).spare(2),
    Column::figure("failed", 7).spare(5),
    Column::figure("cached", 6).spare(6),
];

pub fn draw(ui: &mut Ui, area: Rect) {
    let (app, filter) = (ui.app, &ui.app.state.filter);
    let cache = app.work.cache.answer_if(|query| Some(query.heap) == app.heap());
    let cache = cache.filter(|_| !app.cache_must_wait());
    let bottom = Constraint::Length(if area.width >= 150 { 4 } else { 5 });
    let [main, bottom] = Layout::vertical([Constraint::Fill(1), bottom]).areas(area);
    bucket_cache(ui, bottom, cache);
    let (Some(scene), Some(history), Some(info)) =
        (app.scene(), app.heap_history(), app.heap_info())
    else {
        let inside = ui.panel(main, "Buckets", "");
        return ui.explain(inside, WAITING);
    };
    let live = scene.matching.as_ref().unwrap_or(&scene.buckets);
    let shown = |&index: &usize| match history.buckets.get(index) {
        _ if !filter.passes_text("") => live[index].live_blocks > 0,
        bucket => {
            filter.passes_bucket(index)
                && bucket.is_some_and(|all| all.calls > 0 || all.peak_blocks > 0)
        }
    };
    let rows: Vec<_> = (0..history.buckets.len().min(buckets::COUNT)).filter(shown).collect();
    let selected = rows.get(app.state.row(0)).or(rows.last()).copied();
    let spare = main.height.saturating_sub(rows.len() as u16 + 3).min(main.height / 2);
    let chart = Some(spare.max(main.height / 3)).filter(|&height| height >= 6).unwrap_or(0);
    let [chart, list] =
        Layout::vertical([Constraint::Length(chart), Constraint::Fill(1)]).areas(main);
    spectrum(ui, chart, scene, history, selected);
    let slabs = (scene.heap.in_slabs > 0).then(|| ui.key(Paint::Opaque, "inside not visible"));
    let legend =
        [Some(ui.key(Paint::Used, "now")), slabs, Some(ui.key(Paint::Free, "at its peak"))];
    let inside = ui.panel(list, "Buckets", flow(legend.into_iter().flatten(), u16::MAX).remove(0));
    let Some(selected) = selected else {
        return ui.explain(inside, &why_empty(app, "This heap has had no block."));
    };

    let since = app.history().map_or(0, |all| all.first_use);
    let seconds = scene.moment.time.saturating_sub(since) as f64 / 1e9;
    let (timed, inferred) = (app.catalog().recording.timed, scene.heap.figures.inferred);
    let rounded = ![info.used, info.requested].contains(&Certainty::Unknown);
    ui.table(inside, &COLUMNS, rows.len(), Choice::Pane(0), |ui, row, widths| {
        let index = rows[row];
        let (now, calls, whole) = (&live[index], &scene.buckets[index], &history.buckets[index]);
        let rate = (timed && seconds > 0.0).then(|| calls.allocs as f64 / seconds);
        let cached = cache.and_then(|cache| cache.idle_blocks[index]);
        vec![
            names::bucket(index).into(),
            ui.meter(
                &occupancy(now, scene.slabs[index], whole.peak_used),
                whole.peak_used,
                widths[1],
            ),
            names::count(now.live_blocks).into(),
            names::bytes(Some(now.used.saturating_sub(scene.slabs[index])), inferred).into(),
            units::bytes(whole.peak_used).into(),
            names::bytes(rounded.then(|| now.used.saturating_sub(now.requested)), inferred).into(),
            names::count(calls.allocs).into(),
            rate.map_or("-".fg(theme::DIM), |rate| per_second(rate).into()).into(),
            whole
                .median_lifetime
                .map_or("-".fg(theme::DIM), |time| names::span(app.catalog(), time).into())
                .into(),
            if calls.failed > 0 {
                names::count(calls.failed).fg(theme::BAD)
            } else {
                names::count(0)
            }
            .into(),
            cached.map_or("-".fg(theme::DIM), |blocks| names::count(blocks as u64)).into(),
        ]
    });
    let above = selected.checked_sub(1).and_then(buckets::size).map(|size| format!(">{size}"));
    let up_to = buckets::size(selected).map(|size| format!("<={size}"));
    ui.drawn.enter =
        Some(Action::ShowBlocks(above.into_iter().chain(up_to).collect::<Vec<_>>().join(" ")));
}

fn occupancy(now: &BucketUse, slabs: u64, peak: u64) -> [(u64, Paint); 3] {
    let slabs = slabs.min(now.used);
    [
        (now.used - slabs, Paint::Used),
        (slabs, Paint::Opaque),
        (peak.saturating_sub(now.used), Paint::Free),
    ]
}

fn per_second(rate: f64) -> String {
    match rate {
        1e6.. => format!("{:.0}M/s", rate / 1e6),
        1e3.. => format!("{:.0}k/s", rate / 1e3),
        10.0.. | 0.0 => format!("{rate:.0}/s"),
        _ => format!("{rate:.1}/s"),
    }
}

/// All the buckets side by side, so that the empty ones show too.
fn spectrum(
    ui: &mut Ui,
    area: Rect,
    scene: &Scene,
    history: &HeapHistory,
    selected: Option<usize>,
) {
    let live = scene.matching.as_ref().unwrap_or(&scene.buckets);
    let top = history.buckets.iter().map(|bucket| bucket.peak_used).max().unwrap_or(0);
    let inside = ui.panel(area, "Bytes by size", fact("full height", units::bytes(top)));
    let [plot, labels] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(inside);
    let edge = |index: usize| plot.x + (index * usize::from(plot.width) / buckets::COUNT) as u16;
    let mut free_from = 0;
    for (index, (now, whole)) in live.iter().zip(&history.buckets).enumerate() {
        let (x, width) = (edge(index), edge(index + 1) - edge(index));
        let gap = u16::from(usize::from(plot.width) >= 2 * buckets::COUNT);
        let parts = occupancy(now, scene.slabs[index], whole.peak_used);
        if whole.peak_used > 0 {
            ui.column(
                Rect { x, width: (width - gap).max(1), ..plot }.intersection(plot),
                &parts,
                top,
            );
        }
        if let Some(size) =
            buckets::size(index).filter(|size| size.is_power_of_two() && x >= free_from)
        {
            let label = Line::from(format!("╵{}", units::bytes(size)).fg(theme::DIM));
            free_from = x + label.width() as u16 + 1;
            if free_from <= labels.right() + 1 {
                ui.line(Rect { x, width: label.width() as u16, ..labels }, label);
            }
        }
    }
    if let Some(x) = selected.map(edge).filter(|_| !area.is_empty()) {
        ui.line(Rect::new(x, labels.bottom(), 1, 1), "▲".fg(theme::ACCENT));
    }
}

fn bucket_cache(ui: &mut Ui, area: Rect, cache: Option<&Cache>) {
    let config = ui.app.options.cache;
    let note = format!("simulated, for objects up to {}", units::bytes(config.largest_object));
    let inside = ui.panel(area, "Bucket cache", note.fg(theme::DIM));
    let Some(Cache { figures, .. }) = cache else { return ui.explain(inside, WAITING) };
    let [bar, below] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inside);
    let parts = [
        (figures.committed, Paint::Used),
        (figures.allocated.saturating_sub(figures.committed), Paint::Idle),
        (figures.capacity.saturating_sub(figures.allocated), Paint::Free),
    ];
    ui.line(bar, ui.meter(&parts, figures.capacity.max(figures.allocated), bar.width));
    let totals = [
        ("committed", figures.committed),
        ("allocated", figures.allocated),
        ("capacity", figures.capacity),
    ];
    let totals = totals.into_iter().zip(parts).map(|((name, bytes), (_, paint))| {
        [ui.key(paint, format!("{name} ")), vec![units::bytes(bytes).bold()]].concat()
    });
    let counts = [
        fact("hit rate", units::or_unknown(figures.hit_rate(), units::percent).bold()),
        fact("misses", names::count(figures.misses)),
        fact("evictions", names::count(figures.evictions)),
        fact("bypassed", names::count(figures.bypassed)),
        fact("peak", units::bytes(figures.peak_allocated)),
    ];
    ui.lines(below, flow(totals.chain(counts), below.width));
}
