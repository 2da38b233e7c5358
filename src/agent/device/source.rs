//! Finds the bytes of an image, which the driver is given with no length.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use rustix::mm::{MsyncFlags, msync};

use crate::agent::memory::PAGE;
use crate::image::{Error, Image, MAX_SIZE, Result};

/// What the CUDA runtime passes in place of a fatbin: `__fatBinC_Wrapper_t`.
#[repr(C)]
struct Wrapper {
    magic: [u8; 4],
    version: u32,
    fatbin: *const c_void,
    /// In a linked one, a list of fatbins that ends with null.
    parts: *const *const c_void,
}

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
const LINKED: u32 = 2;

/// # Safety
/// The pointer must be one that the program gives the driver to load, for as long as the result lives.
pub unsafe fn in_memory<'a>(code: *const c_void) -> Result<Image<'a>> {
    // SAFETY: whatever has the wrapper's magic is one, whose pointers the driver would follow too.
    unsafe {
        if magic(code)? != WRAPPER_MAGIC {
            return Ok(Image { bytes: whole(code)?, parts: Vec::new() });
        }
        let wrapper =
            mapped(code, size_of::<Wrapper>())?.as_ptr().cast::<Wrapper>().read_unaligned();
        let listed = (0..).take_while(|_| wrapper.version == LINKED && !wrapper.parts.is_null());
        let parts =
            listed.map(|index| *wrapper.parts.add(index)).take_while(|part| !part.is_null());
        Ok(Image {
            bytes: whole(wrapper.fatbin)?,
            parts: parts.map(|part| whole(part)).collect::<Result<_>>()?,
        })
    }
}

/// # Safety
/// The path must be null or a string.
pub unsafe fn in_file(path: *const c_char) -> Result<Vec<u8>> {
    let unreadable = Error::Unreadable("file");
    // SAFETY: the caller vouches for the string.
    let path =
        (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }).ok_or(unreadable.clone())?;
    let path = OsStr::from_bytes(path.to_bytes());
    // Reading a pipe would leave nothing in it for the driver.
    match std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file) {
        Some(file) if file.len() > MAX_SIZE as u64 => Err(Error::TooLarge),
        file => file.and_then(|_| std::fs::read(path).ok()).ok_or(unreadable),
    }
}

/// Stops at a NUL, which may end a short string and its mapping.
unsafe fn magic(code: *const c_void) -> Result<[u8; 4]> {
    let mut magic = [0; 4];
    // SAFETY: every image is a string or longer than this.
    unsafe {
        let size = libc::strnlen(mapped(code, 1)?.as_ptr().cast(), magic.len());
        code.cast::<u8>().copy_to(magic.as_mut_ptr(), size);
    }
    Ok(magic)
}

unsafe fn whole<'a>(code: *const c_void) -> Result<&'a [u8]> {
    // SAFETY: an image is as long as its header says, and one without a header is a string.
    unsafe {
        match Image::header_size(magic(code)?) {
            Some(header) => mapped(code, Image::size(mapped(code, header)?)?),
            None => Ok(CStr::from_ptr(code.cast()).to_bytes()),
        }
    }
}

/// A damaged header must get the driver's error, and not a fault in the agent.
unsafe fn mapped<'a>(start: *const c_void, size: usize) -> Result<&'a [u8]> {
    let before = start.addr() % PAGE as usize;
    // SAFETY: with this flag the call only checks that the range is mapped; the caller keeps it so.
    unsafe {
        msync(start.wrapping_byte_sub(before).cast_mut(), before + size, MsyncFlags::ASYNC)
            .map_err(|_| Error::Unreadable("header"))?;
        Ok(std::slice::from_raw_parts(start.cast(), size))
    }
}
