//! A table that makes only the rows that are seen, and drops columns to fit.

use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthChar;

use super::{Hit, Ui, theme};

const GAP: u16 = 2;

#[derive(Clone, Copy)]
pub struct Column<'a> {
    title: &'a str,
    width: u16,
    /// The width up to which it takes spare room.
    most: u16,
    right: bool,
    /// Where room is short, the column with the highest number goes first; zero stays.
    spare: u8,
    sorted: bool,
}

impl<'a> Column<'a> {
    pub const fn text(title: &'a str, width: u16, most: u16) -> Self {
        Self { title, width, most, right: false, spare: 0, sorted: false }
    }

    pub const fn figure(title: &'a str, width: u16) -> Self {
        Self { right: true, ..Self::text(title, width, width) }
    }

    pub const fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }

    /// Leaves the column out unless it has something to say.
    pub const fn only_if(self, wanted: bool) -> Self {
        if wanted { self } else { Self { width: 0, ..self } }
    }

    pub const fn sorted(self, sorted: bool) -> Self {
        Self { sorted, ..self }
    }
}

/// Zero for a column that is left out.
fn widths(columns: &[Column], room: u16) -> Vec<u16> {
    let mut widths: Vec<_> = columns.iter().map(|column| column.width).collect();
    let taken = |widths: &[u16]| widths.iter().filter(|&&w| w > 0).map(|w| w + GAP).sum::<u16>();
    while taken(&widths) > room + GAP {
        let droppable = (0..columns.len()).filter(|&i| widths[i] > 0 && columns[i].spare > 0);
        let Some(index) = droppable.max_by_key(|&i| columns[i].spare) else { break };
        widths[index] = 0;
    }
    for _ in taken(&widths)..room + GAP {
        let growing = (0..columns.len()).filter(|&i| widths[i] > 0 && widths[i] < columns[i].most);
        let Some(index) = growing.min_by_key(|&i| widths[i] - columns[i].width) else { break };
        widths[index] += 1;
    }
    widths
}

/// How rows are chosen.
#[derive(Clone, Copy)]
pub enum Choice {
    /// With the arrows and the mouse, in this pane.
    Pane(usize),
    /// By something else, such as the time cursor.
    Given(Option<usize>),
}

impl Ui<'_> {
    /// `row` gets a row's index and the columns' widths. Returns the selected row, and where each
    /// row was drawn.
    pub fn table<'t>(
        &mut self,
        area: Rect,
        columns: &[Column],
        rows: usize,
        choice: Choice,
        mut row: impl FnMut(&Self, usize, &[u16]) -> Vec<Line<'t>>,
    ) -> (usize, Vec<(Rect, usize)>) {
        let state = &self.app.state;
        let (selected, focused) = match choice {
            Choice::Pane(pane) => (state.row(pane), state.pane() == pane),
            Choice::Given(row) => (row.unwrap_or(0), row.is_some()),
        };
        let (selected, widths) =
            (selected.min(rows.saturating_sub(1)), widths(columns, area.width));
        let mut lines = area.rows();
        if columns.iter().any(|column| !column.title.is_empty())
            && let Some(header) = lines.next()
        {
            let titles = columns.iter().map(|column| match column.sorted {
                true => format!("▼{}", column.title).fg(theme::ACCENT).bold().into(),
                false => column.title.fg(theme::DIM).into(),
            });
            self.cells(header, columns, &widths, titles.collect());
        }
        let lines: Vec<_> = lines.collect();
        let first = selected.saturating_sub(lines.len() / 2).min(rows.saturating_sub(lines.len()));
        let placed: Vec<_> = lines.into_iter().zip(first..rows).collect();
        for &(line, index) in &placed {
            let cells = row(self, index, &widths);
            self.cells(line, columns, &widths, cells);
            if index == selected && focused {
                self.highlight(line);
            }
            if let Choice::Pane(pane) = choice {
                self.hit(line, Hit::Row { pane, row: index });
            }
        }
        if let Choice::Pane(pane) = choice {
            self.drawn.rows[pane] = rows;
        }
        self.scrollbar(area, first, placed.len(), rows);
        (selected, placed)
    }

    fn cells(&mut self, line: Rect, columns: &[Column], widths: &[u16], cells: Vec<Line>) {
        let mut x = line.x;
        for ((column, &width), cell) in columns.iter().zip(widths).zip(cells) {
            let (area, cell) = (Rect { x, width, ..line }.intersection(line), fit(cell, width));
            self.line(area, if column.right { cell.right_aligned() } else { cell });
            x += if width > 0 { width + GAP } else { 0 };
        }
    }

    /// Bars keep their colours, and the margin gets a pointer.
    fn highlight(&mut self, line: Rect) {
        let style = self.app.theme.selected();
        for at in line.positions() {
            let cell = &mut self.buf[at];
            if !cell.symbol().starts_with(|c| ('▀'..='▟').contains(&c)) {
                cell.set_style(style);
            } else if let Some(background) = style.bg {
                cell.set_bg(background);
            }
        }
        self.line(Rect { x: line.x.saturating_sub(1), width: 1, ..line }, "▸".fg(theme::ACCENT));
    }

    /// On the right border of the panel that `area` is the inside of.
    pub fn scrollbar(&mut self, area: Rect, first: usize, shown: usize, rows: usize) {
        if shown >= rows || area.is_empty() {
            return;
        }
        let line = |row: usize| (row as f64 / rows as f64 * f64::from(area.height)) as u16;
        let top = line(first).min(area.height - 1);
        for y in top..line(first + shown).clamp(top + 1, area.height) {
            let at = Rect::new(area.right() + 1, area.y + y, 1, 1);
            self.line(at, "┃".fg(theme::ACCENT));
        }
    }
}

/// Cuts a line that is too long, and says so with an ellipsis.
pub fn fit(mut line: Line, width: u16) -> Line {
    if line.width() <= width.into() {
        return line;
    }
    let mut room = usize::from(width.saturating_sub(1));
    for span in std::mem::take(&mut line.spans) {
        if span.width() <= room {
            room -= span.width();
            line.spans.push(span);
            continue;
        }
        let kept = span.content.chars().take_while(|c| {
            room.checked_sub(c.width().unwrap_or(0)).map(|rest| room = rest).is_some()
        });
        line.spans.push(Span::styled(kept.chain(['…']).collect::<String>(), span.style));
        break;
    }
    line
}
