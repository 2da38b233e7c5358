//! A fatbin: one program's code for several architectures, each perhaps compressed.

use std::borrow::Cow;
use std::io::Read;

use bytemuck::{Pod, Zeroable};

use super::{Error, MAX_SIZE, Result, read};

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// Built for `sm_90a` and the like, which no later GPU runs.
const ONE_ARCH: u64 = 0x10_0000;
/// Built for `sm_100f` and the like, which no later major version runs.
const ONE_FAMILY: u64 = 0x20_0000;

/// A compute capability: 90 is `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arch(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ptx = 1,
    Cubin = 2,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: u16,
    size: u16,
    entries_size: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct EntryHeader {
    kind: u16,
    version: u16,
    size: u32,
    padded_size: u64,
    packed_size: u32,
    options_and_code_version: [u32; 2],
    arch: u32,
    name: [u32; 2],
    flags: u64,
    reserved: u64,
    unpacked_size: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub kind: Kind,
    header: EntryHeader,
    payload: &'a [u8],
}

pub const HEADER_SIZE: usize = size_of::<Header>();

/// The size of the fatbin that starts with these bytes.
pub fn size(start: &[u8]) -> Option<usize> {
    let header: Header = read(start, 0)?;
    (header.entries_size as usize).checked_add(header.size.into())
}

/// Leaves out what the driver cannot load, such as LTO's intermediate code.
pub fn entries(fatbin: &[u8]) -> Result<Vec<Entry<'_>>> {
    let all = || {
        let start = read::<Header>(fatbin, 0).filter(|header| header.magic == MAGIC)?.size;
        let (mut rest, mut entries) = (fatbin.get(start.into()..size(fatbin)?)?, Vec::new());
        while !rest.is_empty() {
            let header = read::<EntryHeader>(rest, 0)
                .filter(|header| header.size as usize >= size_of::<EntryHeader>())?;
            let payload;
            (payload, rest) =
                rest.get(header.size as usize..)?.split_at_checked(header.padded_size as usize)?;
            let kind = [Kind::Ptx, Kind::Cubin].into_iter().find(|&k| k as u16 == header.kind);
            entries.extend(kind.map(|kind| Entry { kind, header, payload }));
        }
        Some(entries)
    };
    all().ok_or(Error::Unreadable("fatbin"))
}

/// The entry of a kind that the driver would pick for a GPU.
pub fn best<'a>(entries: &[Entry<'a>], kind: Kind, gpu: Arch) -> Option<Entry<'a>> {
    let fitting = entries.iter().filter(|entry| entry.kind == kind && entry.runs_on(gpu));
    fitting.max_by_key(|entry| entry.target()).copied()
}

impl<'a> Entry<'a> {
    /// Code that comes in no fatbin.
    pub fn bare(kind: Kind, payload: &'a [u8]) -> Self {
        Self { kind, header: EntryHeader::zeroed(), payload }
    }

    /// Entries of one target come from the same source text, with the same `__CUDA_ARCH__`.
    pub fn target(&self) -> (u32, bool, bool) {
        (self.header.arch, self.has(ONE_ARCH), self.has(ONE_FAMILY))
    }

    fn has(&self, flag: u64) -> bool {
        self.header.flags & flag != 0
    }

    fn runs_on(&self, Arch(gpu): Arch) -> bool {
        let arch = self.header.arch;
        let within_major = self.kind == Kind::Cubin || self.has(ONE_FAMILY);
        arch == gpu
            || (arch < gpu && !self.has(ONE_ARCH) && (!within_major || arch / 10 == gpu / 10))
    }

    pub fn is_packed(&self) -> bool {
        self.has(LZ4 | ZSTD)
    }

    pub fn unpacked_size(&self) -> usize {
        if self.is_packed() { self.header.unpacked_size as usize } else { self.payload.len() }
    }

    pub fn unpack(&self) -> Result<Cow<'a, [u8]>> {
        self.unpack_start(self.unpacked_size())
    }

    /// The first `size` bytes. Short of the whole, the last of them may be left zero.
    pub fn unpack_start(&self, size: usize) -> Result<Cow<'a, [u8]>> {
        let size = size.min(self.unpacked_size());
        if size > MAX_SIZE {
            return Err(Error::TooLarge);
        } else if !self.is_packed() {
            return Ok(self.payload[..size].into());
        }
        let unreadable = Error::Unreadable("compressed code");
        let packed =
            self.payload.get(..self.header.packed_size as usize).ok_or(unreadable.clone())?;
        let mut bytes = Vec::new();
        let unpacked = if self.has(ZSTD) {
            zstd::Decoder::with_buffer(packed)
                .and_then(|decoder| decoder.take(size as u64).read_to_end(&mut bytes))
                .is_ok_and(|read| read == size)
        } else {
            // LZ4 packs 255 to 1 at best, so a size beyond that is a lie that must not be allocated.
            size / 256 <= packed.len() && {
                bytes = vec![0; size];
                match lz4_flex::block::decompress_into(packed, &mut bytes) {
                    Ok(written) => written == size,
                    Err(_) => size < self.unpacked_size(),
                }
            }
        };
        if unpacked { Ok(bytes.into()) } else { Err(unreadable) }
    }
}
