//! A closer look at a part of the timeline than the summary's points allow.

use std::ops::Range;

use anyhow::Result;

use super::job::{Link, Task};
use crate::event::{HeapId, Nanos};
use crate::model::{Model, Step, Timeline};
use crate::trace::{Cursor, Trace};

#[derive(Clone, PartialEq)]
pub struct Query {
    pub heap: HeapId,
    pub window: Range<Nanos>,
}

#[derive(Default)]
pub struct Zoomer;

impl Task for Zoomer {
    type Query = Query;
    type Answer = Timeline;
    const DOING: &str = "zooming";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let (mut cursor, mut timeline) =
            (cursor_before(trace, query.window.start)?, Timeline::default());
        let mut note = |model: &Model| {
            if let Some(heap) = model.heap(query.heap) {
                timeline.push(model.time().max(query.window.start), heap.level());
            }
        };
        note(cursor.model());
        let end = trace.position_at(query.window.end)?;
        link.advance(&mut cursor, trace, end, &mut |_: &Step, model: &Model| note(model))?;
        link.answer(timeline);
        Ok(())
    }

    fn interrupts(new: &Query, old: &Query) -> bool {
        new.heap != old.heap || !is_nearby(&new.window, &old.window)
    }
}

pub fn cursor_before(trace: &Trace, time: Nanos) -> Result<Cursor> {
    let mut cursor = Cursor::default();
    cursor.seek(trace, time.checked_sub(1).map_or(Ok(0), |before| trace.position_at(before))?)?;
    Ok(cursor)
}

/// A window that only slides or grows, as when live, must not restart its work for ever.
pub fn is_nearby(new: &Range<Nanos>, old: &Range<Nanos>) -> bool {
    let (now, before) = (new.end - new.start, old.end - old.start);
    new.start >= old.start && new.start <= old.end && now >= before && now - before < before / 2
}
