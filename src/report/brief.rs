//! The few lines at the end of a recording.

use std::path::Path;

use anyhow::Result;

use super::document::prose;
use super::text::wrapped;
use crate::findings::Detector;
use crate::trace::Trace;
use crate::units::{bytes, plural};

/// So many events are replayed in under half a second.
const QUICK: u64 = 3_000_000;
const MAX_FINDINGS: usize = 3;

pub fn brief(trace: &Trace, path: &Path) -> Result<String> {
    let (summary, catalog) = (trace.summary()?, trace.catalog());
    let (calls, peak) = (plural(summary.calls(), "call"), bytes(summary.peak_used()));
    let mut lines = vec![format!("recorded {calls} to {}; the peak was {peak}", path.display())];
    lines.extend(
        trace.warnings(summary.lost).iter().map(|warning| format!("  warning: {}", prose(warning))),
    );

    let purpose = if summary.end.events <= QUICK {
        let mut detector = Detector::default();
        let model = trace.replay(&mut detector)?;
        let findings = detector.findings(&model, catalog);
        for finding in findings.iter().take(MAX_FINDINGS) {
            let line = format!("{}: {}", finding.title(), finding.message);
            lines.push(wrapped(&prose(&line), "  ", "    "));
        }
        match findings.len() {
            0 => "no findings; for the figures".into(),
            1 => "for the remedy".into(),
            2..=MAX_FINDINGS => "for the remedies".into(),
            all => format!("for all {all} findings and their remedies"),
        }
    } else {
        if let failed @ 1.. = summary.heaps.iter().map(|heap| heap.counts.failed).sum() {
            lines.push(format!("  {} failed", plural(failed, "allocation")));
        }
        "for the findings".to_owned()
    };
    lines.push(format!("  {purpose}: gpuheap-top report {}", shell_word(&path.to_string_lossy())));
    Ok(lines.join("\n"))
}

fn shell_word(path: &str) -> String {
    let path = if path.starts_with('-') { format!("./{path}") } else { path.into() };
    if path.chars().all(|c| c.is_alphanumeric() || "/._-+:@%,=".contains(c)) {
        return path;
    }
    format!("'{}'", path.replace('\'', r"'\''"))
}
