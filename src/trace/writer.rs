//! Turns a history into a trace file. The caller's thread only fills columns.

use std::fs::File;
use std::io;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use super::columns::Encoder;
use super::frame::{MAX_DEFINITIONS, MAX_EVENTS};
use super::output::Output;
use super::{Result, Trace};
use crate::event::{Definition, Event, Nanos, Sink};

/// The chunks that may wait to be packed and compressed, at about 3 MB each.
const BACKLOG: usize = 4;

/// After a failed write it writes nothing more, so the file stays whole up to there, and
/// [`Writer::flush`] and [`Writer::finish`] report the error.
pub struct Writer {
    encoder: Encoder,
    definitions: Vec<Definition>,
    time: Nanos,
    chunks: SyncSender<Chunk>,
    /// Emptied, with their memory.
    spare: Receiver<Encoder>,
    thread: JoinHandle<Output>,
}

struct Chunk {
    definitions: Vec<Definition>,
    /// Gives them with the time of the last event so far, and may wait for that.
    events: Box<dyn FnOnce() -> (Encoder, Nanos) + Send>,
    /// Who waits for it to be in the file.
    waiter: Option<Sender<io::Result<()>>>,
}

impl Writer {
    /// Starts a trace in an empty file, and locks it to tell readers that more will come.
    pub fn new(file: File) -> io::Result<Self> {
        let mut output = Output::new(file)?;
        let ((chunks, inbox), (give_back, spare)) = (sync_channel(BACKLOG), channel());
        let thread = thread::Builder::new().name("writer".into()).spawn(move || {
            for Chunk { definitions, events, waiter } in inbox {
                let (mut events, time) = events();
                output.write_chunk(definitions, &mut events, time);
                events.clear();
                let _ = give_back.send(events);
                waiter.map(|waiter| waiter.send(output.status()));
            }
            output
        })?;
        Ok(Self {
            encoder: Encoder::default(),
            definitions: vec![],
            time: 0,
            chunks,
            spare,
            thread,
        })
    }

    /// Writes a history to a file that has no name, and opens that.
    pub fn temporary<E: From<super::Error>>(
        write: impl FnOnce(&mut Self) -> std::result::Result<(), E>,
    ) -> std::result::Result<Trace, E> {
        let start = || Self::new(tempfile::tempfile()?);
        let mut writer = start().map_err(super::Error::from)?;
        write(&mut writer)?;
        let open = || -> Result<Trace> { Trace::from_file(writer.finish()?) };
        Ok(open()?)
    }

    /// Adds a chunk of events, none later than `latest`. A thread of its own runs the iterator, so
    /// that several bursts are encoded at once.
    pub fn burst(&mut self, latest: Nanos, events: impl Iterator<Item = Event> + Send + 'static) {
        assert!(events.size_hint().1.is_some_and(|count| count <= MAX_EVENTS));
        if self.encoder.count() > 0 {
            self.end_chunk(None);
        }
        let (mut encoder, mut time) = (self.spare.try_recv().unwrap_or_default(), self.time);
        self.time = time.max(latest);
        let events = in_background(move || {
            for event in events {
                time = time.max(event.time);
                encoder.push(time, &event.action);
            }
            // Packed here, or the one thread that compresses would have to.
            encoder.parts();
            (encoder, time)
        });
        let definitions = std::mem::take(&mut self.definitions);
        let _ = self.chunks.send(Chunk { definitions, events, waiter: None });
    }

    /// Makes everything so far visible to readers.
    pub fn flush(&mut self) -> io::Result<()> {
        let (waiter, written) = channel();
        self.end_chunk(Some(waiter));
        written.recv().map_err(|_| gone())?
    }

    pub fn finish(mut self) -> io::Result<File> {
        self.end_chunk(None);
        drop(self.chunks);
        self.thread.join().map_err(|_| gone())?.finish()
    }

    fn end_chunk(&mut self, waiter: Option<Sender<io::Result<()>>>) {
        let events =
            std::mem::replace(&mut self.encoder, self.spare.try_recv().unwrap_or_default());
        let (definitions, time) = (std::mem::take(&mut self.definitions), self.time);
        let _ = self.chunks.send(Chunk {
            definitions,
            events: Box::new(move || (events, time)),
            waiter,
        });
    }
}

/// Gives what waits for the result; or, where there is no thread to be had, the work itself.
fn in_background<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    work: F,
) -> Box<dyn FnOnce() -> T + Send> {
    let (give, take) = channel::<F>();
    let run = move || take.recv().ok().map(|work| work());
    let Ok(thread) = thread::Builder::new().name("encoder".into()).spawn(run) else {
        return Box::new(work);
    };
    let _ = give.send(work);
    Box::new(|| thread.join().ok().flatten().expect("encoding does not fail"))
}

fn gone() -> io::Error {
    io::Error::other("the thread that writes the trace has failed")
}

impl Sink for Writer {
    fn define(&mut self, definition: Definition) {
        self.definitions.push(definition);
        if self.definitions.len() == MAX_DEFINITIONS {
            self.end_chunk(None);
        }
    }

    /// An event that comes late keeps its place in the order, and takes the time of the one before.
    #[inline]
    fn event(&mut self, event: Event) {
        self.time = self.time.max(event.time);
        self.encoder.push(self.time, &event.action);
        if self.encoder.count() == MAX_EVENTS {
            self.end_chunk(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Fact, HeapInfo, HeapKind, Layout};

    #[test]
    fn bursts_keep_their_place_and_no_time_falls() {
        let event =
            |time, bytes| Event { time, action: Fact::Cap { heap: <_>::default(), bytes }.into() };
        let trace = Writer::temporary(|writer| {
            writer.define(Definition::Process(<_>::default()));
            writer.define(Definition::Heap(HeapInfo::new(
                <_>::default(),
                0,
                HeapKind::Driver,
                Layout::Sampled,
            )));
            writer.event(event(5, 0));
            writer.burst(9, [event(4, 1), event(9, 2), event(7, 3)].into_iter());
            writer.burst(10, [event(8, 4), event(10, 5)].into_iter());
            writer.event(event(6, 6));
            Result::Ok(())
        });
        let read: Vec<_> = trace.unwrap().events(0..7).flat_map(Result::unwrap).collect();
        let times = [5, 5, 9, 9, 9, 10, 10];
        assert_eq!(
            read,
            Vec::from_iter(times.into_iter().zip(0..).map(|(time, bytes)| event(time, bytes)))
        );
    }
}
