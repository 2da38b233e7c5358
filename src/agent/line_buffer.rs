//! Under the live view, the C library hands over each line of output at once, as it would to the terminal.

use std::ffi::CStr;
use std::ptr::NonNull;

use super::guard::contained;
use crate::wire::env;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = at_start;

/// It allocates nothing, since `malloc` may not be ready. A child's pipe or file keeps its
/// buffer, as does a stream that `stdbuf` or a library has set up.
extern "C" fn at_start() {
    // SAFETY: the C library is set up before this one, and the program's own threads start later.
    contained(|| unsafe {
        let inode = CStr::from_ptr(NonNull::new(libc::getenv(env::LOG.as_ptr()))?.as_ptr());
        let inode: u64 = inode.to_str().ok()?.parse().ok()?;
        let output =
            rustix::fs::fstat(std::os::fd::BorrowedFd::borrow_raw(libc::STDOUT_FILENO)).ok()?;
        (output.st_ino == inode && __fbufsize(stdout) == 0)
            .then(|| libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0))
    });
}
