//! The moment that a report's figures are of.

use std::str::FromStr;

use anyhow::{Context, Result};

use crate::event::Nanos;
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
    /// Without a choice: the first OOM, or else the peak.
    pub fn model(at: Option<Self>, trace: &Trace, summary: &Summary) -> Result<Model> {
        let position = match at {
            None => summary.default_moment().events,
            Some(Self::Peak) => summary.peak.events,
            Some(Self::Oom) => {
                summary.first_oom.context("the trace has no out-of-memory failure")?.events
            }
            Some(Self::Time(time)) => trace.position_at(time)?,
            Some(Self::Position(position)) => position,
            Some(Self::End) => return Ok(trace.model_at(u64::MAX)?.before_teardown()),
        };
        Ok(trace.model_at(position)?)
    }
}
