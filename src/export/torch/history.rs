//! One device's list in `device_traces`.

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};

use foldhash::HashMap;
use tempfile::SpooledTempFile;

use super::pickler::{Data, Shared};
use crate::event::{Action, Fact, HeapId, Layout, StackId};
use crate::export::record::{Record, Verb};
use crate::import::pickle::opcodes::{APPEND, EMPTY_LIST};
use crate::model::{Heap, Step};

const IN_MEMORY: usize = 1 << 18;

pub struct History {
    /// Devices take turns in a trace but not in a snapshot, so all but the first wait in a file.
    waiting: Option<SpooledTempFile>,
    latest: Vec<u8>,
    /// Where in `latest` a teardown began that no allocation has followed. The final state is the
    /// one before it, so the history must stop there too.
    teardown: Option<usize>,
    /// The first state is not part of a history; the reader works it out from the last.
    has_begun: bool,
    /// What a heap that is cleared takes with it.
    live: HashMap<(HeapId, u64), Entry>,
    /// The stream of each segment, and whether it is expandable.
    segments: BTreeMap<u64, (u64, bool)>,
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    size: u64,
    /// The size of the segment that stands for a block of a heap without regions.
    used: u64,
    stream: u64,
    stack: StackId,
}

/// Makes the entries of one moment.
struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    shared: &'a Shared,
    time: Option<u64>,
    /// The heap has no regions, so each block is shown as a segment.
    own_segments: bool,
}

impl History {
    pub fn new(is_first: bool, starts_midway: bool) -> Self {
        Self {
            waiting: (!is_first).then(|| SpooledTempFile::new(IN_MEMORY)),
            latest: vec![EMPTY_LIST],
            teardown: None,
            has_begun: !starts_midway,
            live: HashMap::default(),
            segments: BTreeMap::new(),
        }
    }

    pub fn tear_down(&mut self) {
        self.teardown.get_or_insert(self.latest.len());
    }

    pub fn follow(
        &mut self,
        step: &Step,
        heap: &Heap,
        time: Option<u64>,
        shared: &Shared,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Some(record) = Record::of(step, heap) else { return Ok(()) };
        let start = self.latest.len();
        self.write(step, heap, &record, time, shared);
        self.has_begun |=
            record.call.is_some() || matches!(record.verb, Verb::Reusable | Verb::RegionRemoved);
        if !self.has_begun {
            self.latest.truncate(start);
        }
        if matches!(step.event.action, Action::Alloc(_)) {
            self.teardown = None;
        }
        if self.teardown.is_none() && self.latest.len() > IN_MEMORY {
            match &mut self.waiting {
                Some(file) => file.write_all(&self.latest)?,
                None => out.write_all(&self.latest)?,
            }
            self.latest.clear();
        }
        Ok(())
    }

    fn write(
        &mut self,
        step: &Step,
        heap: &Heap,
        record: &Record,
        time: Option<u64>,
        shared: &Shared,
    ) {
        let own_segments = heap.info.layout != Layout::Regions;
        let mut out = Writer { bytes: &mut self.latest, shared, time, own_segments };
        let fact = step.event.action.fact();
        match fact {
            Some(Fact::Failed(failure)) if failure.is_out_of_memory() => {
                out.shared.pickler(out.bytes).append(&[
                    ("action", Data::Text("oom")),
                    ("size", Data::Number(failure.requested)),
                    ("stream", Data::Number(failure.stream)),
                    ("device_free", failure.device_free.into()),
                    ("time_us", time.into()),
                    ("frames", Data::Stack(record.stack)),
                ])
            }
            Some(Fact::Cleared { .. }) => {
                let mut gone: Vec<_> = self.live.extract_if(|(id, _), _| *id == heap.id).collect();
                gone.sort_unstable_by_key(|(key, _)| *key);
                gone.iter().for_each(|(_, block)| out.complete(block));
            }
            _ => {}
        }
        let (Some(address), Some(size)) = (record.address, record.requested.or(record.size)) else {
            return;
        };
        let used = record.size.unwrap_or(size);
        let entry =
            Entry { address, size, used, stream: record.stream.unwrap_or(0), stack: record.stack };
        // As in PyTorch, a free without a stack of its own shows its allocation's.
        let own_stack = record.call.map(|call| call.stack).filter(|&stack| stack != StackId::NONE);
        let freed = Entry { stack: own_stack.unwrap_or(entry.stack), ..entry };
        match record.verb {
            Verb::Alloc | Verb::Present | Verb::PresentPending => {
                self.live.insert((heap.id, address), entry);
                if own_segments {
                    out.entry("segment_alloc", &Entry { size: used, ..entry });
                }
                out.entry("alloc", &entry);
            }
            Verb::FreePending => out.entry("free_requested", &freed),
            Verb::Free | Verb::Reusable | Verb::Released => {
                self.live.remove(&(heap.id, address));
                if record.verb != Verb::Reusable {
                    out.entry("free_requested", &freed);
                }
                out.complete(&freed);
            }
            Verb::RegionAdded => {
                let is_paged =
                    matches!(fact, Some(Fact::RegionAdded { region, .. }) if region.page != 0);
                self.segments.insert(address, (entry.stream, is_paged));
                out.entry(if is_paged { "segment_map" } else { "segment_alloc" }, &entry);
            }
            Verb::RegionRemoved => {
                let segment = self.segments.range(..=address).next_back();
                let (stream, is_paged) = segment.map_or((0, false), |(_, segment)| *segment);
                out.entry(
                    if is_paged { "segment_unmap" } else { "segment_free" },
                    &Entry { stream, ..entry },
                );
            }
            _ => {}
        }
    }

    pub fn finish(self, out: &mut impl Write) -> io::Result<()> {
        if let Some(mut file) = self.waiting {
            file.rewind()?;
            io::copy(&mut file, out)?;
        }
        out.write_all(&self.latest[..self.teardown.unwrap_or(self.latest.len())])?;
        out.write_all(&[APPEND])
    }
}

impl Writer<'_> {
    fn complete(&mut self, block: &Entry) {
        self.entry("free_completed", block);
        if self.own_segments {
            self.entry("segment_free", &Entry { size: block.used, ..*block });
        }
    }

    fn entry(&mut self, action: &str, entry: &Entry) {
        self.shared.pickler(self.bytes).append(&[
            ("action", Data::Text(action)),
            ("addr", Data::Number(entry.address)),
            ("size", Data::Number(entry.size)),
            ("stream", Data::Number(entry.stream)),
            ("time_us", self.time.into()),
            ("frames", Data::Stack(entry.stack)),
        ]);
    }
}
