//! One heap's bytes and calls by the lines that asked for them: as a table, or as a call tree.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::scene;
use super::tally::Totals;
use crate::event::{Catalog, HeapId, StackId};
use crate::model::sites::{ByStack, CallTree};
use crate::model::{Heap, Model};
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
    pub site: Option<String>,
    pub function: Option<String>,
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

fn by_stack(weights: impl Iterator<Item = (StackId, u64, u64)>) -> ByStack {
    let mut all = ByStack::default();
    for (stack, weight, blocks) in weights.filter(|(_, weight, _)| *weight > 0) {
        all.add(stack, weight, blocks);
    }
    all
}

impl Sites {
    pub fn new(
        heap: &Heap,
        catalog: &Catalog,
        filter: &Filter,
        query: &Query,
        baseline: &Baseline,
    ) -> Self {
        let (now, nothing) = (live(heap, catalog, filter), Live::default());
        let before = if query.mark.is_some() { &baseline.live } else { &nothing };
        let mut matcher = filter.matcher(catalog);
        let totals = query.totals.iter().flat_map(|totals| &totals.stacks);
        let totals: Vec<_> = totals.filter(|total| matcher.stack(total.stack)).collect();
        let of_live = |live: &Live| by_stack(live.iter().map(|(&id, &(bytes, n))| (id, bytes, n)));
        let weighed = |weight| match weight {
            Weight::Live => of_live(&now),
            Weight::Peak => by_stack(totals.iter().map(|total| (total.stack, total.at_peak, 0))),
            Weight::Calls => by_stack(totals.iter().map(|total| (total.stack, total.calls, 0))),
            Weight::Growth => by_stack(now.iter().map(|(&stack, (bytes, blocks))| {
                let (old_bytes, old_blocks) = before.get(&stack).copied().unwrap_or_default();
                (stack, bytes.saturating_sub(old_bytes), blocks.saturating_sub(old_blocks))
            })),
        };
        if query.as_tree {
            return Self::Tree(Tree::new(weighed(query.weight).tree(catalog), query.weight));
        }

        let mut rows: HashMap<_, Row> = HashMap::default();
        let mut join = |weights: ByStack, set: fn(&mut Row, u64, u64)| {
            for site in weights.by_site(catalog) {
                let key = (site.site.clone(), site.opaque_pool);
                let (stack, opaque_pool) = (site.stack, site.opaque_pool);
                let new = Row {
                    site: site.site,
                    function: site.function,
                    stack,
                    opaque_pool,
                    ..Row::default()
                };
                set(rows.entry(key).or_insert(new), site.bytes, site.blocks);
            }
        };
        join(weighed(Weight::Live), |row, bytes, blocks| (row.live, row.blocks) = (bytes, blocks));
        join(weighed(Weight::Peak), |row, bytes, _| row.peak = bytes);
        join(of_live(before), |row, bytes, _| row.at_mark = bytes);
        join(weighed(Weight::Calls), |row, calls, _| row.calls = calls);
        let mut rows: Vec<_> = rows.into_values().collect();
        // A size or a stream is known of live blocks only.
        rows.retain(|row| !filter.needs_a_block() || row.live + row.at_mark > 0);
        let rank = |row: &Row| (row.weight(query.weight), row.live, row.peak, row.calls);
        rows.sort_unstable_by(|a, b| rank(b).cmp(&rank(a)).then_with(|| a.site.cmp(&b.site)));
        Self::Table(rows)
    }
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
