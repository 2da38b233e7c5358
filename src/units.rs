//! Sizes, times and names as people read and type them.

use std::borrow::Cow;

use crate::event::Nanos;

pub const UNKNOWN: &str = "unknown";

const SIZE_UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS: [(&str, f64); 6] =
    [("ns", 1.0), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("min", 60e9), ("h", 3600e9)];

/// Three significant digits or more, and no trailing zeros: `496 MiB`, `1.5 GiB`.
pub fn bytes(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog2() as usize / 10).min(SIZE_UNITS.len() - 1);
    format!("{} {}", short(bytes as f64 / (1u64 << (10 * unit)) as f64), SIZE_UNITS[unit])
}

pub fn signed_bytes(change: i64) -> String {
    format!("{}{}", if change < 0 { "-" } else { "+" }, bytes(change.unsigned_abs()))
}

pub fn duration(nanos: Nanos) -> String {
    let nanos = nanos as f64;
    let (unit, scale) =
        TIME_UNITS.iter().rfind(|(_, scale)| nanos >= *scale).unwrap_or(&TIME_UNITS[0]);
    format!("{} {unit}", short(nanos / scale))
}

pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn lost_calls(number: u64) -> String {
    format!("{} could not be recorded", plural(number, "call"))
}

pub fn percent(ratio: f64) -> String {
    format!("{:.1}%", ratio * 100.0)
}

/// With separators: `65,536`.
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Formats a figure that may be unknown.
pub fn or_unknown<T>(figure: Option<T>, format: impl FnOnce(T) -> String) -> String {
    figure.map_or_else(|| UNKNOWN.into(), format)
}

fn short(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

/// Reads `4096`, `64KiB` or `1.5 GB`. `K`, `M`, `G` and `T` alone are the binary units.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let scale = |unit: &str| {
        let unit = unit.to_ascii_lowercase();
        let Some(power) = "kmgt".find(unit.chars().next().unwrap_or('b')) else {
            return matches!(&*unit, "" | "b").then_some(1.0);
        };
        match &unit[1..] {
            "" | "i" | "ib" => Some(1024f64.powi(power as i32 + 1)),
            "b" => Some(1000f64.powi(power as i32 + 1)),
            _ => None,
        }
    };
    parse(text, scale)
        .ok_or_else(|| format!("`{text}` is not a size; write it like 512MiB or 10GiB"))
}

/// Reads `250ms` or `1.5s`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Nanos, String> {
    let scale = |unit: &str| {
        let unit = match unit {
            "" => "s",
            "us" => "µs",
            "m" => "min",
            other => other,
        };
        TIME_UNITS.iter().find(|(name, _)| *name == unit).map(|(_, scale)| *scale)
    };
    parse(text, scale).ok_or_else(|| format!("`{text}` is not a time; write it like 250ms or 1.5s"))
}

fn parse(text: &str, scale: impl Fn(&str) -> Option<f64>) -> Option<u64> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse::<f64>().ok()? * scale(unit.trim())?).round() as u64)
}

/// Text from a trace, with nothing left in it that a terminal would obey or that reorders a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unprintable =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(unprintable) {
        text.replace(unprintable, "\u{fffd}").into()
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!(
            [0, 1023, 1536, 496 << 20, 100 << 30].map(bytes),
            ["0 B", "1023 B", "1.5 KiB", "496 MiB", "100 GiB"]
        );
        assert_eq!(
            [0, 999, 1250, 202_000_000, 90_000_000_000].map(duration),
            ["0 ns", "999 ns", "1.25 µs", "202 ms", "1.5 min"]
        );
    }

    #[test]
    fn sizes_and_times_parse() {
        assert_eq!(
            ["4096", "64KiB", "1.5 GB", "2g"].map(parse_bytes),
            [4096, 65_536, 1_500_000_000, 2 << 30].map(Ok)
        );
        assert_eq!(
            ["1.5", "250ms", "3us"].map(parse_duration),
            [1_500_000_000, 250_000_000, 3000].map(Ok)
        );
        assert!(["", "MiB", "-1", "1 µ", "1kk"].iter().all(|text| parse_bytes(text).is_err()));
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}"), "a\u{fffd}[2Jb\u{fffd}");
    }
}
