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
    events: Encoder,
    time: Nanos,
    /// Who waits for it to be in the file.
    waiter: Option<Sender<io::Result<()>>>,
}

impl Writer {
    /// Starts a trace in an empty file, and locks it to tell readers that more will come.
    pub fn new(file: File) -> io::Result<Self> {
        let mut output = Output::new(file)?;
        let ((chunks, inbox), (give_back, spare)) = (sync_channel(BACKLOG), channel());
        let thread = thread::Builder::new().name("writer".into()).spawn(move || {
            for Chunk { definitions, mut events, time, waiter } in inbox {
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
        let definitions = std::mem::take(&mut self.definitions);
        let _ = self.chunks.send(Chunk { definitions, events, time: self.time, waiter });
    }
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
