//! What other allocator settings would have reserved for one heap.

use anyhow::Result;

use super::job::{Link, Task};
use crate::event::HeapId;
use crate::trace::{Cursor, Trace};
use crate::whatif::{Outcome, Plan, WhatIf};

#[derive(Clone, Copy, PartialEq)]
pub struct Query {
    pub heap: HeapId,
    pub events: u64,
}

#[derive(Default)]
pub struct Search;

impl Task for Search {
    type Query = Query;
    /// None for a heap that has no simulator, or no requests.
    type Answer = Option<Outcome>;
    const DOING: &str = "simulating";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let mut what_if = WhatIf::new(trace.catalog(), Plan::Search, None).only(&[query.heap]);
        link.advance(&mut Cursor::default(), trace, query.events, &mut what_if)?;
        link.answer(what_if.finish().pop());
        Ok(())
    }
}
