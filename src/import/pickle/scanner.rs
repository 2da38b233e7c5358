//! Hands out a stream's bytes a few at a time, from a window that is refilled in large reads.

use std::io::Read;

use anyhow::{Result, ensure};

use crate::import::input::Input;

const WINDOW: usize = 128 << 10;

pub struct Scanner<'a> {
    pub input: Input<'a>,
    window: Vec<u8>,
    next: usize,
    /// The bytes before the window.
    passed: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input, window: Vec::new(), next: 0, passed: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.passed + self.next as u64
    }

    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Result<&[u8]> {
        if self.next + count > self.window.len() {
            self.refill(count)?;
        }
        self.next += count;
        Ok(&self.window[self.next - count..self.next])
    }

    /// A little-endian number of `N` bytes.
    #[inline(always)]
    pub fn number<const N: usize>(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[..N].copy_from_slice(self.take(N)?);
        Ok(u64::from_le_bytes(bytes))
    }

    /// Whether anything follows. At the end of a gzip file, this checks its checksum.
    pub fn has_more(&mut self) -> Result<bool> {
        Ok(self.next < self.window.len() || self.input.read(&mut [0])? > 0)
    }

    #[cold]
    fn refill(&mut self, count: usize) -> Result<()> {
        self.window.drain(..self.next);
        (self.passed, self.next) = (self.offset(), 0);
        self.window.reserve(WINDOW);
        self.input.by_ref().take(count.max(WINDOW) as u64).read_to_end(&mut self.window)?;
        ensure!(count <= self.window.len(), "the file is cut short");
        Ok(())
    }
}
