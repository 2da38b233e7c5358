//! The overview's first lines: the answer in one word, and the reason.

use ratatui::style::{Color, Stylize};
use ratatui::text::Line;

use super::findings::NOTHING_FOUND;
use crate::event::Gap;
use crate::findings::{Finding, Kind};
use crate::trace::Integrity;
use crate::tui::app::App;
use crate::tui::draw::{names, theme, wrap};
use crate::tui::work::scene::Scene;
use crate::units::{self, plural};

/// Stranded memory is worth a word from this share of the heap, and these bytes.
const FRAGMENTED: (f64, u64) = (0.25, 32 << 20);

/// A sign and a word, so that the colour only repeats them.
pub fn headline(finding: &Finding) -> (String, Color) {
    let word = match finding.kind {
        Kind::Oom => "OUT OF MEMORY",
        Kind::KernelHeap => "KERNEL HEAP",
        Kind::BadFree => "BAD FREE",
        Kind::Leak => "LEAK",
        Kind::Pinned => "FRAGMENTED",
        Kind::Stall => "STALLS",
        Kind::Churn => "CHURN",
    };
    match finding.kind.is_failure() {
        true => (format!("✖ {word}"), theme::BAD),
        false => (format!("▲ {word}"), theme::WARN),
    }
}

pub fn lines(app: &App, width: u16, most: usize) -> Vec<Line<'static>> {
    let findings = app.history().and_then(|history| history.findings.as_deref());
    let now = app.scene().map(|scene| (is_fragmented(scene), state(app, scene)));
    let whole = app.history().is_some_and(|history| history.lost == 0)
        && (app.trace.is_whole() || app.trace.integrity() == Integrity::Growing)
        && !app.catalog().warnings.iter().any(|warning| Gap::told_by(warning).is_some());
    let ((word, colour), reason, remedy) = match (findings, now) {
        (Some([first, ..]), _) => (headline(first), first.message.clone(), &*first.remedy),
        (_, Some((true, state))) => (("▲ FRAGMENTED".into(), theme::WARN), state, ""),
        (Some([]), Some((_, state))) if whole => {
            (("✔ HEALTHY".into(), theme::GOOD), format!("{state} {NOTHING_FOUND}"), "")
        }
        (Some([]), Some((_, state))) => (("? INCOMPLETE".into(), theme::WARN), state, ""),
        (_, now) => (("… ANALYSING".into(), theme::DIM), now.unwrap_or_default().1, ""),
    };
    let badge = app.theme.badge(&word, colour);
    let kept = if remedy.is_empty() { 0 } else { most / 2 };
    let mut lines = wrap(badge.into(), &reason, width, most - kept);
    if !remedy.is_empty() {
        let room = most - lines.len();
        lines.extend(wrap("→".fg(theme::GOOD).bold().into(), remedy, width, room));
    }
    // As many lines at every moment, so that the chart below keeps still.
    lines.resize(lines.len().max(2), Line::default());
    lines
}

fn is_fragmented(scene: &Scene) -> bool {
    let figures = &scene.heap.figures;
    figures.fragmentation() >= Some(FRAGMENTED.0) && figures.stranded >= Some(FRAGMENTED.1)
}

fn state(app: &App, scene: &Scene) -> String {
    let (figures, heap) = (&scene.heap.figures, names::heap(app.catalog(), scene.heap.id));
    let bytes = |figure| names::bytes(Some(figure), figures.inferred).content;
    let (live, blocks) = (bytes(scene.heap.live), plural(figures.live_blocks, "block"));
    let slabs = match scene.heap.in_slabs {
        0 => String::new(),
        slabs => format!(" {} are slabs of a pool whose inside is not visible.", bytes(slabs)),
    };
    let said = match (figures.reserved, figures.stranded.zip(figures.fragmentation())) {
        (Some(reserved), Some((stranded, share))) if is_fragmented(scene) => format!(
            "{} of the {heap} heap's {} ({}) are stranded now: free, but pinned by {blocks} of {live} in all.",
            bytes(stranded),
            bytes(reserved),
            units::percent(share)
        ),
        (Some(reserved), Some((_, share))) => format!(
            "The {heap} heap uses {live} of the {} it holds, in {blocks}; {} is stranded.",
            bytes(reserved),
            units::percent(share)
        ),
        (Some(reserved), None) => {
            format!("The {heap} heap uses {live} of the {} it holds, in {blocks}.", bytes(reserved))
        }
        (None, _) => {
            format!("The {heap} heap has {live} in {blocks}; what it holds beyond that is unknown.")
        }
    };
    said + &slabs
}
