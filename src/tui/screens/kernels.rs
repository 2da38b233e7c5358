//! Screen 6: each kernel's heap calls, shared memory and occupancy, over the whole trace.

use std::cmp::Reverse;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::{WAITING, why_empty};
use crate::event::{Occupancy, OccupancyBound, Source};
use crate::model::KernelUse;
use crate::tui::draw::names::fact;
use crate::tui::draw::table::{Choice, Column};
use crate::tui::draw::{Ui, flow, names, theme, wrap};
use crate::tui::state::KernelOrder;
use crate::tui::work::history::Kernel;
use crate::tui::work::latencies::Spread;
use crate::tui::work::paint::Paint;
use crate::units;

fn shared(kernel: &KernelUse) -> u64 {
    u64::from(kernel.info.static_shared) + u64::from(kernel.launches.dynamic_shared.1)
}

fn share(occupancy: Occupancy) -> f64 {
    f64::from(occupancy.warps) / f64::from(occupancy.max_warps.max(1))
}

fn rank(kernel: &KernelUse, order: KernelOrder) -> (u64, bool, u64) {
    let first = match order {
        KernelOrder::HeapCalls => {
            kernel.heap_calls.counts.total().saturating_add(kernel.possible_calls)
        }
        KernelOrder::Launches => kernel.launches.count,
        KernelOrder::Shared => shared(kernel),
        KernelOrder::Occupancy => {
            kernel.launches.occupancy.map_or(0, |o| (1001.0 - 1000.0 * share(o)) as u64)
        }
    };
    (first, kernel.info.uncovered.is_some(), kernel.launches.count)
}

pub fn draw(ui: &mut Ui, area: Rect) {
    let (app, order) = (ui.app, ui.app.state.kernel_order);
    let all = app.history().map_or(&[][..], |history| &history.kernels);
    let mut kernels: Vec<_> =
        all.iter().filter(|kernel| app.state.filter.passes_text(&kernel.usage.info.name)).collect();
    kernels.sort_by_key(|kernel| Reverse(rank(&kernel.usage, order)));
    let note = names::choices(KernelOrder::ALL, order, KernelOrder::title);
    if kernels.is_empty() {
        let why = match app.catalog().recording.source {
            _ if app.history().is_none() => WAITING.into(),
            Source::TorchSnapshot | Source::RmmLog => {
                "An imported file says nothing of kernels. Record the program to see them.".into()
            }
            _ if all.is_empty() => "No kernel launch has been recorded.".into(),
            _ => why_empty(app, ""),
        };
        let inside = ui.panel(area, "Kernels", "");
        return ui.explain(inside, &why);
    }
    let [list, below] = Layout::vertical([
        Constraint::Fill(1),
        Constraint::Length(if area.width < 130 { 9 } else { 8 }),
    ])
    .areas(area);
    let calls = |kernel: &KernelUse| {
        rank(kernel, KernelOrder::HeapCalls).0 > 0 || kernel.info.uncovered.is_some()
    };
    let heap = all.iter().any(|kernel| calls(&kernel.usage));
    let columns = [
        Column::text("kernel", if heap { 20 } else { 32 }, 120),
        Column::figure("launches", 9).sorted(order == KernelOrder::Launches),
        Column::figure("mallocs", 8).sorted(order == KernelOrder::HeapCalls).only_if(heap),
        Column::figure("frees", 8).spare(4).only_if(heap),
        Column::figure("failed", 7).spare(1).only_if(heap),
        Column::figure("requested", 9).spare(5).only_if(heap),
        Column::figure("shared", 8).sorted(order == KernelOrder::Shared),
        Column::figure("regs", 4).spare(6),
        Column::figure("occupancy", 10).sorted(order == KernelOrder::Occupancy),
        Column::text("", 6, 20).spare(3),
        Column::text("bound by", 13, 13).spare(7),
    ];
    let inside = ui.panel(list, "Kernels by", note);
    let (selected, _) =
        ui.table(inside, &columns, kernels.len(), Choice::Pane(0), |ui, row, widths| {
            let kernel @ KernelUse { info, launches, heap_calls, possible_calls } =
                &kernels[row].usage;
            let (counts, occupancy) = (heap_calls.counts, launches.occupancy);
            let calls = |count: Span<'static>| match (&info.uncovered, possible_calls) {
                (Some(_), _) => units::UNKNOWN.fg(theme::WARN).into(),
                (None, 0) => Line::from(count),
                (None, _) => vec!["≥".into(), count].into(),
            };
            let warps = occupancy.map(|o| {
                [
                    (o.warps.into(), Paint::Used),
                    (o.max_warps.saturating_sub(o.warps).into(), Paint::Free),
                ]
            });
            vec![
                vec![
                    if info.uncovered.is_some() { "▲ " } else { "" }.fg(theme::WARN),
                    names::last_parts(&info.name, 1).to_owned().into(),
                ]
                .into(),
                names::count(launches.count).into(),
                calls(names::count(counts.allocs)),
                calls(names::count(counts.frees)),
                calls(if counts.failed > 0 {
                    names::count(counts.failed).fg(theme::BAD).bold()
                } else {
                    names::count(0)
                }),
                calls(units::bytes(heap_calls.requested).into()),
                units::bytes(shared(kernel)).into(),
                info.registers.to_string().into(),
                units::or_unknown(occupancy.map(share), |share| format!("{:.0}%", share * 100.0))
                    .into(),
                warps.map_or_else(Line::default, |warps| {
                    ui.meter(&warps, warps[0].0 + warps[1].0, widths[9])
                }),
                occupancy.map_or("", |occupancy| bound(occupancy.bound)).fg(theme::DIM).into(),
            ]
        });
    let inside = ui.panel(below, "Selected kernel", "");
    ui.lines(inside, details(kernels[selected], inside.width));
}

fn bound(bound: OccupancyBound) -> &'static str {
    match bound {
        OccupancyBound::Warps => "warps",
        OccupancyBound::Registers => "registers",
        OccupancyBound::SharedMemory => "shared memory",
        OccupancyBound::Blocks => "blocks",
    }
}

fn range<T: PartialEq>((least, most): (T, T), show: impl Fn(T) -> String) -> String {
    if least == most { show(most) } else { format!("{} to {}", show(least), show(most)) }
}

fn details(kernel: &Kernel, width: u16) -> Vec<Line<'static>> {
    let KernelUse { info, launches, heap_calls, possible_calls } = &kernel.usage;
    let (bytes, shape) =
        (|bytes: u32| units::bytes(bytes.into()), |[x, y, z]: [u32; 3]| format!("{x}×{y}×{z}"));
    let launched = launches.count > 0;
    let launch = [
        launched.then(|| fact("grid", range(launches.grid, shape))),
        launched.then(|| fact("block", range(launches.block, shape))),
        Some(fact("registers", info.registers.to_string())),
        Some(fact("local memory", bytes(info.local_bytes))),
        launches.occupancy.map(|o| {
            fact(
                "occupancy",
                format!("{} of {} warps, bound by {}", o.warps, o.max_warps, bound(o.bound)),
            )
        }),
    ];
    let memory = [
        Some(fact("shared: static", bytes(info.static_shared))),
        launched.then(|| fact("dynamic", range(launches.dynamic_shared, bytes))),
        (launched || launches.refused > 0)
            .then(|| fact("dynamic limit", bytes(launches.dynamic_shared_limit))),
        (launches.refused > 0).then(|| {
            fact("launches refused for more", names::count(launches.refused).fg(theme::BAD))
        }),
    ];
    let times = |spread: &Spread| {
        format!("{} (p99 {})", units::duration(spread.marks[0]), units::duration(spread.marks[1]))
    };
    let lines = info
        .heap_call_lines
        .iter()
        .map(|(file, line)| format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)));
    let heap = [
        (heap_calls.counts.total() + possible_calls == 0 && info.uncovered.is_none())
            .then(|| fact("heap:", "no calls")),
        kernel.alloc.as_ref().map(|spread| fact("heap: malloc takes", times(spread))),
        kernel.free.as_ref().map(|spread| fact("free takes", times(spread))),
        (heap_calls.counts.bad_frees > 0)
            .then(|| fact("bad frees", names::count(heap_calls.counts.bad_frees).fg(theme::BAD))),
        (*possible_calls > 0).then(|| {
            fact("calls that may be its own or another kernel's", names::count(*possible_calls))
        }),
        (!info.heap_call_lines.is_empty())
            .then(|| fact("called at", lines.collect::<Vec<_>>().join(", "))),
    ];
    let mut lines = wrap(Line::default().bold(), &info.name, width, 2);
    if let Some(reason) = &info.uncovered {
        let words = format!("▲ Its heap calls are not recorded: {reason}");
        lines.extend(wrap(Line::default().fg(theme::WARN), &words, width, 3));
    }
    lines.extend(flow(heap.into_iter().flatten(), width));
    lines.extend(flow(memory.into_iter().flatten(), width));
    lines.extend(flow(launch.into_iter().flatten(), width));
    lines
}
