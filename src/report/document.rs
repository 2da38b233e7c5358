//! A report as people read it, before it has a format. Its text is printable and of bounded length.

use crate::units::{count, printable};

#[derive(Default)]
pub struct Document {
    pub title: String,
    pub lead: Vec<String>,
    pub warnings: Vec<String>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub title: &'static str,
    pub parts: Vec<Part>,
}

pub enum Part {
    Note(String),
    Card(Card),
    Table(Table),
    /// The id of an element that the page's script draws in.
    Picture(&'static str),
}

/// A finding.
pub struct Card {
    pub number: usize,
    pub title: String,
    pub is_failure: bool,
    pub cost: String,
    pub site: Option<String>,
    pub context: String,
    pub message: String,
    pub remedy: String,
    /// Innermost first.
    pub stack: Vec<String>,
    pub time: u64,
}

pub struct Table {
    pub caption: Option<String>,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    /// Says how many rows were left out.
    pub rest: Option<String>,
}

pub struct Column {
    pub name: &'static str,
    pub is_figure: bool,
}

/// For a name.
pub fn clean(text: &str) -> String {
    cut(text, 100)
}

/// For sentences that hold names.
pub fn prose(text: &str) -> String {
    cut(text, 1500)
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into(),
    }
}

impl Part {
    pub fn note(text: impl AsRef<str>) -> Self {
        Self::Note(prose(text.as_ref()))
    }
}

impl Table {
    /// The columns are `names` and then `figures`. One that is empty throughout is left out.
    pub fn new(
        names: &[&'static str],
        figures: &[&'static str],
        rows: impl IntoIterator<Item = Vec<String>>,
        most_rows: usize,
    ) -> Self {
        let mut all = rows.into_iter();
        let rows: Vec<_> = all.by_ref().take(most_rows).collect();
        // Counting would make each of the rest.
        let rest = match all.size_hint() {
            (least, Some(most)) if least == most => least,
            _ => all.count(),
        };
        let rest = Some(rest as u64).filter(|&rest| rest > 0);
        let columns = names.iter().chain(figures).enumerate();
        let filled: Vec<_> =
            columns.filter(|(at, _)| rows.iter().any(|row| !row[*at].is_empty())).collect();
        Self {
            caption: None,
            columns: filled
                .iter()
                .map(|&(at, name)| Column { name, is_figure: at >= names.len() })
                .collect(),
            rows: rows
                .iter()
                .map(|row| filled.iter().map(|(at, _)| clean(&row[*at])).collect())
                .collect(),
            rest: rest.map(|rest| format!("and {} more", count(rest))),
        }
    }

    pub fn captioned(self, caption: impl AsRef<str>) -> Self {
        Self { caption: Some(prose(caption.as_ref())), ..self }
    }

    /// Nothing for a table without rows.
    pub fn part(self) -> Option<Part> {
        (!self.rows.is_empty()).then_some(Part::Table(self))
    }
}

impl Document {
    /// A section without parts is left out.
    pub fn add(&mut self, title: &'static str, parts: impl IntoIterator<Item = Part>) {
        let parts: Vec<_> = parts.into_iter().collect();
        self.sections.extend((!parts.is_empty()).then_some(Section { title, parts }));
    }
}
