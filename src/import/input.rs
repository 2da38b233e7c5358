//! A file's bytes, unpacked if it is gzipped, and how much a file of its size may cost.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use anyhow::{Result, ensure};
use flate2::read::MultiGzDecoder;

use crate::{trace, units};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const HEAD_SIZE: u64 = 64 << 10;
const MAX_MEMORY: Limit = Limit { always: 128 << 20, per_byte: 64 };
const MAX_UNPACKED: Limit = Limit { always: 128 << 20, per_byte: 500 };
/// A trace is compressed already, and the two ratios would multiply.
const MAX_UNPACKED_TRACE: Limit = Limit { always: 1 << 20, per_byte: 4 };

/// What any file may cost, and beyond that for each of its bytes.
struct Limit {
    always: u64,
    per_byte: u64,
}

impl Limit {
    fn allows(&self, cost: u64, stored: u64) -> bool {
        cost <= self.always + self.per_byte * stored
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} plus {} times its size", units::bytes(self.always), self.per_byte)
    }
}

pub struct Input<'a> {
    head: Cursor<Vec<u8>>,
    rest: Box<dyn Read + 'a>,
    /// The bytes taken from the file so far. A pipe has no size to ask for.
    stored: Rc<Cell<u64>>,
    unpacked: u64,
}

impl<'a> Input<'a> {
    pub fn new(file: impl Read + 'a) -> io::Result<Self> {
        let stored = Rc::default();
        let input = Self::start(Box::new(Counted(file, Rc::clone(&stored))), Rc::clone(&stored))?;
        if input.head().starts_with(GZIP_MAGIC) {
            return Self::start(Box::new(MultiGzDecoder::new(input)), stored);
        }
        Ok(input)
    }

    fn start(mut rest: Box<dyn Read + 'a>, stored: Rc<Cell<u64>>) -> io::Result<Self> {
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_SIZE).read_to_end(&mut head).map_err(explain)?;
        Ok(Self { head: Cursor::new(head), rest, stored, unpacked: 0 })
    }

    /// The first bytes, by which the format is told.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Refuses a file that makes its reader hold far more than a real one of its size would.
    pub fn afford(&self, held: usize) -> Result<()> {
        ensure!(
            MAX_MEMORY.allows(held as u64, self.stored.get()),
            "it takes more memory than the limit of {MAX_MEMORY}"
        );
        Ok(())
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.head.read(buffer)? {
            0 => self.rest.read(buffer).map_err(explain)?,
            count => count,
        };
        self.unpacked += count as u64;
        let limit =
            if self.head().starts_with(trace::MAGIC) { MAX_UNPACKED_TRACE } else { MAX_UNPACKED };
        if !limit.allows(self.unpacked, self.stored.get()) {
            return Err(io::Error::other(format!(
                "it unpacks to more than the limit of {limit}; \
                 if it is genuine, unpack it with gunzip first"
            )));
        }
        Ok(count)
    }
}

fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("the gzip file is cut short"),
        _ => error,
    }
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(|sum| sum + count as u64))
    }
}
