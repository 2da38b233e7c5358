//! NVTX's marks and ranges. Every range that begins in the trace also ends there.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::collect::history::Turn;
use crate::event::{Fact, Mark, MarkKind, Nanos};
use crate::wire::frameworks::Annotation;

#[derive(Default)]
pub struct Ranges {
    /// The thread of each open range. Ids are used again, which makes the marks of a loop alike.
    open: BTreeMap<u64, u32>,
    spare_ids: Vec<u64>,
    /// By thread and domain.
    pushed: HashMap<(u32, u64), Vec<u64>>,
    /// By the agent's id.
    started: HashMap<u64, u64>,
}

impl Ranges {
    pub fn annotate(&mut self, thread: u32, annotation: Annotation, time: Nanos, turn: &mut Turn) {
        let (kind, name) = match annotation {
            Annotation::Mark(name) => (MarkKind::Instant, name),
            Annotation::Push { domain, name } => {
                let id = self.begin(thread);
                self.pushed.entry((thread, domain)).or_default().push(id);
                (MarkKind::Begin(id), name)
            }
            Annotation::Start { id: agent_id, name } => {
                let id = self.begin(thread);
                self.started.insert(agent_id, id);
                (MarkKind::Begin(id), name)
            }
            Annotation::Pop { domain } => {
                let Some(id) = self.pushed.get_mut(&(thread, domain)).and_then(Vec::pop) else {
                    return;
                };
                (self.end(id), String::new())
            }
            Annotation::End { id } => {
                let Some(id) = self.started.remove(&id) else { return };
                (self.end(id), String::new())
            }
        };
        turn.event(time, Fact::Marked(Mark { process: turn.process, thread, kind, name }));
    }

    pub fn close(&mut self, turn: &mut Turn) {
        while let Some((id, thread)) = self.open.pop_last() {
            let (kind, name) = (MarkKind::End(id), String::new());
            turn.event(turn.now, Fact::Marked(Mark { process: turn.process, thread, kind, name }));
        }
    }

    fn begin(&mut self, thread: u32) -> u64 {
        let id = self.spare_ids.pop().unwrap_or(self.open.len() as u64);
        self.open.insert(id, thread);
        id
    }

    fn end(&mut self, id: u64) -> MarkKind {
        self.open.remove(&id);
        self.spare_ids.push(id);
        MarkKind::End(id)
    }
}
