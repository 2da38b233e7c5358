//! Loading is lazy: code reaches the device in whichever of these calls first needs it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, PoisonError, RwLock};

use foldhash::{HashMap, HashSet};

use super::{heap, images, kernels};
use crate::agent::contexts::{self, Context};
use crate::agent::driver::sys::{
    CUDA_SUCCESS, CUdevice, CUdeviceptr, CUfunction, CUkernel, CUlibrary, CUmodule, CUresult,
};
use crate::agent::driver::{beside_capture, driver, query};
use crate::agent::ledger::{Meter, charge};
use crate::agent::per_process::PerProcess;
use crate::agent::session::Session;
use crate::event::LedgerRow;
use crate::wire::DRIVER_PAGE;
use Subject::{Function, Image};

interceptors! { |session, real|
    cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, name: *const c_char) =>
        name_handle(out.cast(), text(name), first_use(session, Image(module.addr()), text(name), || real(out, module, name)));
    cuModuleGetGlobal_v2(out: *mut CUdeviceptr, size: *mut usize, module: CUmodule, name: *const c_char) =>
        first_use(session, Image(module.addr()), (), || real(out, size, module, name));

    cuLibraryGetKernel(out: *mut CUkernel, library: CUlibrary, name: *const c_char) =>
        name_handle(out.cast(), text(name), real(out, library, name));
    cuLibraryGetModule(out: *mut CUmodule, library: CUlibrary) =>
        first_use(session, Image(library.addr()), (), || real(out, library));
    cuLibraryGetGlobal(out: *mut CUdeviceptr, size: *mut usize, library: CUlibrary, name: *const c_char) =>
        first_use(session, Image(library.addr()), (), || real(out, size, library, name));
    cuLibraryGetManaged(out: *mut CUdeviceptr, size: *mut usize, library: CUlibrary, name: *const c_char) =>
        first_use(session, Image(library.addr()), "managed", || real(out, size, library, name));

    cuKernelGetFunction(out: *mut CUfunction, kernel: CUkernel) =>
        name_function(out, kernel, first_use(session, Function(kernel.cast()), (), || real(out, kernel)));
    cuKernelGetAttribute(out: *mut c_int, name: c_uint, kernel: CUkernel, device: CUdevice) =>
        first_use(session, Function(kernel.cast()), "get", || real(out, name, kernel, device));
    cuKernelSetAttribute(name: c_uint, value: c_int, kernel: CUkernel, device: CUdevice) =>
        first_use(session, Function(kernel.cast()), "set", || real(name, value, kernel, device));

    cuFuncLoad(function: CUfunction) => first_use(session, Function(function), "load", || real(function));
    cuFuncGetAttribute(out: *mut c_int, name: c_uint, function: CUfunction) =>
        first_use(session, Function(function), "get", || real(out, name, function));
    cuFuncSetAttribute(function: CUfunction, name: c_uint, value: c_int) =>
        first_use(session, Function(function), "set", || real(function, name, value));

    cuOccupancyMaxActiveBlocksPerMultiprocessor(out: *mut c_int, function: CUfunction, block: c_int, shared: usize) =>
        first_use(session, Function(function), (), || real(out, function, block, shared));
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out: *mut c_int, function: CUfunction, block: c_int, shared: usize, flags: c_uint) =>
        first_use(session, Function(function), (), || real(out, function, block, shared, flags));
    cuOccupancyMaxPotentialBlockSize(grid: *mut c_int, block: *mut c_int, function: CUfunction, sizer: *mut c_void, shared: usize, limit: c_int) =>
        first_use(session, Function(function), (), || real(grid, block, function, sizer, shared, limit));
    cuOccupancyMaxPotentialBlockSizeWithFlags(grid: *mut c_int, block: *mut c_int, function: CUfunction, sizer: *mut c_void, shared: usize, limit: c_int, flags: c_uint) =>
        first_use(session, Function(function), (), || real(grid, block, function, sizer, shared, limit, flags));
    cuOccupancyMaxActiveClusters(out: *mut c_int, function: CUfunction, launch: *const c_void) =>
        first_use(session, Function(function), (), || real(out, function, launch));
}

/// What a call may load.
#[derive(Clone, Copy, Hash)]
pub enum Subject {
    /// A module or a library.
    Image(usize),
    /// Or a library's kernel.
    Function(CUfunction),
}

/// Hashes of the calls that have been measured.
static USED: PerProcess<RwLock<HashSet<u64>>> = PerProcess::new();
/// By handle, for drivers before 12.3, which cannot name a function.
static NAMES: PerProcess<Mutex<HashMap<usize, String>>> = PerProcess::new();

pub fn forget_handles() {
    USED.get().write().unwrap_or_else(PoisonError::into_inner).clear();
}

/// Measures only the first call of a `kind` on a subject, since libraries make some before each launch.
fn first_use(
    session: &'static Session,
    subject: Subject,
    kind: impl Hash,
    real: impl FnOnce() -> CUresult,
) -> CUresult {
    let Some(context) = contexts::current(session) else { return real() };
    let key = foldhash::quality::FixedState::default().hash_one((context.id, subject, kind));
    if USED.get().read().unwrap_or_else(PoisonError::into_inner).contains(&key) {
        return real();
    }
    USED.get().write().unwrap_or_else(PoisonError::into_inner).insert(key);
    let mut meter = Meter::start(session, context);
    let result = real();
    book(session, context, &mut meter, subject);
    result
}

/// Books what loading took. The first module that calls the heap brings far more than its own size.
pub fn book(session: &Session, context: &Context, meter: &mut Meter, subject: Subject) {
    let Some(bytes) = meter.lap().filter(|&bytes| bytes != 0) else { return };
    let largest = images::instrumented(|_, _| true).iter().map(|image| image.loaded_size).max();
    let beyond = largest.map_or(0, |size| bytes - size.next_multiple_of(DRIVER_PAGE) as i64);
    let overhead = if beyond > 0 && beside_capture(|| calls_heap(subject)) { beyond } else { 0 };
    charge(session, context, LedgerRow::Modules, bytes - overhead, None);
    charge(session, context, LedgerRow::KernelHeapOverhead, overhead, None);
}

fn calls_heap(subject: Subject) -> bool {
    match subject {
        Image(handle) => images::contains(handle),
        // SAFETY: the driver has just loaded something for this handle.
        Function(handle) => unsafe {
            query(|module| driver().cuFuncGetModule(module, kernels::function_of(handle)))
                .is_some_and(|module| heap::link_of(module).is_some())
        },
    }
}

unsafe fn text<'a>(name: *const c_char) -> &'a CStr {
    // SAFETY: the driver requires a string.
    if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } }
}

unsafe fn name_handle(out: *const usize, name: &CStr, result: CUresult) -> CUresult {
    if result == CUDA_SUCCESS && driver().cuFuncGetName.is_err() {
        // SAFETY: the driver has just written it.
        NAMES.lock().insert(unsafe { *out }, name.to_string_lossy().into_owned());
    }
    result
}

unsafe fn name_function(out: *const CUfunction, kernel: CUkernel, result: CUresult) -> CUresult {
    if result == CUDA_SUCCESS && driver().cuFuncGetName.is_err() {
        let mut names = NAMES.lock();
        let name = names.get(&kernel.addr()).cloned();
        // SAFETY: the driver has just written it.
        names.extend(name.map(|name| (unsafe { *out }.addr(), name)));
    }
    result
}

/// The mangled name of a `function` that the program knows by `handle`.
///
/// # Safety
/// The function must be valid.
pub unsafe fn name_of(handle: CUfunction, function: CUfunction) -> Option<String> {
    if driver().cuFuncGetName.is_ok() {
        // SAFETY: the driver gives a string that lasts as long as the function.
        return unsafe {
            Some(
                text(query(|name| driver().cuFuncGetName(name, function))?)
                    .to_string_lossy()
                    .into(),
            )
        };
    }
    NAMES.lock().get(&handle.addr()).cloned()
}
