//! A model that moves through a trace.

use super::frame::MAX_EVENTS;
use super::{Result, Trace};
use crate::event::Event;
use crate::model::{Model, Observer, Step};

/// So many events are decoded on another thread.
const WORTH_A_THREAD: u64 = 2 * MAX_EVENTS as u64;

/// Use it with one trace only, which may grow meanwhile.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    model: Model,
    /// The chunk that was read last, and the position of its first event.
    events: Vec<Event>,
    first: u64,
}

impl Cursor {
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn into_model(self) -> Model {
        self.model
    }

    /// The events behind it.
    pub fn position(&self) -> u64 {
        self.model.moment().events
    }

    /// Goes to the state after `position` events, from a checkpoint where that is shorter.
    pub fn seek(&mut self, trace: &Trace, position: u64) -> Result<()> {
        let position = position.min(trace.end().events);
        let worth_loading = self.position() + self.model.weight().max(MAX_EVENTS) as u64;
        if position < self.position() || trace.has_checkpoint(&(worth_loading..position + 1)) {
            // The old model goes first, so that two large ones are never held at once.
            self.model = Model::default();
            self.model = trace.checkpoint(0..position + 1).unwrap_or_default();
        }
        self.advance(trace, position, &mut |_: &Step, _: &Model| {})
    }

    /// Goes forward to `position`, and shows the observer every event on the way.
    pub fn advance(
        &mut self,
        trace: &Trace,
        position: u64,
        observer: &mut impl Observer,
    ) -> Result<()> {
        let (position, catalog) = (position.min(trace.end().events), &**trace.catalog());
        self.model.adopt(catalog);
        if position > self.position() + WORTH_A_THREAD {
            return trace.each_batch(self.position()..position, |events| {
                self.model.play(events, catalog, observer);
                Ok(())
            });
        }
        while self.position() < position {
            if !(self.first..self.first + self.events.len() as u64).contains(&self.position()) {
                let mut events = std::mem::take(&mut self.events);
                self.first = trace.read_chunk(trace.chunk_of(self.position()), &mut events)?;
                self.events = events;
            }
            let ahead = &self.events[(self.position() - self.first) as usize..];
            let count = ahead.len().min((position - self.position()) as usize);
            self.model.play(&ahead[..count], catalog, observer);
        }
        Ok(())
    }
}
