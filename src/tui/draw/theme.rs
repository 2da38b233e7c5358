//! Colours from the 256-colour cube, of middling lightness so that they stand out on a light
//! background and on a dark one. What must be told apart lies on the blue-orange axis, which
//! colour-blind eyes keep, or differs in lightness. Without colours, shapes take over.

use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Span;

use crate::tui::work::paint::{Ink, Paint, Split};

pub const DIM: Color = Color::Indexed(244);
pub const FAINT: Color = Color::Indexed(242);
pub const ACCENT: Color = Color::Indexed(33);
pub const GOOD: Color = Color::Indexed(35);
pub const WARN: Color = Color::Indexed(172);
pub const BAD: Color = Color::Indexed(197);
/// For text on any of the paints.
pub const ON_PAINT: Color = Color::Indexed(16);
pub const BRIGHT: Color = Color::Indexed(231);

/// Each with its second shade.
const CATEGORIES: [[u8; 2]; Paint::CATEGORIES as usize + 1] =
    [[33, 26], [214, 172], [36, 29], [175, 132], [117, 74], [166, 130], [185, 143], [146, 103]];
const STEPS: [[u8; 2]; Paint::STEPS as usize] =
    [[221, 220], [149, 113], [72, 36], [37, 31], [26, 25], [55, 54]];

const LEFT_EIGHTHS: [&str; 9] = [" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"];
const LOWER_EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grows {
    Right,
    Up,
}

#[derive(Clone, Copy, Debug)]
pub struct Theme {
    pub monochrome: bool,
}

pub fn colour(ink: impl Into<Ink>) -> Color {
    let Ink { paint, shaded } = ink.into();
    let shades = match paint {
        Paint::Nothing => return Color::Reset,
        Paint::Used => [33, 26],
        Paint::Pending => [177, 134],
        Paint::Stranded => [208, 172],
        Paint::Idle => [66, 65],
        Paint::Free => [241, 243],
        Paint::Opaque => [97, 60],
        Paint::Unknown => [238; 2],
        Paint::Overhead(index) => [[243, 103, 138, 144][usize::from(index % 4)]; 2],
        Paint::Muted => [247, 245],
        Paint::Selected => [227; 2],
        Paint::Category(index) => CATEGORIES[usize::from(index.min(Paint::CATEGORIES))],
        Paint::Step(index) => STEPS[usize::from(index.min(Paint::STEPS - 1))],
    };
    Color::Indexed(shades[usize::from(shaded)])
}

fn shape(paint: Paint) -> &'static str {
    let nth = |all: &'static str, index: u8| all.get(index.into()..=index.into()).unwrap_or("*");
    match paint {
        Paint::Nothing => " ",
        Paint::Used | Paint::Selected => "█",
        Paint::Pending => "▓",
        Paint::Stranded => "▒",
        Paint::Idle => "░",
        Paint::Free => "·",
        Paint::Opaque => "▚",
        Paint::Unknown => "?",
        Paint::Muted => "-",
        Paint::Overhead(index) => nth("#=+%", index % 4),
        Paint::Category(index) => nth("ABCDEFG", index),
        Paint::Step(index) => nth("123456", index),
    }
}

impl Theme {
    pub fn swatch(self, paint: Paint) -> Span<'static> {
        if self.monochrome { shape(paint).into() } else { "■".fg(colour(paint)) }
    }

    pub fn cell(self, split: Split, grows: Grows) -> Span<'static> {
        let Split { first, second, eighths } = split;
        let parts = if grows == Grows::Right { LEFT_EIGHTHS } else { LOWER_EIGHTHS };
        let part = parts[usize::from(eighths.min(8))];
        if self.monochrome {
            return match (shape(first.paint), shape(second.paint)) {
                (one, other) if one == other => one,
                ("█", _) => part,
                (_, "█") if grows == Grows::Right => "▐",
                (one, other) if eighths >= 4 || other == " " && eighths >= 2 => one,
                (_, other) => other,
            }
            .into();
        }
        match first.paint {
            Paint::Nothing => Span::styled(" ", Style::new().bg(colour(second))),
            _ => Span::styled(part, Style::new().fg(colour(first)).bg(colour(second))),
        }
    }

    /// For the selected row or tab.
    pub fn selected(self) -> Style {
        if self.monochrome {
            Style::new().reversed()
        } else {
            Style::new().fg(BRIGHT).bg(Color::Indexed(25)).bold()
        }
    }

    /// A word that must catch the eye.
    pub fn badge(self, text: &str, colour: Color) -> Span<'static> {
        let badge = format!(" {text} ").bold();
        if self.monochrome { badge.reversed() } else { badge.fg(ON_PAINT).bg(colour) }
    }
}
