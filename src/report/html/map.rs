//! A heap's regions laid end to end, as runs of one kind of byte.

use foldhash::HashMap;
use serde::Serialize;

use crate::event::{Catalog, StackId};
use crate::model::{Heap, site};
use crate::report::document::clean;

/// Runs shorter than the map over this are merged with their neighbours.
const RESOLUTION: u64 = 3000;
const MAX_SITES: usize = 300;

#[derive(Serialize)]
pub struct Map {
    name: String,
    regions: usize,
    largest_hole: Option<u64>,
    runs: Vec<Run>,
    sites: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Run(
    /// Used, pending, stranded, idle, and slabs whose inside is not visible.
    [u64; 5],
    /// Blocks.
    u64,
    /// Indexes [`Map::sites`], for its largest block.
    Option<usize>,
    /// It starts a region.
    bool,
);

struct Runs {
    least: u64,
    runs: Vec<(Run, Option<(u64, StackId)>)>,
    starts_region: bool,
}

impl Runs {
    fn add(&mut self, kind: usize, size: u64, stack: Option<StackId>) {
        if size == 0 {
            return;
        }
        let is_open = |(run, _): &(Run, _)| run.0.iter().sum::<u64>() < self.least;
        if size >= self.least || !self.runs.last().is_some_and(is_open) {
            self.runs.push((Run([0; 5], 0, None, self.starts_region), None));
        }
        self.starts_region = false;
        if let Some((run, largest)) = self.runs.last_mut() {
            run.0[kind] += size;
            run.1 += u64::from(stack.is_some());
            *largest = stack.map(|stack| (size, stack)).max(*largest);
        }
    }
}

impl Map {
    /// None where the heap's layout is not known.
    pub fn new(name: String, heap: &Heap, catalog: &Catalog) -> Option<Self> {
        let survey = heap.survey();
        let total =
            survey.regions.iter().map(|part| part.region.size).reduce(u64::saturating_add)?;
        let mut runs =
            Runs { least: total / RESOLUTION + 1, runs: Vec::new(), starts_region: false };
        let mut opaque = HashMap::default();
        for part in &survey.regions {
            runs.starts_region = true;
            let mut holes = survey.holes[part.holes.clone()].iter().peekable();
            let blocks = survey.blocks[part.blocks.clone()].iter().filter(|block| block.placed);
            for block in blocks.map(Some).chain([None]) {
                while let Some(hole) =
                    holes.next_if(|hole| block.is_none_or(|block| hole.start < block.key))
                {
                    runs.add(2, hole.stranded, None);
                    runs.add(3, hole.size - hole.stranded, None);
                }
                let Some(block) = block else { continue };
                let is_slab = *opaque
                    .entry(block.stack)
                    .or_insert_with(|| site::is_slab(catalog, heap.id, block.stack));
                runs.add(
                    if is_slab { 4 } else { usize::from(block.pending) },
                    block.used,
                    Some(block.stack),
                );
            }
        }

        let mut sites: Vec<String> = Vec::new();
        let mut number = |stack| {
            let label = clean(&site::label(site::site(catalog, stack)?));
            sites.iter().position(|known| *known == label).or_else(|| {
                (sites.len() < MAX_SITES).then(|| {
                    sites.push(label);
                    sites.len() - 1
                })
            })
        };
        let runs = runs.runs.into_iter().take(2 * RESOLUTION as usize + 2);
        let runs = runs
            .map(|(run, largest)| {
                Run(run.0, run.1, largest.and_then(|(_, stack)| number(stack)), run.3)
            })
            .collect();
        Some(Self {
            name,
            regions: survey.regions.len(),
            largest_hole: survey.figures.largest_hole,
            runs,
            sites,
        })
    }
}
