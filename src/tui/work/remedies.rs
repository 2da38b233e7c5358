//! The what-if replay that checks the findings' settings, in steps that can be interrupted.

use anyhow::Result;

use super::job::{Link, Task};
use crate::event::Catalog;
use crate::findings::{self, Finding};
use crate::trace::{Cursor, Trace};
use crate::whatif::WhatIf;

pub struct Check {
    findings: Vec<Finding>,
    cursor: Cursor,
    trial: WhatIf,
}

impl Check {
    /// None if there is nothing to check. Else the remedies in doubt are withheld from `shown`.
    pub fn begin(shown: &mut [Finding], catalog: &Catalog) -> Option<Self> {
        let trial = findings::trial(shown, catalog)?;
        let findings = shown.to_vec();
        for finding in shown.iter_mut().filter(|finding| finding.setting.is_some()) {
            finding.remedy = "The remedy is being checked by a replay…".into();
        }
        Some(Self { findings, cursor: Cursor::default(), trial })
    }

    /// Goes on from where it was interrupted.
    pub fn replay(&mut self, trace: &Trace, link: &Link<impl Task>) -> Result<()> {
        link.advance(&mut self.cursor, trace, trace.end().events, &mut self.trial)
    }

    pub fn finish(mut self) -> Vec<Finding> {
        findings::quote(&mut self.findings, &self.trial.finish());
        self.findings
    }
}
