//! The checksummed frames that a trace is made of.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};

use super::{Error, Result};

pub const MAGIC: &[u8; 8] = b"GHTRACE\0";
pub const VERSION: u32 = 1;
/// The magic and the version.
pub const PREAMBLE_SIZE: u64 = 12;

/// The most that one frame may hold, once decompressed.
pub const MAX_CONTENT: usize = 1 << 30;
/// The most that a frame's content may be, in multiples of its size in the file. It bounds what a
/// small file can cost to open.
const MAX_EXPANSION: u64 = 256;
pub const MAX_DEFINITIONS: usize = 1 << 14;
pub const MAX_EVENTS: usize = 1 << 15;

pub mod kind {
    pub const DEFINITIONS: u16 = 1;
    pub const EVENTS: u16 = 2;
    pub const CHECKPOINT: u16 = 3;
    pub const SUMMARY: u16 = 4;
    pub const INDEX: u16 = 5;
    pub const END: u16 = 6;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub kind: u16,
    /// Of a checkpoint's or summary's content.
    pub version: u16,
    pub events: u32,
    /// The events before it. In the end frame, the offset of the index.
    pub position: u64,
    /// Of its last event.
    pub time: u64,
    pub stored_size: u32,
    pub content_size: u32,
    pub payload_crc: u32,
    pub header_crc: u32,
}

const _: () = assert!(cfg!(target_endian = "little"), "headers are stored as they lie in memory");

/// A frame and its place; the index is a list of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub offset: u64,
    pub header: Header,
}

impl Header {
    pub const SIZE: u64 = size_of::<Self>() as u64;

    /// Of a frame that is whole.
    pub fn of(frame: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&frame[..size_of::<Self>()])
    }

    fn crc(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..size_of::<Self>() - size_of::<u32>()])
    }

    pub fn is_intact(&self) -> bool {
        self.header_crc == self.crc()
            && self.content_size.max(self.stored_size) as usize <= MAX_CONTENT
            && u64::from(self.content_size)
                <= MAX_EXPANSION * (Self::SIZE + u64::from(self.stored_size))
            && self.events as usize <= MAX_EVENTS
    }

    /// The bytes of a frame with this header. Parts are compressed apart, each by its own statistics.
    pub fn frame(
        mut self,
        parts: &[&[u8]],
        zstd: &mut zstd::bulk::Compressor,
    ) -> io::Result<Vec<u8>> {
        let content: usize = parts.iter().map(|part| part.len()).sum();
        if content > MAX_CONTENT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut frame = vec![0; size_of::<Self>()];
        for part in parts.iter().filter(|part| !part.is_empty()) {
            frame.extend(zstd.compress(part)?);
        }
        if let Some(short) = content.div_ceil(MAX_EXPANSION as usize).checked_sub(frame.len()) {
            const SKIPPABLE: u32 = 0x184d_2a50;
            frame.extend([SKIPPABLE, short as u32].map(u32::to_le_bytes).as_flattened());
            frame.resize(frame.len() + short, 0);
        }
        let (header, payload) = frame.split_at_mut(size_of::<Self>());
        (self.content_size, self.stored_size) = (content as u32, payload.len() as u32);
        self.payload_crc = crc32fast::hash(payload);
        self.header_crc = self.crc();
        header.copy_from_slice(bytemuck::bytes_of(&self));
        Ok(frame)
    }
}

impl Entry {
    pub fn read(file: &File, offset: u64) -> Result<Self> {
        let mut header = Header::default();
        read_at(file, bytemuck::bytes_of_mut(&mut header), offset)?;
        header.is_intact().then_some(Self { offset, header }).ok_or(Error::Damaged(offset))
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(Header::SIZE + u64::from(self.header.stored_size))
    }

    /// The events up to and including its own.
    pub fn end_position(&self) -> u64 {
        self.header.position.saturating_add(self.header.events.into())
    }

    pub fn damaged(&self) -> Error {
        Error::Damaged(self.offset)
    }

    /// The frame as stored, header included, once its checksums hold.
    pub fn stored(&self, file: &File) -> Result<Vec<u8>> {
        let mut frame = vec![0; size_of::<Header>() + self.header.stored_size as usize];
        read_at(file, &mut frame, self.offset)?;
        let (header, payload) = frame.split_at(size_of::<Header>());
        let intact = header == bytemuck::bytes_of(&self.header)
            && crc32fast::hash(payload) == self.header.payload_crc;
        if intact { Ok(frame) } else { Err(self.damaged()) }
    }

    pub fn content(&self, file: &File) -> Result<Vec<u8>> {
        self.unpack(&self.stored(file)?)
    }

    pub fn unpack(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let (size, mut content) = (self.header.content_size as usize, Vec::new());
        content.try_reserve_exact(size).map_err(io::Error::from)?;
        match zstd::zstd_safe::decompress(&mut content, &stored[size_of::<Header>()..]) {
            Ok(written) if written == size => Ok(content),
            _ => Err(self.damaged()),
        }
    }

    pub fn decode<T: serde::de::DeserializeOwned>(&self, file: &File) -> Result<T> {
        postcard::from_bytes(&self.content(file)?).map_err(|_| self.damaged())
    }
}

fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> Result<()> {
    file.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => Error::Damaged(offset),
        _ => error.into(),
    })
}
