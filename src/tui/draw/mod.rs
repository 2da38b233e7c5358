//! What the screens are drawn with, and the frame around them.

pub mod bars;
pub mod chrome;
pub mod events;
pub mod names;
mod overlay;
pub mod table;
pub mod theme;
pub mod timeline;

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

pub use self::theme::Theme;
use super::app::App;
use super::input::keys::Command;
use super::screens;
use super::state::Place;
use super::work::paint::Paint;
use crate::event::{HeapId, Nanos};
use crate::units;

/// What the last frame showed, so that a key or a click acts on just that.
#[derive(Default)]
pub struct Drawn {
    /// Later ones lie on top.
    pub hits: Vec<(Rect, Hit)>,
    /// The length of each pane's list.
    pub rows: [usize; 2],
    pub enter: Option<Action>,
    /// The selected node of the call tree shows its children.
    pub is_open: bool,
    /// The lines of the help that did not fit.
    pub help_overflow: usize,
}

impl Drawn {
    pub fn has_map(&self) -> bool {
        self.hits.iter().any(|(_, hit)| *hit == Hit::Map)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hit {
    Command(Command),
    /// A time axis over this window.
    Time(Range<Nanos>),
    Map,
    Row {
        pane: usize,
        row: usize,
    },
    Heap(HeapId),
    /// An event, by its position.
    Moment(u64),
    Flame(u64),
}

/// What Enter would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Jump(Place),
    /// Opens the map under this filter.
    ShowBlocks(String),
    /// Opens or shuts a node of the call tree.
    Toggle(u64),
    /// Gives a node the flame graph's whole width.
    Focus(u64),
}

pub struct Ui<'a> {
    pub app: &'a App,
    pub buf: &'a mut Buffer,
    pub drawn: Drawn,
}

impl App {
    pub fn draw(&mut self, buf: &mut Buffer) {
        self.area = buf.area;
        let mut ui = Ui { app: self, buf, drawn: Drawn::default() };
        if self.area.width < 40 || self.area.height < 12 {
            ui.explain(self.area, "The view needs 40 columns and 12 lines. q quits.");
        } else {
            chrome::draw(&mut ui);
            screens::draw(&mut ui, chrome::body(self.area, self));
        }
        overlay::draw(&mut ui);
        self.drawn = ui.drawn;

        // Done here once, so that no screen can forget it.
        for cell in &mut buf.content {
            if let Cow::Owned(defused) = units::printable(cell.symbol()) {
                cell.set_symbol(
                    defused.split('\u{fffd}').find(|part| !part.is_empty()).unwrap_or(" "),
                );
            }
            if self.theme.monochrome {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }
}

impl Ui<'_> {
    pub fn hit(&mut self, area: Rect, hit: Hit) {
        self.drawn.hits.push((area, hit));
    }

    pub fn line<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        line.into().render(area, self.buf);
    }

    /// Lines that are cut at the right edge.
    pub fn lines<'t>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'t>>) {
        area.rows().zip(lines).for_each(|(row, line)| self.line(row, table::fit(line, row.width)));
    }

    /// A box with a title, and a note if there is room; returns its inside.
    pub fn panel<'t>(&mut self, area: Rect, title: &str, note: impl Into<Line<'t>>) -> Rect {
        let (title, mut note) =
            (Line::from(format!(" {title} ").bold().fg(Color::Reset)), note.into());
        let room = area.width.saturating_sub(title.width() as u16 + 5);
        let mut block =
            Block::bordered().border_type(BorderType::Rounded).border_style(theme::FAINT);
        if note.width() > 0 && room > 8 {
            note = table::fit(note, room);
            note.spans.insert(0, " ".into());
            note.spans.push(" ".into());
            block = block.title(note.right_aligned().fg(Color::Reset));
        }
        block.title(title).render(area, self.buf);
        inside(area)
    }

    /// Says why there is nothing to show.
    pub fn explain(&mut self, area: Rect, why: &str) {
        let lines =
            wrap(Line::default().fg(theme::DIM), why, area.width.min(72), area.height.into());
        let area = area.centered_vertically(Constraint::Length(lines.len() as u16));
        self.lines(area, lines.into_iter().map(Line::centered));
    }

    /// One entry of a legend.
    pub fn key<'t>(&self, paint: Paint, name: impl Into<Cow<'t, str>>) -> Vec<Span<'t>> {
        vec![self.app.theme.swatch(paint), " ".into(), Span::raw(name)]
    }
}

/// Of a panel.
pub fn inside(panel: Rect) -> Rect {
    panel.inner(Margin::new(2, 1))
}

/// Puts items side by side, on as many lines as it takes.
pub fn flow<'t>(items: impl IntoIterator<Item = Vec<Span<'t>>>, width: u16) -> Vec<Line<'t>> {
    let mut lines: Vec<Line> = Vec::new();
    for item in items {
        let needed: usize = item.iter().map(Span::width).sum();
        match lines.last_mut() {
            Some(line) if line.width() + 2 + needed <= width.into() => {
                line.spans.push("  ".into());
                line.spans.extend(item);
            }
            _ => lines.push(item.into()),
        }
    }
    lines
}

/// Adds words to `lead`, on at most `most` lines, all in its style.
pub fn wrap(lead: Line<'static>, text: &str, width: u16, most: usize) -> Vec<Line<'static>> {
    let (style, mut lines) = (lead.style, vec![lead]);
    for word in text.split_whitespace().map(|word| Span::raw(word.to_owned())) {
        let count = lines.len();
        match &mut lines[count - 1] {
            line if line.spans.is_empty() => line.push_span(word),
            line if count >= most || line.width() + word.width() < width.into() => {
                line.extend([" ".into(), word]);
            }
            _ => lines.push(Line::from(word).style(style)),
        }
    }
    lines
}
