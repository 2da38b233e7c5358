//! The agent's own calls to the driver.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use libloading::os::unix::Library;

use sys::{CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_SUCCESS, CUresult, CUstream, Driver};

#[allow(
    unused,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]
pub mod sys {
    include!("../../bindings/cuda_sys.rs");
}

pub const LIBRARY: &CStr = c"libcuda.so.1";

/// For use inside a hook, where the driver is loaded. Calling a function that it lacks panics: test
/// the field of the same name first where that may be so.
#[inline]
pub fn driver() -> &'static Driver {
    static DRIVER: OnceLock<Driver> = OnceLock::new();
    DRIVER.get().unwrap_or_else(|| {
        // Loaded outside the cell's lock, which must never be held while waiting for the loader's.
        // SAFETY: `RTLD_NOLOAD` runs no code, and the bindings are those of this library.
        let loaded = unsafe {
            let library = Library::open(LIBRARY.to_str().ok(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            library.and_then(|library| Driver::from_library(library)).expect("the driver is loaded")
        };
        DRIVER.get_or_init(|| loaded)
    })
}

/// The value that a driver call writes through its pointer, if it succeeds.
///
/// # Safety
/// All zeros must be a valid `T`.
#[inline]
pub unsafe fn query<T>(call: impl FnOnce(*mut T) -> CUresult) -> Option<T> {
    let mut value = MaybeUninit::zeroed();
    // SAFETY: the caller says that zeros are valid, and the driver writes nothing but a `T`.
    (call(value.as_mut_ptr()) == CUDA_SUCCESS).then(|| unsafe { value.assume_init() })
}

/// Makes calls that would otherwise invalidate a stream capture that is under way.
pub fn beside_capture<T>(calls: impl FnOnce() -> T) -> T {
    struct Restore(sys::CUstreamCaptureMode);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the pointer is to a mode.
            unsafe { driver().cuThreadExchangeStreamCaptureMode(&mut self.0) };
        }
    }
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a mode.
    let exchanged =
        unsafe { driver().cuThreadExchangeStreamCaptureMode(&mut mode) } == CUDA_SUCCESS;
    let _restore = exchanged.then(|| Restore(mode));
    calls()
}

/// The stream that a `_ptsz` function means by its argument.
#[inline]
pub fn per_thread(stream: CUstream) -> CUstream {
    const PER_THREAD: usize = 2;
    if stream.is_null() { std::ptr::without_provenance_mut(PER_THREAD) } else { stream }
}
