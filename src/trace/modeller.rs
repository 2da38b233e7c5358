//! Runs the model beside a writer, on a thread of its own, to make checkpoints and the summary.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use serde::Serialize;

use super::frame::{Header, kind};
use crate::event::{Catalog, Definition, Event};
use crate::model::{Model, Observer, Summary};

/// A seek replays at most this many events, or twice the live blocks where that is more: a
/// checkpoint's size grows with those.
const CHECKPOINT_INTERVAL: u64 = 1 << 18;

pub struct Modeller {
    work: SyncSender<(Vec<Definition>, Vec<Event>)>,
    spare: Receiver<Vec<Event>>,
    frames: Receiver<Vec<u8>>,
    thread: JoinHandle<()>,
}

impl Modeller {
    pub fn start() -> io::Result<Self> {
        let (work, batches) = sync_channel::<(Vec<Definition>, Vec<Event>)>(2);
        let ((give_back, spare), (made, frames)) = (channel(), channel());
        let thread = thread::Builder::new().name("modeller".into()).spawn(move || {
            let mut state = State::default();
            for (definitions, mut events) in batches {
                state.follow(definitions, &events);
                events.clear();
                let _ = give_back.send(events);
                state.checkpoint().map(|frame| made.send(frame));
            }
            state
                .frame(kind::SUMMARY, Summary::VERSION, &state.summary)
                .map(|frame| made.send(frame));
        })?;
        Ok(Self { work, spare, frames, thread })
    }

    /// Takes a chunk, and returns an empty buffer for the next.
    pub fn follow(&self, definitions: Vec<Definition>, events: Vec<Event>) -> Vec<Event> {
        // A thread that is gone costs only checkpoints and the summary, which a reader can do without.
        let _ = self.work.send((definitions, events));
        self.spare.try_recv().unwrap_or_default()
    }

    /// The checkpoints that are ready.
    pub fn frames(&self) -> Vec<Vec<u8>> {
        self.frames.try_iter().collect()
    }

    /// The remaining checkpoints, and the summary.
    pub fn finish(self) -> Vec<Vec<u8>> {
        drop(self.work);
        let _ = self.thread.join();
        self.frames.try_iter().collect()
    }
}

#[derive(Default)]
struct State {
    catalog: Catalog,
    model: Model,
    summary: Summary,
    last_checkpoint: u64,
}

impl State {
    fn follow(&mut self, definitions: Vec<Definition>, events: &[Event]) {
        for definition in definitions {
            // The model reads no other kind, and stacks would pile up.
            if matches!(definition, Definition::Heap(_) | Definition::Device(_)) {
                self.catalog.define(definition);
            }
        }
        self.model.adopt(&self.catalog);
        self.summary.adopt(&self.model);
        for event in events {
            let step = self.model.apply(event, &self.catalog);
            self.summary.observe(&step, &self.model);
        }
    }

    fn checkpoint(&mut self) -> Option<Vec<u8>> {
        let blocks: usize = self.model.heaps().iter().map(|heap| heap.blocks().len()).sum();
        let position = self.model.moment().events;
        if position - self.last_checkpoint < CHECKPOINT_INTERVAL.max(2 * blocks as u64) {
            return None;
        }
        self.last_checkpoint = position;
        self.frame(kind::CHECKPOINT, Model::VERSION, &self.model)
    }

    fn frame(&self, kind: u16, version: u16, content: &impl Serialize) -> Option<Vec<u8>> {
        let moment = self.model.moment();
        let header = Header {
            kind,
            version,
            position: moment.events,
            time: moment.time,
            ..Header::default()
        };
        let content = postcard::to_stdvec(content).ok()?;
        header.frame(&[&content], &mut zstd::bulk::Compressor::new(1).ok()?).ok()
    }
}
