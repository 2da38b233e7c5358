//! Checks the remedies that are a setting against a what-if replay, and quotes the result.

use super::{Finding, Kind, words};
use crate::event::{Catalog, HeapKind};
use crate::units::count;
use crate::whatif::{Config, Outcome, Plan, WhatIf};

/// The simulation to feed with the whole history; none if no finding would gain from one.
pub fn trial(findings: &[Finding], catalog: &Catalog) -> Option<WhatIf> {
    let is_torch = |finding: &&Finding| {
        catalog.heap(finding.heap).is_some_and(|heap| heap.kind == HeapKind::Torch)
    };
    let with_setting = findings.iter().filter(|finding| finding.setting.is_some());
    let heaps: Vec<_> = with_setting.filter(is_torch).map(|finding| finding.heap).collect();
    (!heaps.is_empty()).then(|| WhatIf::new(catalog, Plan::Quick, None).only(&heaps))
}

/// A setting that the replay finds useless is taken out of the remedy.
pub fn quote(findings: &mut [Finding], outcomes: &[Outcome]) {
    for finding in findings {
        let Some(config) = finding.setting.as_ref().and_then(|text| text.parse::<Config>().ok())
        else {
            continue;
        };
        let Some(outcome) = outcomes.iter().find(|outcome| outcome.heap == finding.heap) else {
            continue;
        };
        let (Some(prediction), Some(recorded)) =
            (outcome.find(&config), outcome.recorded.peak_reserved)
        else {
            continue;
        };
        let [from, to] =
            [recorded, prediction.peak_reserved].map(|bytes| count(bytes.div_ceil(1 << 20)));
        let saves = outcome.saving(prediction).is_some_and(|saving| saving > recorded / 20);
        let result = match (finding.kind, prediction.fits) {
            (Kind::Oom, Some(true)) => format!("serves every request, in at most {to} MiB"),
            // It frees pinned bytes, and spares a flush, without touching the peak.
            (Kind::Pinned | Kind::Stall, _) if !saves => continue,
            (Kind::Oom, None) => {
                format!("needs {to} MiB for every request; this run held {from} MiB")
            }
            (Kind::Oom, Some(false)) => {
                words::withdraw_setting(finding);
                "runs out of memory too".into()
            }
            _ if saves => format!("lowers the peak reserved from {from} MiB to {to} MiB"),
            _ => {
                words::withdraw_setting(finding);
                continue;
            }
        };
        finding.message += &format!(" A replay with {config} {result}.");
    }
}
