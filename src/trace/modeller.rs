//! Runs the model beside a writer, on a thread of its own, to make checkpoints and the summary.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use serde::Serialize;

use super::columns::Decoder;
use super::frame::{self, Header, kind};
use crate::event::{Catalog, Definition};
use crate::model::{Model, Summary};

/// A seek replays at most this many events, or as many as there are live blocks where that is
/// more: a checkpoint's size grows with those.
const CHECKPOINT_INTERVAL: u64 = 1 << 18;
/// The compressed chunks that may wait: four million events, so that a burst is not slowed to the
/// model's pace.
const BACKLOG: usize = 128;

pub struct Modeller {
    work: SyncSender<(Vec<Definition>, Option<Vec<u8>>)>,
    frames: Receiver<Vec<u8>>,
    thread: JoinHandle<Option<()>>,
}

impl Modeller {
    pub fn start() -> io::Result<Self> {
        let ((work, chunks), (made, frames)) = (sync_channel(BACKLOG), channel());
        let thread = thread::Builder::new().name("modeller".into()).spawn(move || {
            let mut state = State::default();
            for (definitions, chunk) in chunks {
                state.follow(definitions, chunk)?;
                state.checkpoint().map(|frame| made.send(frame));
            }
            made.send(state.frame(kind::SUMMARY, Summary::VERSION, &state.summary)?).ok()
        })?;
        Ok(Self { work, frames, thread })
    }

    /// `chunk` is a frame of events.
    pub fn follow(&self, mut definitions: Vec<Definition>, chunk: Option<Vec<u8>>) {
        // The model reads no other kind, and stacks would pile up.
        definitions.retain(|kind| matches!(kind, Definition::Heap(_) | Definition::Device(_)));
        definitions.shrink_to_fit();
        // A thread that is gone costs only checkpoints and the summary, which a reader can do without.
        let _ = self.work.send((definitions, chunk));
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
    fn follow(&mut self, definitions: Vec<Definition>, chunk: Option<Vec<u8>>) -> Option<()> {
        /// Few enough to stay in the nearest cache between decoding and use.
        const AT_ONCE: usize = 128;
        definitions.into_iter().for_each(|definition| self.catalog.define(definition));
        self.model.adopt(&self.catalog);
        self.summary.adopt(&self.model);
        let Some(chunk) = chunk else { return Some(()) };
        let (content, mut left) = (frame::unpack(&chunk).ok()?, Header::of(&chunk).events as usize);
        let (mut decoder, mut events) = (Decoder::new(&content)?, Vec::new());
        while left > 0 {
            events.clear();
            decoder.read(left.min(AT_ONCE), &mut events)?;
            self.model.play(&events, &self.catalog, &mut self.summary);
            left -= events.len();
        }
        Some(())
    }

    fn checkpoint(&mut self) -> Option<Vec<u8>> {
        let position = self.model.moment().events;
        if position - self.last_checkpoint
            < CHECKPOINT_INTERVAL.max(self.model.block_count() as u64)
        {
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
