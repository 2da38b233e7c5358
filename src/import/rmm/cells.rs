//! The cells of a log, as RMM writes them and as a spreadsheet saves them again.

use anyhow::{Context, Result, bail, ensure};

use crate::event::Nanos;

pub const SECOND: Nanos = 1_000_000_000;
const SAVE_AGAIN: &str = "use the original log, or format the column as a whole number";

/// A pointer, a stream or a thread's id: RMM writes pointers in hexadecimal.
pub fn pointer(cell: &str) -> Option<u64> {
    match cell.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16).ok(),
        _ if cell.eq_ignore_ascii_case("(nil)") => Some(0),
        _ => cell
            .bytes()
            .all(|byte| b"0.,".contains(&byte))
            .then_some(0)
            .filter(|_| !cell.is_empty()),
    }
}

/// A time of day, and whether it still has its fraction of a second.
pub fn time(cell: &str) -> Option<(Nanos, bool)> {
    let (clock, half) = cell.split_at(cell.find(|c: char| c.is_alphabetic()).unwrap_or(cell.len()));
    let mut parts = clock.trim_end().splitn(3, ':');
    let (hours, minutes, seconds) = (parts.next()?, parts.next()?, parts.next()?);
    let (seconds, fraction) = seconds.split_once(['.', ',']).unwrap_or((seconds, ""));
    let below = |text: &str, limit| text.parse::<u64>().ok().filter(|&number| number < limit);
    let hours = match half {
        "" => below(hours, 24)?,
        "AM" | "am" => below(hours, 13)? % 12,
        "PM" | "pm" => below(hours, 13)? % 12 + 12,
        _ => return None,
    };
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let nanos = if fraction.is_empty() { 0 } else { below(fraction, SECOND)? * scale };
    let seconds = (hours * 60 + below(minutes, 60)?) * 60 + below(seconds, 61)?;
    Some((seconds * SECOND + nanos, !fraction.is_empty()))
}

/// Reads whole numbers, and learns from them which mark groups thousands in this file.
pub struct Numbers {
    grouping: Option<char>,
}

impl Numbers {
    /// A spreadsheet that separates cells by commas has no decimal comma.
    pub fn new(delimiter: u8) -> Self {
        Self { grouping: (delimiter == b',').then_some(',') }
    }

    #[inline]
    pub fn parse(&mut self, cell: &str) -> Result<u64> {
        cell.parse().or_else(|_| self.parse_formatted(cell))
    }

    fn parse_formatted(&mut self, cell: &str) -> Result<u64> {
        let not_whole = || format!("`{cell}` is not a whole number");
        if let Some((mantissa, exponent)) = cell.split_once(['e', 'E']) {
            let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
            let exponent: usize = exponent.parse().with_context(not_whole)?;
            let Some((kept, rest)) = fraction.split_at_checked(exponent) else {
                bail!("`{cell}` has lost digits in a spreadsheet; {SAVE_AGAIN}");
            };
            ensure!(rest.bytes().all(|digit| digit == b'0'), not_whole());
            return format!("{whole}{kept}").parse().ok().with_context(not_whole);
        }

        let mut marks = cell.matches(|c: char| !c.is_ascii_digit()).flat_map(str::chars);
        let (first, last) = (marks.next().with_context(not_whole)?, marks.next_back());
        let mut groups: Vec<&str> = cell.split(|c: char| !c.is_ascii_digit()).collect();
        let (head, tail) = (groups[0], groups[groups.len() - 1]);
        let could_group =
            (1..=3).contains(&head.len()) && !head.starts_with('0') && tail.len() == 3;
        let could_be_decimal = matches!(last.unwrap_or(first), '.' | ',')
            && last != Some(first)
            && tail.bytes().all(|digit| digit == b'0');
        if could_be_decimal && could_group && last.is_none() {
            ensure!(
                self.grouping.is_some(),
                "`{cell}` may be {head} or {head}{tail}; {SAVE_AGAIN}"
            );
        }
        if could_be_decimal && !(could_group && last.is_none() && self.grouping == Some(first)) {
            groups.pop();
        }
        if groups.len() > 1 {
            let is_mark = matches!(first, '.' | ',' | '\'' | '’') || first.is_whitespace();
            let in_threes = groups[1..].iter().all(|group| group.len() == 3);
            ensure!(is_mark && in_threes && (1..=3).contains(&head.len()), not_whole());
            self.grouping = Some(first);
        }
        groups.concat().parse().ok().with_context(not_whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_spreadsheets_write_them() {
        for cell in ["1545884", "1,545,884", "1.545.884", "1 545 884", "1545884.0", "1.545.884,00"]
        {
            assert_eq!(Numbers::new(b';').parse(cell).unwrap(), 1_545_884, "{cell}");
        }
        assert_eq!(Numbers::new(b';').parse("1,545884E+06").unwrap(), 1_545_884);
        for cell in ["", "-4", "1.5", "12,34", "1.55E+06", "4.000", "4 KiB", "1e"] {
            assert!(Numbers::new(b';').parse(cell).is_err(), "{cell}");
        }
    }

    #[test]
    fn a_file_shows_which_mark_groups_thousands() {
        let mut numbers = Numbers::new(b';');
        assert_eq!(
            ["14.834", "4.000", "4,000"].map(|cell| numbers.parse(cell).unwrap()),
            [14_834, 4000, 4]
        );
        assert_eq!(Numbers::new(b',').parse("4,000").unwrap(), 4000);
    }

    #[test]
    fn times_are_of_the_day() {
        assert_eq!(time("00:00:01.000002"), Some((1_000_002_000, true)));
        assert_eq!(time("0:00:01,5"), Some((1_500_000_000, true)));
        assert_eq!(time("1:00:00 PM"), Some((13 * 3600 * SECOND, false)));
        assert_eq!(["32:15.5", "25:00:00", ""].map(time), [None; 3]);
    }
}
