//! Turns a history into a trace file.

use std::fs::File;
use std::io::{self, Write};

use super::columns::Encoder;
use super::frame::{
    Entry, Header, MAGIC, MAX_DEFINITIONS, MAX_EVENTS, PREAMBLE_SIZE, VERSION, kind,
};
use super::modeller::Modeller;
use super::{Result, Trace};
use crate::event::{Definition, Event, Nanos, Sink};

const COMPRESSION_LEVEL: i32 = 1;

/// After a failed write it writes nothing more, so the file stays whole up to there, and
/// [`Writer::flush`] and [`Writer::finish`] report the error.
pub struct Writer {
    output: Output,
    zstd: zstd::bulk::Compressor<'static>,
    encoder: Encoder,
    modeller: Modeller,
    definitions: Vec<Definition>,

    position: u64,
    time: Nanos,
}

struct Output {
    file: File,
    offset: u64,
    index: Vec<Entry>,
    error: Option<io::Error>,
}

impl Writer {
    /// Starts a trace in an empty file, and locks it to tell readers that more will come.
    pub fn new(mut file: File) -> io::Result<Self> {
        // Without locks, as on some network file systems, a growing trace merely looks cut short.
        let _ = file.try_lock();
        file.write_all(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat())?;
        Ok(Self {
            output: Output { file, offset: PREAMBLE_SIZE, index: Vec::new(), error: None },
            zstd: zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?,
            encoder: Encoder::default(),
            modeller: Modeller::start()?,
            definitions: Vec::new(),

            position: 0,
            time: 0,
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
        self.write_chunk();
        self.output.status()
    }

    pub fn finish(mut self) -> io::Result<File> {
        self.write_chunk();
        for frame in self.modeller.finish() {
            self.output.append(Ok(frame));
        }
        let Self { mut output, mut zstd, .. } = self;
        let index = Header { kind: kind::INDEX, ..Header::default() };
        let end = Header { kind: kind::END, position: output.offset, ..Header::default() };
        output.append(index.frame(&[bytemuck::cast_slice(&output.index)], &mut zstd));
        output.append(end.frame(&[], &mut zstd));
        let _ = output.file.unlock();
        output.status().map(|()| output.file)
    }

    fn write_chunk(&mut self) {
        let header = Header { position: self.position, time: self.time, ..Header::default() };
        if !self.definitions.is_empty() {
            let content = postcard::to_stdvec(&self.definitions).map_err(io::Error::other);
            let header = Header { kind: kind::DEFINITIONS, ..header };
            self.output
                .append(content.and_then(|content| header.frame(&[&content], &mut self.zstd)));
        }
        let mut chunk = None;
        if self.encoder.count() > 0 {
            let header =
                Header { kind: kind::EVENTS, events: self.encoder.count() as u32, ..header };
            chunk = self.output.append(header.frame(&self.encoder.parts(), &mut self.zstd));
            self.position += u64::from(header.events);
            self.encoder.clear();
        }
        self.modeller.follow(std::mem::take(&mut self.definitions), chunk);
        for frame in self.modeller.frames() {
            self.output.append(Ok(frame));
        }
    }
}

impl Sink for Writer {
    fn define(&mut self, definition: Definition) {
        self.definitions.push(definition);
        if self.definitions.len() == MAX_DEFINITIONS {
            self.write_chunk();
        }
    }

    /// An event that comes late keeps its place in the order, and takes the time of the one before.
    #[inline]
    fn event(&mut self, event: Event) {
        self.time = self.time.max(event.time);
        self.encoder.push(self.time, &event.action);
        if self.encoder.count() == MAX_EVENTS {
            self.write_chunk();
        }
    }
}

impl Output {
    /// Gives the frame back once it is written.
    fn append(&mut self, frame: io::Result<Vec<u8>>) -> Option<Vec<u8>> {
        if self.error.is_some() {
            return None;
        }
        let written = frame.and_then(|frame| self.file.write_all(&frame).map(|()| frame));
        let frame = written.map_err(|error| self.error = Some(error)).ok()?;
        self.index.push(Entry { offset: self.offset, header: Header::of(&frame) });
        self.offset += frame.len() as u64;
        Some(frame)
    }

    fn status(&self) -> io::Result<()> {
        self.error
            .as_ref()
            .map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }
}
