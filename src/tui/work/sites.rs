//! One heap's bytes and calls by the lines that asked for them: as a table, or as a call tree.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::scene::{self, Subject};
use super::slabs::Slabs;
use super::tally::Totals;
use crate::event::{Catalog, HeapId, StackId};
use crate::model::sites::{ByStack, CallTree};
use crate::model::{Heap, Model, site};
use crate::tui::filter::Filter;
use crate::tui::state::{SitesState, Weight};

#[derive(Clone, PartialEq)]
pub struct Query {
    pub as_tree: bool,
    pub weight: Weight,
    /// The position that growth is measured from.
    pub mark: Option<u64>,
    pub totals: Option<Arc<Totals>>,
}

pub enum Sites {
    Table(Vec<Row>),
    Tree(Tree),
}

#[derive(Default)]
pub struct Row {
    pub site: Option<Arc<str>>,
    /// The one that weighs most.
    pub stack: StackId,
    pub opaque_pool: bool,
    pub live: u64,
    pub blocks: u64,
    /// At the heap's peak.
    pub peak: u64,
    pub at_mark: u64,
    pub calls: u64,
}

impl Row {
    fn add(&mut self, other: &Self) {
        self.live += other.live;
        self.blocks += other.blocks;
        self.peak += other.peak;
        self.at_mark += other.at_mark;
        self.calls += other.calls;
    }

    pub fn weight(&self, weight: Weight) -> i64 {
        match weight {
            Weight::Live => self.live as i64,
            Weight::Peak => self.peak as i64,
            Weight::Growth => self.live.wrapping_sub(self.at_mark) as i64,
            Weight::Calls => self.calls as i64,
        }
    }
}

pub struct Tree {
    /// A node's `bytes` is its weight.
    pub calls: CallTree,
    pub weight: Weight,
    pub parents: Vec<usize>,
    /// The hash of each node's path, and the way back.
    pub keys: Vec<u64>,
    pub by_key: HashMap<u64, usize>,
}

/// `(bytes, blocks)`
type Live = HashMap<StackId, (u64, u64)>;

/// What was live at the mark.
#[derive(Default)]
pub struct Baseline {
    of: Option<(u64, HeapId, Filter)>,
    live: Live,
}

impl Baseline {
    pub fn new(mark: u64, query: &scene::Query, model: &Model, catalog: &Catalog) -> Self {
        let live = model.heap(query.heap).map(|heap| live(heap, catalog, &query.filter));
        Self { of: Some((mark, query.heap, query.filter.clone())), live: live.unwrap_or_default() }
    }

    pub fn is_of(&self, mark: u64, query: &scene::Query) -> bool {
        self.of.as_ref().is_some_and(|of| (of.0, of.1, &of.2) == (mark, query.heap, &query.filter))
    }
}

fn live(heap: &Heap, catalog: &Catalog, filter: &Filter) -> Live {
    let (mut live, mut matcher) = (Live::default(), filter.matcher(catalog));
    for block in heap.blocks().filter(|block| !block.pending && matcher.block(block)) {
        let (bytes, blocks) = live.entry(block.stack).or_default();
        (*bytes, *blocks) = (*bytes + block.used, *blocks + 1);
    }
    live
}

/// Remembers each stack's site, which takes a look at all its frames.
#[derive(Default)]
pub struct SiteNames(HashMap<StackId, Option<Arc<str>>>);

impl SiteNames {
    fn of(&mut self, stack: StackId, catalog: &Catalog) -> Option<Arc<str>> {
        // Its symbols may still come.
        catalog.stacks.get(&stack)?;
        let name = || site::site(catalog, stack).map(|frame| site::label(frame).into());
        self.0.entry(stack).or_insert_with(name).clone()
    }
}

impl Sites {
    pub fn new(
        subject: &Subject,
        query: &Query,
        baseline: &Baseline,
        names: &mut SiteNames,
        slabs: &mut Slabs,
    ) -> Self {
        let stacks = by_stack(subject, query, baseline);
        if query.as_tree {
            let mut weights = ByStack::default();
            for row in stacks.iter().filter(|row| row.weight(query.weight) > 0) {
                weights.add(row.stack, row.weight(query.weight) as u64, row.blocks);
            }
            return Self::Tree(Tree::new(weights.tree(subject.catalog), query.weight));
        }
        let mut sites: HashMap<_, Row> = HashMap::default();
        for row in stacks {
            let site = names.of(row.stack, subject.catalog);
            let opaque_pool = slabs.made_by(subject.heap.id, row.stack, subject.catalog);
            let first = Row { site: site.clone(), stack: row.stack, opaque_pool, ..Row::default() };
            sites.entry((site, opaque_pool)).or_insert(first).add(&row);
        }
        Self::Table(ranked(sites.into_values(), query.weight))
    }
}

/// A row for each stack that passes the filter, the heaviest first.
fn by_stack(subject: &Subject, query: &Query, baseline: &Baseline) -> Vec<Row> {
    let &Subject { heap, catalog, filter, .. } = subject;
    let mut rows: HashMap<StackId, Row> = HashMap::default();
    for (stack, (bytes, blocks)) in live(heap, catalog, filter) {
        rows.insert(stack, Row { live: bytes, blocks, ..Row::default() });
    }
    for (&stack, &(bytes, _)) in baseline.live.iter().filter(|_| query.mark.is_some()) {
        rows.entry(stack).or_default().at_mark = bytes;
    }
    let mut matcher = filter.matcher(catalog);
    for total in query.totals.iter().flat_map(|totals| &totals.stacks) {
        // A size or a stream is known of live blocks only.
        if rows.contains_key(&total.stack) || !filter.needs_a_block() && matcher.stack(total.stack)
        {
            let row = rows.entry(total.stack).or_default();
            (row.peak, row.calls) = (total.at_peak, total.calls);
        }
    }
    ranked(rows.into_iter().map(|(stack, row)| Row { stack, ..row }), query.weight)
}

fn ranked(rows: impl Iterator<Item = Row>, weight: Weight) -> Vec<Row> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable_by_key(|row| {
        (Reverse((row.weight(weight), row.live, row.peak, row.calls)), row.stack)
    });
    rows
}

impl Tree {
    fn new(calls: CallTree, weight: Weight) -> Self {
        let (mut parents, mut keys) = (vec![0; calls.nodes.len()], vec![0; calls.nodes.len()]);
        let mut open = Vec::from_iter((!calls.nodes.is_empty()).then_some(0));
        while let Some(parent) = open.pop() {
            for &child in &calls.nodes[parent].children {
                let path = (keys[parent], calls.nodes[child].frame);
                (parents[child], keys[child]) =
                    (parent, foldhash::quality::FixedState::default().hash_one(path));
                open.push(child);
            }
        }
        Self { by_key: keys.iter().copied().zip(0..).collect(), calls, weight, parents, keys }
    }

    /// The root, for a node that is gone or none.
    pub fn find(&self, key: Option<u64>) -> usize {
        key.and_then(|key| self.by_key.get(&key).copied()).unwrap_or(0)
    }

    /// Until the user moves it, the flame graph's cursor is where the calls first part ways.
    pub fn flame_cursor(&self, state: &SitesState) -> usize {
        let chosen = state.flame_cursor.and_then(|key| self.by_key.get(&key).copied());
        chosen.unwrap_or_else(|| {
            let mut node = self.find(state.flame_root);
            while let [only] = self.calls.nodes[node].children[..] {
                node = only;
            }
            node
        })
    }
}
