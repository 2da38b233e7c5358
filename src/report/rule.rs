//! `--fail-on`: a kind of finding, or a limit on a figure.

use std::str::FromStr;

use anyhow::{Context, Result};

use super::Report;
use super::data::HeapReport;
use crate::event::{Gap, HeapKind};
use crate::findings::Kind;
use crate::import;
use crate::trace::Trace;
use crate::units::{self, bytes, count, percent};

#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    test: Test,
}

#[derive(Clone, Copy, Debug)]
enum Test {
    /// Without a kind, any.
    Finding(Option<Kind>),
    Above(Figure, f64),
    AtLeast(Figure, f64),
}

#[derive(Clone, Copy, Debug)]
enum Figure {
    Peak,
    Reserved,
    Used,
    Fragmentation,
    Failed,
    Lost,
}

const FIGURES: [(&str, Figure); 6] = [
    ("peak", Figure::Peak),
    ("reserved", Figure::Reserved),
    ("used", Figure::Used),
    ("fragmentation", Figure::Fragmentation),
    ("failed", Figure::Failed),
    ("lost", Figure::Lost),
];

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, limit) =
            text.split_once('>').map_or((text, None), |(name, limit)| (name, Some(limit)));
        let name = name.trim().to_lowercase().replace('-', "_");
        let figure = FIGURES.iter().find(|(known, _)| *known == name).map(|(_, figure)| *figure);
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name);
        let test = match (figure, limit) {
            (Some(figure), Some(limit)) => match limit.strip_prefix('=') {
                Some(limit) => Test::AtLeast(figure, figure.parse(limit.trim())?),
                None => Test::Above(figure, figure.parse(limit.trim())?),
            },
            (Some(_), None) => {
                return Err(format!(
                    "`{name}` needs a limit; put the rule in quotes, or the shell takes its `>`"
                ));
            }
            (None, None) if kind.is_some() || name == "any" => Test::Finding(kind),
            _ => {
                return Err(format!(
                    "write any, a kind of finding ({}) or a limit such as 'peak>10GiB' on one of {}",
                    Kind::ALL.map(Kind::name).join(", "),
                    FIGURES.map(|(name, _)| name).join(", "),
                ));
            }
        };
        Ok(Self { text: text.into(), test })
    }
}

impl Figure {
    fn parse(self, limit: &str) -> Result<f64, String> {
        match self {
            Self::Peak | Self::Reserved | Self::Used => Ok(units::parse_bytes(limit)? as f64),
            Self::Failed | Self::Lost => limit
                .parse::<u64>()
                .map(|limit| limit as f64)
                .map_err(|_| format!("`{limit}` is not a count")),
            Self::Fragmentation => {
                let (number, scale) =
                    limit.strip_suffix('%').map_or((limit, 1.0), |number| (number, 100.0));
                let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
                let share = share.filter(|share| (0.0..=1.0).contains(share));
                share.ok_or_else(|| format!("`{limit}` is not a share; write it like 25%"))
            }
        }
    }

    fn show(self, figure: f64) -> String {
        match self {
            Self::Peak | Self::Reserved | Self::Used => bytes(figure as u64),
            Self::Failed | Self::Lost => count(figure as u64),
            Self::Fragmentation => percent(figure),
        }
    }

    /// None if the source does not give it.
    fn of(self, report: &Report) -> Option<f64> {
        let on_card = || report.heaps.iter().filter(|heap| heap.kind != HeapKind::Pinned);
        let most = |figures: &mut dyn Iterator<Item = f64>| {
            figures.reduce(f64::max).or(on_card().next().map_or(Some(0.0), |_| None))
        };
        let own =
            |heap: &HeapReport, bytes: Option<u64>| Some(bytes?.saturating_sub(heap.lent) as f64);
        match self {
            Self::Peak => Some(report.peak_used as f64),
            Self::Reserved => {
                most(&mut on_card().filter_map(|heap| Some(heap.peak.reserved? as f64)))
            }
            Self::Used => on_card().map(|heap| own(heap, heap.used.or(heap.requested))).sum(),
            Self::Failed => Some(report.heaps.iter().map(|heap| heap.counts.failed as f64).sum()),
            Self::Lost => Some(report.lost_events as f64),
            // By process and device, so that one small block in a page beside a large heap is no alarm.
            Self::Fragmentation => most(&mut report.ledgers.iter().filter_map(|ledger| {
                let heaps = on_card().filter(|heap| heap.place.key() == ledger.place.key());
                let known = heaps
                    .filter_map(|heap| Some((heap.stranded? as f64, own(heap, heap.reserved)?)));
                let (stranded, reserved) =
                    known.reduce(|sum, heap| (sum.0 + heap.0, sum.1 + heap.1))?;
                Some(stranded / reserved.max(1.0))
            })),
        }
    }
}

impl Report {
    /// Why rules that do not trip prove nothing, if that is so.
    pub fn missing_evidence(&self, rules: &[Rule]) -> Option<String> {
        let trace = &self.source.trace;
        let lost = || (self.lost_events > 0).then(|| units::lost_calls(self.lost_events));
        let empty =
            || import::is_empty(trace, &self.source.summary).then(|| Gap::NOTHING_RECORDED.into());
        let blinds = |warning: &&String| {
            Gap::told_by(warning)
                .is_some_and(|gap| rules.iter().any(|rule| !rule.holds_despite(gap)))
        };
        let told = || trace.catalog().warnings.iter().find(blinds).cloned();
        let damage =
            (!trace.is_whole()).then(|| trace.damage().unwrap_or(Trace::INHERITED_DAMAGE.into()));
        damage.or_else(lost).or_else(empty).or_else(told)
    }
}

impl Rule {
    /// Whether nothing in the gap could have tripped it.
    fn holds_despite(&self, gap: Gap) -> bool {
        use Figure::{Fragmentation, Lost, Reserved, Used};
        use Kind::{Churn, Leak, Oom, Pinned, Stall};
        match (gap, self.test) {
            (Gap::KernelCalls, Test::Finding(kind)) => {
                matches!(kind, Some(Oom | Leak | Pinned | Stall | Churn))
            }
            (Gap::KernelCalls, Test::Above(figure, _) | Test::AtLeast(figure, _)) => {
                matches!(figure, Reserved)
            }
            (Gap::History, Test::Finding(kind)) => kind == Some(Pinned),
            (Gap::History, Test::Above(figure, _) | Test::AtLeast(figure, _)) => {
                matches!(figure, Reserved | Used | Fragmentation | Lost)
            }
            (Gap::Everything | Gap::HostCalls, _) => false,
        }
    }

    /// Says why, if the rule trips. A figure that is unknown is an error, and never a pass.
    pub fn check(&self, report: &Report) -> Result<Option<String>> {
        let text = &self.text;
        let why = match self.test {
            Test::Finding(kind) => {
                let mut findings = report.findings.iter().map(|found| &found.finding);
                let first = findings.find(|finding| kind.is_none_or(|kind| kind == finding.kind));
                first.map(|finding| super::document::prose(&finding.message))
            }
            Test::Above(figure, limit) | Test::AtLeast(figure, limit) => {
                let value = figure.of(report).with_context(|| {
                    format!("cannot check `{text}`: the source does not give that figure")
                })?;
                let trips =
                    value > limit || (value == limit && matches!(self.test, Test::AtLeast(..)));
                trips.then(|| format!("it is {}", figure.show(value)))
            }
        };
        Ok(why.map(|why| format!("failed on `{text}`: {why}")))
    }
}
