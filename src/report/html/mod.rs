//! One self-contained page: the document, and the pictures that a script draws from embedded data.

mod flame;
mod map;
mod pictures;

use std::io::Write;

use anyhow::Result;
use askama::Template;

use super::Report;
use super::data::simulate;
use super::document::{Document, Part, Section};
use super::sections::{self, Detail};
use crate::whatif::{Plan, WhatIf};
use pictures::Pictures;

/// A search of the settings takes under a second for so many events.
const SEARCHED_EVENTS: u64 = 300_000;
const MAX_BYTES: usize = 4_900_000;
/// Leaves room for the briefer document, however long its names are.
const MAX_PICTURE_BYTES: usize = 3_000_000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    document: Document,
    /// JSON.
    pictures: &'a str,
}

impl Page<'_> {
    const STYLE: &'static str = include_str!("report.css");
    const SCRIPT: &'static str = include_str!("report.js");
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let mut pictures = Pictures::new(report)?;
    let data = pictures.json_within(MAX_PICTURE_BYTES)?;
    let trace = &report.source.trace;
    let searched = (trace.end().events <= SEARCHED_EVENTS)
        .then(|| simulate(trace, WhatIf::new(trace.catalog(), Plan::Search, None), &|_| {}))
        .transpose()?;
    let render = |detail| {
        let mut document = report.document(detail);
        add_pictures(&mut document, &pictures);
        let mut whatif =
            report.whatif_tables(searched.as_ref().unwrap_or(&report.source.outcomes), detail);
        if searched.is_none() {
            whatif.push(Part::note(
                "The trace is long, so the search of settings is left to `gpuheap-top whatif`.",
            ));
        }
        document.add("What if", whatif);
        Page { document, pictures: &data }.render()
    };
    let page = render(Detail::FULL)?;
    let page = if page.len() < MAX_BYTES { page } else { render(Detail::BRIEF)? };
    Ok(writeln!(out, "{page}")?)
}

/// Each goes before the tables that it shows.
fn add_pictures(document: &mut Document, pictures: &Pictures) {
    let wanted = [
        (sections::HEAPS, "Timeline", "timelines", pictures.timelines.len()),
        (sections::HEAPS, "Heap map", "maps", pictures.maps.len()),
        (sections::SITES, "Flame graph", "flame", pictures.flame.len()),
        (sections::LATENCY, sections::LATENCY, "histograms", pictures.histograms.len()),
    ];
    for (before, title, id, _) in wanted.into_iter().filter(|&(.., items)| items > 0) {
        let sections = &mut document.sections;
        match sections.iter().position(|section| section.title == before) {
            Some(place) if title == before => sections[place].parts.insert(0, Part::Picture(id)),
            Some(place) => {
                sections.insert(place, Section { title, parts: vec![Part::Picture(id)] })
            }
            None => {}
        }
    }
}
