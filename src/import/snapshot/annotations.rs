//! The ranges of `record_function`, which a snapshot lists apart from its history.

use foldhash::HashMap;

use super::tables::{Node, Tables};
use crate::event::{Fact, Mark, MarkKind, Nanos, ProcessId, Registrar, Sink};

/// Many ranges can share one name in the pickle, but each event gets a copy.
const MAX_NAME: usize = 256;

pub struct Marks<'a> {
    tables: &'a Tables,
    process: ProcessId,
    /// Time, kind and name; latest first.
    ahead: Vec<(Nanos, MarkKind, u32)>,
}

impl<'a> Marks<'a> {
    /// Ranges that ended before the history starts, at `origin`, are left out.
    pub fn new(tables: &'a Tables, list: Node, process: ProcessId, origin: Option<u64>) -> Self {
        let (mut marks, mut open) = (Vec::new(), HashMap::<u32, Vec<usize>>::default());
        for node in tables.items(list) {
            let (&Node::Annotation(index), Some(origin)) = (node, origin) else { continue };
            let annotation = tables.annotations[index as usize];
            let time = annotation.time.saturating_sub(origin) * 1000;
            let open = open.entry(annotation.name).or_default();
            if annotation.starts {
                open.push(marks.len());
                marks.push(Some((time, MarkKind::Begin(marks.len() as u64), annotation.name)));
            } else if let Some(begin) = open.pop() {
                if annotation.time < origin {
                    marks[begin] = None;
                } else {
                    marks.push(Some((time, MarkKind::End(begin as u64), 0)));
                }
            }
        }
        Self { tables, process, ahead: marks.into_iter().flatten().rev().collect() }
    }

    #[inline]
    pub fn emit_until(&mut self, now: Nanos, out: &mut Registrar<impl Sink>) {
        while let Some((time, kind, name)) = self.ahead.pop_if(|(time, ..)| *time <= now) {
            let name = self.tables.stacks.text_up_to(name, MAX_NAME);
            out.event(time, Fact::Marked(Mark { process: self.process, thread: 0, kind, name }));
        }
    }
}
