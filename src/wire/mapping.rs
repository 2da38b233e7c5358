//! Memory that the agent shares with the recorder, and that outlives a crash of either.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{Advice, MapFlags, ProtFlags};

/// A mapped `memfd` whose size is sealed, so that the other side cannot make an access fault.
#[derive(Debug)]
pub struct SharedMemory {
    start: NonNull<AtomicU64>,
    size: usize,
}

// SAFETY: the memory is only ever reached as atomics.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// Makes zeroed memory, and the descriptor to send to the recorder.
    ///
    /// The descriptor is locked, and the mapping keeps that lock after the descriptor is closed. So
    /// it lasts exactly until the process exits or execs, whatever it does to its descriptors.
    pub fn create(size: usize) -> io::Result<(Self, File)> {
        // Growing a file past this limit would kill the program with SIGXFSZ.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        if limit.is_some_and(|limit| limit < size as u64) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(rustix::fs::memfd_create(c"gpuheap-top", flags)?);
        file.set_len(size as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        file.try_lock()?;
        let memory = Self::map(&file, size)?;
        for advice in [Advice::LinuxDontFork, Advice::LinuxDontDump] {
            // SAFETY: the range is this mapping, and neither advice changes its content.
            unsafe { rustix::mm::madvise(memory.as_ptr().cast(), size, advice)? };
        }
        Ok((memory, file))
    }

    /// Maps what an agent sent. The file is for [`SharedMemory::is_abandoned`].
    pub fn accept(sent: OwnedFd, size: usize) -> io::Result<(Self, File)> {
        // The sent descriptor shares the agent's lock, and would keep it alive.
        let path = format!("/proc/self/fd/{}", sent.as_raw_fd());
        let file = File::options().read(true).write(true).open(path)?;
        let sealed = rustix::fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        if !sealed || file.metadata()?.len() != size as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok((Self::map(&file, size)?, file))
    }

    /// Whether the process that made the memory has exited, or become another program.
    pub fn is_abandoned(file: &File) -> bool {
        file.try_lock().is_ok()
    }

    fn map(file: &File, size: usize) -> io::Result<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED);
        // SAFETY: the kernel picks an address that nothing else uses.
        let start =
            unsafe { rustix::mm::mmap(std::ptr::null_mut(), size, access, flags, file, 0)? };
        Ok(Self { start: NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?, size })
    }

    /// Gives these bytes their pages now, where the kernel can, so that the other side need not.
    pub fn populate(&self, bytes: Range<usize>) {
        let (start, end) = (bytes.start.min(self.size), bytes.end.min(self.size));
        // SAFETY: the range is within this mapping, and the advice does not change its content.
        let _ = unsafe {
            rustix::mm::madvise(
                self.as_ptr().add(start).cast(),
                end.saturating_sub(start),
                Advice::LinuxPopulateWrite,
            )
        };
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr().cast()
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, `size` long and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.size / size_of::<u64>()) }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it outlives `self`.
        let _ = unsafe { rustix::mm::munmap(self.as_ptr().cast(), self.size) };
    }
}
