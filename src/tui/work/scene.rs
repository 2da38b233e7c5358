//! The moment under the time cursor.

use std::sync::Arc;

use anyhow::Result;

use super::atlas::Atlas;
use super::job::{Link, Task};
use super::log::Entry;
use super::slabs::Slabs;
use super::{map, sites};
use crate::event::{Catalog, HeapId, Layout};
use crate::model::{BucketUse, Figures, Heap, Ledger, Model, Moment, Step, buckets};
use crate::trace::{Cursor, Integrity, Trace};
use crate::tui::filter::Filter;
use crate::tui::state::Target;

/// With more blocks than this, a survey is slow and a model is large.
const MANY_BLOCKS: usize = 100_000;

#[derive(Clone, PartialEq)]
pub struct Query {
    pub at: Target,
    pub heap: HeapId,
    pub filter: Filter,
    pub detail: Detail,
    /// An address whose innermost heap is wanted.
    pub locate: Option<u64>,
    /// Changes when the trace does in a way that matters here.
    pub revision: u64,
}

/// What the screen needs beyond the totals.
#[derive(Clone, PartialEq)]
pub enum Detail {
    None,
    /// The figures that take a survey.
    Holes,
    Map(map::Query),
    Sites(sites::Query),
}

#[derive(Clone)]
pub struct Scene {
    pub moment: Moment,
    /// Ended processes are as they were before their teardown.
    pub before_teardown: bool,
    /// So many blocks are live that each thread's model of this moment takes much memory.
    pub is_crowded: bool,
    /// The event that led here.
    pub event: Option<Entry>,
    pub heap: HeapNow,
    /// The heaps of its process on its device, itself included.
    pub siblings: Vec<HeapNow>,
    pub ledger: Ledger,
    pub buckets: Vec<BucketUse>,
    /// The part of each bucket's used bytes that is slabs.
    pub slabs: Vec<u64>,
    /// Under a filter, the live blocks that pass it, by bucket.
    pub matching: Option<Vec<BucketUse>>,
    pub located: Option<HeapId>,
    pub map: Option<Arc<map::Map>>,
    pub sites: Option<Arc<sites::Sites>>,
}

#[derive(Clone, Copy)]
pub struct HeapNow {
    pub id: HeapId,
    pub figures: Figures,
    /// What its blocks occupy, or asked for where that is unknown, less `in_slabs`.
    pub live: u64,
    /// The bytes in slabs of pools whose inside is not visible.
    pub in_slabs: u64,
}

/// What a screen's details are made from.
pub struct Subject<'a> {
    pub model: &'a Model,
    pub heap: &'a Heap,
    pub catalog: &'a Catalog,
    pub filter: &'a Filter,
}

#[derive(Default)]
pub struct Seeker {
    cursor: Cursor,
    /// Stands in for the cursor's model at the end.
    last_words: Option<Model>,
    event: Option<Entry>,
    /// The position, whether it is the end, and the revision that the above are of.
    reached: Option<(u64, bool, u64)>,
    /// These three are of that moment and one heap.
    totals: Option<(Filter, Scene)>,
    atlas: Option<Atlas>,
    surveyed: bool,
    slabs: Slabs,
    site_names: sites::SiteNames,
    baseline: sites::Baseline,
}

impl Task for Seeker {
    type Query = Query;
    type Answer = Scene;
    const DOING: &str = "seeking";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let catalog = &**trace.catalog();
        if let Detail::Sites(sites::Query { mark: Some(mark), .. }) = query.detail
            && !self.baseline.is_of(mark, query)
        {
            self.reach(trace, &Query { at: Target::Position(mark), ..query.clone() })?;
            self.baseline = sites::Baseline::new(mark, query, self.cursor.model(), catalog);
        }
        self.reach(trace, query)?;

        let model = self.last_words.as_ref().unwrap_or(self.cursor.model());
        let Some(heap) = model.heap(query.heap) else { return Ok(()) };
        if self.totals.as_ref().is_some_and(|(_, scene)| scene.heap.id != query.heap) {
            (self.totals, self.atlas) = (None, None);
        }
        let subject = Subject { model, heap, catalog, filter: &query.filter };
        self.totals.take_if(|(filter, _)| *filter != query.filter);
        let (_, scene) = self.totals.get_or_insert_with(|| {
            self.surveyed = false;
            let scene = Scene::new(&subject, &mut self.slabs);
            let before_teardown = self.last_words.is_some();
            (query.filter.clone(), Scene { before_teardown, event: self.event.clone(), ..scene })
        });
        scene.located = query.locate.and_then(|at| Some(model.locate(heap.info.process, at)?.heap));

        if !matches!(query.detail, Detail::Holes | Detail::Map(_)) {
            // Other screens have threads of their own that want the memory.
            (self.atlas, self.surveyed) = (None, false);
        } else if !self.surveyed {
            if query.detail == Detail::Holes && heap.blocks().len() > MANY_BLOCKS {
                link.answer(scene.clone());
                // The next seek would have to wait for it, so it starts only once the cursor rests.
                link.linger()?;
            }
            let atlas = self.atlas.get_or_insert_with(|| Atlas::new(heap));
            scene.complete(model, atlas.survey.figures);
            self.surveyed = true;
        }
        let mut scene = scene.clone();
        match (&query.detail, &mut self.atlas) {
            (Detail::Map(wanted), Some(atlas)) => {
                scene.map = Some(Arc::new(map::Map::new(atlas, &subject, wanted, &mut self.slabs)));
            }
            (Detail::Sites(wanted), _) => {
                let (names, slabs) = (&mut self.site_names, &mut self.slabs);
                let sites = sites::Sites::new(&subject, wanted, &self.baseline, names, slabs);
                scene.sites = Some(Arc::new(sites));
            }
            _ => {}
        }
        link.answer(scene);
        Ok(())
    }

    /// Only a survey can be left out, and that is worth it only when the user has moved on.
    fn interrupts(new: &Query, old: &Query) -> bool {
        *new != Query { revision: new.revision, ..old.clone() }
    }
}

impl Seeker {
    fn reach(&mut self, trace: &Trace, query: &Query) -> Result<()> {
        let position = match query.at {
            Target::Position(position) => position.min(trace.end().events),
            Target::Time(time) => trace.position_at(time)?,
            Target::End => trace.end().events,
        };
        let goal = (position, query.at == Target::End, query.revision);
        if self.reached == Some(goal) {
            return Ok(());
        }
        // Dropped first: with a million blocks, two of anything would be too much.
        (self.reached, self.last_words, self.totals, self.atlas) = (None, None, None, None);
        if position != self.cursor.position() || position == 0 {
            self.event = None;
            self.cursor.seek(trace, position.saturating_sub(1))?;
        }
        self.cursor.advance(trace, position, &mut |step: &Step, model: &Model| {
            self.event = Some(Entry::new(step, model));
        })?;

        let is_empty = |heap: &Heap| heap.blocks().len() == 0;
        self.last_words = match query.at {
            Target::End if trace.integrity() != Integrity::Growing => {
                Some(std::mem::take(&mut self.cursor).into_model().before_teardown())
            }
            Target::End if self.cursor.model().heap(query.heap).is_some_and(is_empty) => {
                let model = self.cursor.model().clone().before_teardown();
                model.heap(query.heap).is_some_and(|heap| !is_empty(heap)).then_some(model)
            }
            _ => None,
        };
        self.reached = Some(goal);
        Ok(())
    }
}

impl Scene {
    fn new(&Subject { model, heap, catalog, filter }: &Subject, slabs: &mut Slabs) -> Self {
        let (process, device) = (heap.info.process, heap.info.device);
        let now = |heap: &Heap, slabs: &[u64]| {
            let in_slabs = slabs.iter().sum();
            let live = heap.level().used.saturating_sub(in_slabs);
            HeapNow { id: heap.id, figures: heap.figures(), live, in_slabs }
        };
        let own_slabs = slabs.by_bucket(heap, catalog);
        let own = now(heap, &own_slabs);
        let on_device =
            |other: &&Heap| (other.info.process, other.info.device) == (process, device);
        let mut siblings: Vec<_> = model.heaps().iter().filter(on_device).collect();
        // A nested heap comes right after those that may lend to it.
        siblings.sort_by_key(|other| (!other.info.kind.can_lend(), !other.info.nested));
        let siblings = siblings.into_iter();
        Self {
            moment: model.moment(),
            before_teardown: false,
            is_crowded: model.block_count() > MANY_BLOCKS,
            event: None,
            heap: own,
            siblings: siblings
                .map(|other| {
                    if other.id == own.id {
                        own
                    } else {
                        now(other, &slabs.by_bucket(other, catalog))
                    }
                })
                .collect(),
            ledger: model.ledger(process, device),
            buckets: heap.buckets().to_vec(),
            slabs: own_slabs,
            matching: (!filter.is_empty()).then(|| matching(heap, catalog, filter)),
            located: None,
            map: None,
            sites: None,
        }
    }

    /// Adds what surveys find. Of the other heaps only an arena needs one for its totals.
    fn complete(&mut self, model: &Model, surveyed: Figures) {
        self.heap.figures = surveyed;
        for sibling in &mut self.siblings {
            match model.heap(sibling.id) {
                _ if sibling.id == self.heap.id => sibling.figures = surveyed,
                Some(heap) if heap.info.layout == Layout::Arena => {
                    sibling.figures = heap.survey().figures;
                }
                _ => {}
            }
        }
    }
}

fn matching(heap: &Heap, catalog: &Catalog, filter: &Filter) -> Vec<BucketUse> {
    let (mut all, mut matcher) =
        (vec![BucketUse::default(); buckets::COUNT], filter.matcher(catalog));
    for block in heap.blocks().filter(|block| !block.pending && matcher.block(block)) {
        let bucket = &mut all[usize::from(block.bucket)];
        bucket.live_blocks += 1;
        bucket.requested += block.requested;
        bucket.used += block.used;
    }
    all
}
