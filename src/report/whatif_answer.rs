//! What the `whatif` command prints.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{document, text};
use crate::event::Catalog;
use crate::findings::Finding;
use crate::model::names;
use crate::units::{self, printable};
use crate::whatif::Outcome;

pub struct WhatIfAnswer<'a> {
    pub catalog: &'a Catalog,
    /// The largest heap first.
    pub outcomes: Vec<Outcome>,
    /// Why requests failed in the recording, if no setting mends that.
    pub ooms: Vec<Finding>,
    /// Each `--config`; none for a search.
    pub typed: Vec<String>,
    pub warnings: Vec<String>,
}

impl WhatIfAnswer<'_> {
    fn names(&self, outcome: &Outcome) -> Vec<String> {
        if self.typed.is_empty() {
            outcome.predictions.iter().map(|each| each.config.to_string()).collect()
        } else {
            self.typed.clone()
        }
    }

    pub fn json(&self) -> Value {
        let (mut heaps, mut results) = (Vec::new(), Vec::new());
        for outcome in &self.outcomes {
            let info = &self.catalog.heaps[outcome.heap.index()];
            for (name, each) in self.names(outcome).iter().zip(&outcome.predictions) {
                results.push(json!({
                    "config": name, "peak_reserved": each.peak_reserved, "driver_calls": each.driver_calls,
                    "fits": each.fits, "heap": heaps.len(), "device": info.device,
                }));
            }
            let best = outcome.best().map(|best| best.config);
            heaps.push(json!({
                "kind": info.kind, "label": info.label, "device": info.device,
                "pid": self.catalog.process(info.process).and_then(|process| process.pid),
                "recorded": outcome.recorded, "memory": outcome.memory,
                "memory_inferred": outcome.memory_inferred,
                "best": best, "advice": best.map(|config| config.advice()),
            }));
        }
        json!({ "schema": 1, "results": results, "heaps": heaps, "warnings": self.warnings })
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for warning in &self.warnings {
            writeln!(out, "warning: {}", printable(warning))?;
        }
        for (number, outcome) in self.outcomes.iter().enumerate() {
            if number + self.warnings.len() > 0 {
                writeln!(out)?;
            }
            self.write_heading(outcome, out)?;
            self.write_table(outcome, out)?;
            if self.typed.is_empty() {
                match outcome.best() {
                    Some(best) => {
                        writeln!(out, "\nBest:\n  {}", best.config.advice())?;
                        if best.config.collects_garbage() {
                            writeln!(
                                out,
                                "It needs the limit set by torch.cuda.set_per_process_memory_fraction."
                            )?;
                        }
                    }
                    None if outcome.none_fits() => self.write_cause(outcome, out)?,
                    None => writeln!(out, "\n{}", paragraph(&outcome.no_gain()))?,
                }
            }
        }
        Ok(())
    }

    fn write_cause(&self, outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
        let Some(oom) = self.ooms.iter().find(|oom| oom.heap == outcome.heap) else {
            return writeln!(
                out,
                "\nNo setting fits: the program must hold less, or get more memory."
            );
        };
        writeln!(out, "\n{}", paragraph(&format!("No setting fits. {}", oom.message)))?;
        // A remedy that is a setting has just been tried.
        if oom.setting.is_none() {
            writeln!(out, "{}", paragraph(&oom.remedy))?;
        }
        Ok(())
    }

    fn write_heading(&self, outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
        let requested = units::bytes(outcome.recorded.peak_requested);
        let info = &self.catalog.heaps[outcome.heap.index()];
        let process = names::process(self.catalog, info.process);
        let name = format!("{process}, {}", names::heap(self.catalog, outcome.heap));
        writeln!(out, "{}: {requested} requested at the peak", printable(&name))?;
        let Some(memory) = outcome.memory.map(units::bytes) else { return Ok(()) };
        let card = self.catalog.device(info.process, info.device).and_then(|device| device.total);
        match card {
            Some(card) if outcome.memory_inferred => writeln!(
                out,
                "The heap ran short with at least {memory} of the card's {} open to it; --memory sets another limit.",
                units::bytes(card)
            ),
            None if outcome.memory_inferred => writeln!(
                out,
                "The run met a limit of at least {memory} that the trace does not state; give it with --memory."
            ),
            _ if card == outcome.memory => writeln!(out, "The limit is the card's {memory}."),
            _ => writeln!(out, "The limit is {memory}."),
        }
    }

    fn write_table(&self, outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
        let (recorded, names) = (outcome.recorded, self.names(outcome));
        let width = names.iter().map(String::len).fold("recorded".len(), usize::max);
        let mut row = |name: &str, peak: &str, change: &str, calls: &str, fits: &str| {
            let row = format!("  {name:width$}  {peak:>13}  {change:>7}  {calls:>12}  {fits}");
            writeln!(out, "{}", printable(row.trim_end()))
        };
        // Gibibytes would hide the differences between settings.
        let size = |bytes: u64| match bytes >> 20 {
            ..100 => units::bytes(bytes),
            _ => format!("{} MiB", units::count(bytes.div_ceil(1 << 20))),
        };
        let fits = if outcome.memory.is_some() { "fits" } else { "" };
        row("", "", "", "", "")?;
        row("", "peak reserved", "change", "driver calls", fits)?;
        row(
            "recorded",
            &units::or_unknown(recorded.peak_reserved, size),
            "",
            &units::or_unknown(recorded.driver_calls, units::count),
            if recorded.failed > 0 { "ran out of memory" } else { "" },
        )?;
        for (name, each) in names.iter().zip(&outcome.predictions) {
            let change = outcome.change(each).zip(recorded.peak_reserved.filter(|&peak| peak > 0));
            let change =
                change.map(|(bytes, peak)| format!("{:+.1}%", bytes as f64 / peak as f64 * 100.0));
            let fits = each
                .fits
                .map(|fits| if fits { "yes" } else { "no" })
                .or(outcome.memory.and(Some(units::UNKNOWN)))
                .unwrap_or("");
            let calls = units::count(each.driver_calls);
            row(name, &size(each.peak_reserved), &change.unwrap_or_default(), &calls, fits)?;
        }
        Ok(())
    }
}

/// Sentences that may quote a trace, made safe for a terminal and wrapped.
fn paragraph(sentences: &str) -> String {
    text::wrapped(&document::prose(sentences), "", "")
}
