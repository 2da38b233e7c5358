//! Reads of addresses that may be wrong.

use super::guard::errno;

pub const PAGE: u64 = 4096;

/// Asks the kernel, which copies a signal mask in before it looks at the invalid request. Unlike
/// `process_vm_readv`, no sandbox forbids this call.
pub fn is_readable(address: u64) -> bool {
    const INVALID_REQUEST: i64 = -1;
    let word = address & !7;
    // SAFETY: the call reads eight bytes if it can, and fails either way.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, INVALID_REQUEST, word, 0usize, 8usize) };
    word != 0 && errno() == libc::EINVAL
}

/// The value at an address, if there is memory.
pub fn peek<T: bytemuck::Pod>(address: u64) -> Option<T> {
    let last = address.checked_add(size_of::<T>() as u64 - 1)?;
    let readable = is_readable(address) && (last / PAGE == address / PAGE || is_readable(last));
    // SAFETY: the memory is mapped, and any bits are a `T`.
    readable.then(|| unsafe { read(address) })
}

/// A copy of at most a few pages.
pub fn peek_bytes(address: u64, length: usize) -> Option<Vec<u8>> {
    let end = address.checked_add(length as u64)?;
    let mut pages = (address / PAGE..end.div_ceil(PAGE)).map(|page| page * PAGE);
    // SAFETY: every page of the range is mapped.
    let copy = || unsafe { std::slice::from_raw_parts(address as *const u8, length) }.to_vec();
    (address != 0 && pages.all(is_readable)).then(copy)
}

/// # Safety
/// The memory must be mapped.
#[inline]
pub unsafe fn read<T: bytemuck::Pod>(address: u64) -> T {
    // SAFETY: the caller says so, and any bits are a `T`.
    unsafe { (address as *const T).read_unaligned() }
}
