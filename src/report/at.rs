//! The moment that a report's figures are of.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::event::Nanos;
use crate::findings::{self, Detector};
use crate::model::{Model, Summary};
use crate::trace::Trace;
use crate::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Peak,
    /// Each process's last moment before its final teardown.
    End,
    Oom,
    Time(Nanos),
    /// After this many events.
    Position(u64),
}

impl FromStr for At {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "peak" => Self::Peak,
            "end" => Self::End,
            "oom" => Self::Oom,
            _ => Self::Time(
                units::parse_duration(text)
                    .map_err(|_| "write peak, end, oom or a time such as 1.5s")?,
            ),
        })
    }
}

impl At {
    /// The number of events before the moment. Without a choice: the first OOM, or else the peak.
    pub fn position(at: Option<Self>, trace: &Trace, summary: &Summary) -> Result<u64> {
        Ok(match at {
            None => summary.default_moment().events,
            Some(Self::Peak) => summary.peak().events,
            Some(Self::End) => trace.end().events,
            Some(Self::Oom) => {
                summary.first_oom.context("the trace has no out-of-memory failure")?.events
            }
            Some(Self::Time(time)) => {
                ensure!(
                    trace.catalog().recording.timed,
                    "the source has no times; choose peak, end or oom"
                );
                trace.position_at(time)?
            }
            Some(Self::Position(position)) => position,
        })
    }

    pub fn model(at: Option<Self>, trace: &Trace) -> Result<Model> {
        let mut summary = trace.summary()?;
        let refusal = summary.failures.iter().find(|(_, failure)| failure.is_out_of_memory());
        let is_in_doubt =
            refusal.is_some_and(|(moment, _)| summary.first_oom.is_none_or(|oom| *moment < oom));
        if matches!(at, None | Some(Self::Oom)) && is_in_doubt {
            let mut detector = Detector::default();
            let last = trace.replay(&mut detector)?;
            summary.first_oom = findings::first_oom(&detector.findings(&last, trace.catalog()));
        }
        let model = trace.model_at(Self::position(at, trace, &summary)?)?;
        Ok(if at == Some(Self::End) { model.before_teardown() } else { model })
    }

    /// For a time at which the heaps are empty only because the program is over.
    pub fn warning(at: Option<Self>, model: &Model) -> Option<String> {
        (matches!(at, Some(Self::Time(_))) && model.is_torn_down()).then(|| {
            "by that time the program had ended or was shutting down; `end` is the moment before".into()
        })
    }

    pub(super) fn name(at: Option<Self>, summary: &Summary) -> &'static str {
        match at {
            Some(Self::Oom) => "oom",
            None if summary.first_oom.is_some() => "oom",
            None | Some(Self::Peak) => "peak",
            Some(Self::End) => "end",
            Some(Self::Time(_) | Self::Position(_)) => "moment",
        }
    }
}
