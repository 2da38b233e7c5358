//! Takes in what a growing trace has gained, and cuts a damaged one to its intact part.

use anyhow::Result;

use super::job::{Link, Task};
use crate::trace::Trace;

#[derive(Clone, Copy, PartialEq)]
pub struct Query {
    pub tick: u64,
    pub verify: bool,
}

#[derive(Default)]
pub struct Follower {
    trace: Option<Trace>,
    verified: bool,
}

impl Task for Follower {
    type Query = Query;
    type Answer = Trace;
    const DOING: &str = "reading the trace";

    fn run(&mut self, trace: &Trace, query: &Query, link: &Link<Self>) -> Result<()> {
        let trace = self.trace.get_or_insert_with(|| trace.clone());
        let verify = query.verify && !std::mem::replace(&mut self.verified, true);
        if verify {
            trace.verify()?;
        }
        if trace.refresh()? || verify {
            link.answer(trace.clone());
        }
        Ok(())
    }
}
