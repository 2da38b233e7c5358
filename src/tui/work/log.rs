//! The events of one process around the cursor that pass the filter.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;

use super::job::{Link, STRIDE, Task};
use crate::event::{Action, Catalog, Event, Fact, ProcessId, StackId};
use crate::model::{Block, Model, Step};
use crate::trace::{Cursor, Trace};
use crate::tui::filter::{Filter, Matcher};

/// The entries wanted on each side of the cursor; a few times as many are kept.
const SIDE: usize = 256;
const KEPT: usize = 8 * SIDE;

#[derive(Clone, PartialEq)]
pub struct Query {
    pub position: u64,
    pub process: ProcessId,
    pub filter: Filter,
    pub revision: u64,
}

#[derive(Clone)]
pub struct Entry {
    /// The position just after it.
    pub position: u64,
    pub event: Event,
    /// The block that it took away.
    pub removed: Option<Block>,
}

impl Entry {
    pub fn new(step: &Step, model: &Model) -> Self {
        Self { position: model.moment().events, event: step.event.clone(), removed: step.removed }
    }
}

#[derive(Default)]
pub struct Pager {
    cursor: Cursor,
    /// All that pass among the events at the positions `covered`.
    entries: VecDeque<Entry>,
    covered: Range<u64>,
    subject: Option<(ProcessId, Filter)>,
}

impl Task for Pager {
    type Query = Query;
    type Answer = Vec<Entry>;
    const DOING: &str = "searching the log";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let (at, end) = (query.position.min(trace.end().events), trace.end().events);
        let subject = Some((query.process, query.filter.clone()));
        // What a long search has found is worth reading on for.
        let reach = STRIDE.max(self.covered.end - self.covered.start);
        if self.subject != subject || at < self.covered.start || at > self.covered.end + reach {
            let start = at.saturating_sub(2 * SIDE as u64);
            (self.subject, self.covered, self.entries) = (subject, start..start, VecDeque::new());
        }
        let catalog = &**trace.catalog();
        let mut sieve =
            Sieve { matcher: query.filter.matcher(catalog), catalog, process: query.process };
        let behind =
            |entries: &VecDeque<Entry>| entries.partition_point(|entry| entry.position <= at);

        while self.covered.end < end && self.entries.len() - behind(&self.entries) < SIDE {
            if link.progress(self.covered.end.saturating_sub(at), end - at)? {
                link.answer(self.around(at));
            }
            let more = self.covered.end..end.min(self.covered.end + KEPT as u64);
            let (found, _) = sieve.read(&mut self.cursor, trace, more.clone())?;
            self.entries.extend(found);
            self.covered.end = more.end;
            let surplus = behind(&self.entries).saturating_sub(KEPT);
            if let Some(last) = self.entries.drain(..surplus).next_back() {
                self.covered.start = last.position;
            }
        }
        let mut reach = KEPT as u64;
        while self.covered.start > 0 && behind(&self.entries) < SIDE {
            if link.progress(at.saturating_sub(self.covered.start), at)? {
                link.answer(self.around(at));
            }
            let more = self.covered.start.saturating_sub(reach)..self.covered.start;
            let (mut found, start) = sieve.read(&mut self.cursor, trace, more)?;
            found.append(&mut self.entries);
            (self.entries, self.covered.start, reach) =
                (found, start, (reach * 8).min(64 * STRIDE));
        }
        let middle = behind(&self.entries);
        if let Some(last) = self.entries.get(middle + 2 * KEPT) {
            self.covered.end = last.position;
            self.entries.truncate(middle + 2 * KEPT + 1);
        }
        link.answer(self.around(at));
        Ok(())
    }

    /// A cursor that keeps moving, as when live, must not keep it from ever answering.
    fn interrupts(new: &Query, old: &Query) -> bool {
        (new.process, &new.filter) != (old.process, &old.filter)
    }
}

impl Pager {
    fn around(&self, at: u64) -> Vec<Entry> {
        let middle = self.entries.partition_point(|entry| entry.position <= at);
        self.entries.iter().take(middle + SIDE).skip(middle.saturating_sub(SIDE)).cloned().collect()
    }
}

struct Sieve<'a> {
    matcher: Matcher<'a>,
    catalog: &'a Catalog,
    process: ProcessId,
}

impl Sieve<'_> {
    /// The last [`KEPT`] entries in the range, and the position from which none is missing.
    fn read(
        &mut self,
        cursor: &mut Cursor,
        trace: &Trace,
        range: Range<u64>,
    ) -> Result<(VecDeque<Entry>, u64)> {
        let (mut found, mut start) = (VecDeque::new(), range.start);
        cursor.seek(trace, range.start)?;
        cursor.advance(trace, range.end, &mut |step: &Step, model: &Model| {
            if self.passes(step) {
                found.push_back(Entry::new(step, model));
            }
            if found.len() > KEPT {
                start = found.pop_front().map_or(start, |entry| entry.position);
            }
        })?;
        Ok((found, start))
    }

    fn passes(&mut self, step: &Step) -> bool {
        let (action, filter) = (&step.event.action, self.matcher.filter);
        if process_of(action, self.catalog).is_some_and(|process| process != self.process) {
            return false;
        }
        let (size, stream) = match (action, action.fact(), step.removed) {
            _ if filter.is_empty() => return true,
            (Action::Alloc(block), ..) | (_, Some(Fact::Present { block, .. }), _) => {
                (block.requested, block.stream)
            }
            (_, Some(Fact::Failed(failure)), _) => (failure.requested, failure.stream),
            (.., Some(block)) => (block.requested, block.stream),
            _ if filter.needs_a_block() => return false,
            _ => (0, 0),
        };
        let stacks = [action.call().map(|call| call.stack), step.removed.map(|block| block.stack)];
        let stacks = stacks.map(|stack| stack.unwrap_or(StackId::NONE));
        filter.passes_size(size)
            && filter.passes_stream(stream)
            && self.matcher.any_of(stacks, &title(action, self.catalog))
    }
}

fn process_of(action: &Action, catalog: &Catalog) -> Option<ProcessId> {
    match (action.heap(), action.fact()) {
        (Some(heap), _) => catalog.heap(heap).map(|heap| heap.process),
        (_, Some(Fact::Charged(charge))) => Some(charge.process),
        (_, Some(Fact::Sampled(sample))) => Some(sample.process),
        (_, Some(Fact::Marked(mark))) => Some(mark.process),
        (_, Some(Fact::Launched(launches))) => catalog.kernel(launches.kernel).map(|k| k.process),
        (
            _,
            Some(Fact::Teardown { process } | Fact::Ended { process } | Fact::Lost { process, .. }),
        ) => Some(*process),
        _ => None,
    }
}

/// What the log calls an event, and so what a filter's words can find besides its stacks.
pub fn title<'a>(action: &'a Action, catalog: &Catalog) -> Cow<'a, str> {
    let api = action.call().map_or("", |call| call.api.name());
    let Some(fact) = action.fact() else {
        return if matches!(action, Action::Reusable { .. }) { "reusable" } else { api }.into();
    };
    match fact {
        Fact::Failed(_) => return format!("{api} FAILED").into(),
        Fact::BadFree(_) => return format!("{api} REFUSED").into(),
        Fact::Returned { .. } => return format!("{api} returned").into(),
        Fact::Marked(mark) if !mark.name.is_empty() => return format!("NVTX {}", mark.name).into(),
        Fact::Launched(launches) => {
            let name = catalog.kernel(launches.kernel).map_or("", |kernel| &kernel.name);
            return format!("launch {name}").into();
        }
        Fact::Marked(_) => "NVTX range ends",
        Fact::Present { .. } => "already there",
        Fact::Released { .. } => "released",
        Fact::Cleared { .. } => "heap cleared",
        Fact::RegionAdded { .. } => "region added",
        Fact::RegionRemoved { .. } => "region removed",
        Fact::Reserved { .. } => "reserved",
        Fact::ReleaseThreshold { .. } => "release threshold",
        Fact::Cap { .. } => "memory cap",
        Fact::Mapped { .. } => "mapped",
        Fact::Unmapped { .. } => "unmapped",
        Fact::Squeezed { .. } => "making room",
        Fact::Charged(charge) if charge.bytes < 0 => "driver gave back",
        Fact::Charged(_) => "driver took",
        Fact::Sampled(_) => "device total",
        Fact::Teardown { .. } => "teardown",
        Fact::Ended { .. } => "process ended",
        Fact::Lost { .. } => "EVENTS LOST",
        Fact::CommandExited(_) => "command exited",
    }
    .into()
}
