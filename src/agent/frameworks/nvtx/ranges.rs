//! NVTX's marks and ranges.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::message::{Message, NARROW, WIDE, register};
use super::{Callback, recording, tell};
use crate::agent::guard::contained;
use crate::agent::session::thread_id;
use crate::wire::frameworks::{Annotation, FrameworkNote};

pub const CORE: &[Callback] = &[
    (1, mark::<ATTRIBUTES> as _),
    (2, mark::<NARROW> as _),
    (3, mark::<WIDE> as _),
    (4, start::<ATTRIBUTES> as _),
    (5, start::<NARROW> as _),
    (6, start::<WIDE> as _),
    (7, end as _),
    (8, push::<ATTRIBUTES> as _),
    (9, push::<NARROW> as _),
    (10, push::<WIDE> as _),
    (11, pop as _),
];

pub const CORE_2: &[Callback] = &[
    (1, mark_in::<ATTRIBUTES> as _),
    (2, start_in::<ATTRIBUTES> as _),
    (3, end_in as _),
    (4, push_in::<ATTRIBUTES> as _),
    (5, pop_in as _),
    (10, register_string::<NARROW> as _),
    (11, register_string::<WIDE> as _),
    (12, create_domain::<NARROW> as _),
    (13, create_domain::<WIDE> as _),
];

/// Beside the forms of a message: the name is inside an `nvtxEventAttributes_t`.
const ATTRIBUTES: u32 = 0;
/// What a push or pop returns with no tool, and so with this one.
const NO_DEPTH: c_int = -2;

/// Libraries that wrap each of their calls in a range, which would bury the program's own.
const MUTED_DOMAINS: [&str; 11] = [
    "CCCL", "NCCL", "NVSHMEM", "cuBLAS", "cuDNN", "cuFFT", "cuSOLVER", "cuSPARSE", "cuFile",
    "librmm", "libcudf",
];
static MUTED: String = String::new();
/// Given a handle for this domain, XLA sends its annotations here and not to its own profiler.
const XLA_DOMAIN: &str = "TSL";

/// `None` is the default domain.
type Domain = Option<&'static String>;

#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    appearance: [u32; 5],
    payload: u64,
    message: Message,
}

/// # Safety
/// `name` must be null, or of this form.
unsafe fn text<const FORM: u32>(name: *const c_void) -> String {
    // SAFETY: the caller says so. Attributes are read only as far as they say that they go.
    unsafe {
        let attributes = name.cast::<Attributes>();
        if FORM != ATTRIBUTES {
            Message { kind: FORM, value: name }.text()
        } else if !name.is_null() && usize::from((*attributes).size) >= size_of::<Attributes>() {
            (*attributes).message.text()
        } else {
            String::new()
        }
    }
}

fn annotate(domain: Domain, annotation: impl FnOnce(u64) -> Annotation) {
    let domain = domain.map_or(std::ptr::null(), std::ptr::from_ref);
    if domain != &raw const MUTED {
        recording(|session| {
            let annotation = annotation(domain as u64);
            tell(session, FrameworkNote::Annotation { thread: thread_id(), annotation });
        });
    }
}

unsafe extern "C" fn mark_in<const FORM: u32>(domain: Domain, name: *const c_void) {
    // SAFETY: the function's place in NVTX's table gives the form.
    annotate(domain, |_| Annotation::Mark(unsafe { text::<FORM>(name) }));
}

unsafe extern "C" fn start_in<const FORM: u32>(domain: Domain, name: *const c_void) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Relaxed);
    // SAFETY: the function's place in NVTX's table gives the form.
    annotate(domain, |_| Annotation::Start { id, name: unsafe { text::<FORM>(name) } });
    id
}

extern "C" fn end_in(domain: Domain, id: u64) {
    annotate(domain, |_| Annotation::End { id });
}

unsafe extern "C" fn push_in<const FORM: u32>(domain: Domain, name: *const c_void) -> c_int {
    // SAFETY: the function's place in NVTX's table gives the form.
    annotate(domain, |domain| Annotation::Push { domain, name: unsafe { text::<FORM>(name) } });
    NO_DEPTH
}

extern "C" fn pop_in(domain: Domain) -> c_int {
    annotate(domain, |domain| Annotation::Pop { domain });
    NO_DEPTH
}

unsafe extern "C" fn mark<const FORM: u32>(name: *const c_void) {
    // SAFETY: the argument is passed on as it came.
    unsafe { mark_in::<FORM>(None, name) }
}

unsafe extern "C" fn start<const FORM: u32>(name: *const c_void) -> u64 {
    // SAFETY: the argument is passed on as it came.
    unsafe { start_in::<FORM>(None, name) }
}

extern "C" fn end(id: u64) {
    end_in(None, id);
}

unsafe extern "C" fn push<const FORM: u32>(name: *const c_void) -> c_int {
    // SAFETY: the argument is passed on as it came.
    unsafe { push_in::<FORM>(None, name) }
}

extern "C" fn pop() -> c_int {
    pop_in(None)
}

unsafe extern "C" fn register_string<const FORM: u32>(
    _: Domain,
    name: *const c_void,
) -> Option<&'static String> {
    // SAFETY: the function's place in NVTX's table gives the form.
    contained(|| register(unsafe { text::<FORM>(name) }))
}

unsafe extern "C" fn create_domain<const FORM: u32>(name: *const c_void) -> Domain {
    // SAFETY: the function's place in NVTX's table gives the form.
    contained(|| match unsafe { text::<FORM>(name) } {
        name if name == XLA_DOMAIN => None,
        name if MUTED_DOMAINS.iter().any(|muted| name.starts_with(muted)) => Some(&MUTED),
        name => Some(register(name)),
    })?
}
