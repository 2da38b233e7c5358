//! An interpreter that shuts down frees the frames of its daemon threads, which may be reading them.
//! So once a thread other than the main one reads its frames, an `atexit` function is registered that
//! waits for those readers, and lets no more begin.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::{INTERPRETER, function};
use crate::agent::guard::contained;
use crate::agent::per_process::PerProcess;
use crate::agent::session::is_main_thread;
use crate::agent::stacks::fork_gate::falls_to_zero;
use crate::event::Nanos;
use crate::wire::ring;

/// A reader may itself be waiting for the recorder.
const PATIENCE: Nanos = 5 * ring::PATIENCE;

type Object = *mut c_void;

/// The part of the C API that registering takes.
pub struct Api {
    add_pending_call: unsafe extern "C" fn(extern "C" fn(Object) -> c_int, Object) -> c_int,
    import: unsafe extern "C" fn(*const c_char) -> Object,
    new_function: unsafe extern "C" fn(&'static Method, Object, Object) -> Object,
    call_method: unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Object,
    build_value: unsafe extern "C" fn(*const c_char, ...) -> Object,
    release: unsafe extern "C" fn(Object),
    error_matches: unsafe extern "C" fn(Object) -> c_int,
    clear_error: unsafe extern "C" fn(),
    /// The address of `PyExc_Exception`.
    exception: usize,
}

/// A `PyMethodDef`.
#[repr(C)]
struct Method {
    name: &'static [u8; 12],
    function: extern "C" fn(Object, Object) -> Object,
    flags: c_int,
    doc: usize,
}

#[derive(Default)]
struct Gate {
    readers: AtomicU32,
    asked: AtomicBool,
    closed: AtomicBool,
}

static GATE: PerProcess<Gate> = PerProcess::new();

/// Holds the interpreter's shutdown back while it lives. The main thread is the one that shuts it
/// down, and needs no count.
pub struct Reading(Option<&'static Gate>);

impl Reading {
    /// `None` once the shutdown has begun.
    #[inline]
    pub fn begin() -> Option<Self> {
        if is_main_thread() {
            return Some(Self(None));
        }
        let gate = GATE.get();
        gate.readers.fetch_add(1, SeqCst);
        Some(Self(Some(gate))).filter(|_| !gate.closed.load(SeqCst))
    }

    /// The interpreter must be running. It runs pending calls before any `atexit` function.
    #[inline]
    pub fn insure(&self, api: &Api) {
        if let Some(Gate { asked, .. }) = self.0
            && !asked.load(Relaxed)
            && !asked.swap(true, Relaxed)
        {
            // SAFETY: it needs no GIL. It fails while its queue is full.
            asked.store(unsafe { (api.add_pending_call)(register, null_mut()) } == 0, Relaxed);
        }
    }
}

impl Drop for Reading {
    #[inline]
    fn drop(&mut self) {
        self.0.map(|gate| gate.readers.fetch_sub(1, SeqCst));
    }
}

impl Api {
    pub fn new(find: impl Fn(&CStr) -> Option<*mut c_void>) -> Option<Self> {
        // SAFETY: these are the functions' types in the stable ABI.
        unsafe {
            Some(Self {
                add_pending_call: function(find(c"Py_AddPendingCall")?),
                import: function(find(c"PyImport_ImportModule")?),
                new_function: function(find(c"PyCFunction_NewEx")?),
                call_method: function(find(c"PyObject_CallMethod")?),
                build_value: function(find(c"Py_BuildValue")?),
                release: function(find(c"Py_DecRef")?),
                error_matches: function(find(c"PyErr_ExceptionMatches")?),
                clear_error: function(find(c"PyErr_Clear")?),
                exception: find(c"PyExc_Exception")?.expose_provenance(),
            })
        }
    }
}

/// A failure is not the program's, but a `KeyboardInterrupt` that came meanwhile is.
extern "C" fn register(_: Object) -> c_int {
    const NO_ARGUMENTS: c_int = 4;
    static CLOSE: Method =
        Method { name: b"gpuheap_top\0", function: close, flags: NO_ARGUMENTS, doc: 0 };
    let Some(api) = INTERPRETER.get().map(|python| &python.api) else { return 0 };
    // SAFETY: a pending call has the GIL. `N` takes over the new function, and fails on null.
    unsafe {
        let module = (api.import)(c"atexit".as_ptr());
        let mut registered = null_mut();
        if !module.is_null() {
            let close = (api.new_function)(&CLOSE, null_mut(), null_mut());
            registered = (api.call_method)(module, c"register".as_ptr(), c"N".as_ptr(), close);
        }
        (api.release)(module);
        (api.release)(registered);
        if registered.is_null() {
            if (api.error_matches)(*std::ptr::with_exposed_provenance(api.exception)) == 0 {
                return -1;
            }
            (api.clear_error)();
        }
    }
    0
}

extern "C" fn close(_: Object, _: Object) -> Object {
    contained(|| {
        let gate = GATE.get();
        gate.closed.store(true, SeqCst);
        falls_to_zero(&gate.readers, PATIENCE);
    });
    // SAFETY: the caller has the GIL, and an empty format gives `None`.
    INTERPRETER.get().map_or(null_mut(), |python| unsafe { (python.api.build_value)(c"".as_ptr()) })
}
