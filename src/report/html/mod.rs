//! One self-contained page: the document, and the pictures that a script draws from embedded data.

mod flame;
mod map;
mod pictures;

use std::io::Write;

use anyhow::Result;
use askama::Template;

use super::Report;
use super::document::{Document, Part, Section};
use super::sections::{self, Detail};
use pictures::Pictures;

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    document: Document,
    /// JSON.
    pictures: String,
}

impl Page {
    const STYLE: &str = include_str!("report.css");
    const SCRIPT: &str = include_str!("report.js");
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let pictures = Pictures::new(report)?;
    let mut document = report.document(Detail::FULL);
    // Each picture goes before the tables that it shows.
    let mut picture = |before: &str, title: &'static str, id: &'static str, drawn: bool| {
        let place = document.sections.iter().position(|section| section.title == before);
        if let Some(place) = place.filter(|_| drawn) {
            match title == before {
                true => document.sections[place].parts.insert(0, Part::Picture(id)),
                false => document
                    .sections
                    .insert(place, Section { title, parts: vec![Part::Picture(id)] }),
            }
        }
    };
    picture(sections::HEAPS, "Timeline", "timelines", !pictures.timelines.is_empty());
    picture(sections::HEAPS, "Heap map", "maps", !pictures.maps.is_empty());
    picture(sections::SITES, "Flame graph", "flame", !pictures.flame.is_empty());
    picture(sections::LATENCY, sections::LATENCY, "histograms", !pictures.histograms.is_empty());

    // With no `<` in it, no name can end the script element that holds it.
    let pictures = serde_json::to_string(&pictures)?.replace('<', "\\u003c");
    Ok(Page { document, pictures }.write_into(out)?)
}
