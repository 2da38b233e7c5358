//! The calling thread's Python frames. They cannot change while it is in a native call, so they are
//! read in place, with or without the GIL.

mod frames;
mod layout;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use frames::Frame;
use frames::{Frames, Reader};
use layout::Layout;

use super::{MAX_FRAMES, function_at};
use crate::agent::loader::{modules, symbols};
use crate::agent::session::Session;
use crate::wire::Note;

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub struct Interpreter {
    /// The executable or library that it is in.
    pub module: Range<u64>,
    /// The function that runs Python frames.
    pub evaluator: Range<u64>,
    version: String,
    layout: Layout,
    code_type: u64,
    string_type: u64,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> u64,
    line_of: unsafe extern "C" fn(u64, c_int) -> c_int,
    /// The layout has been seen to fit, or not to. Until then every read is checked.
    fits: OnceLock<bool>,
}

#[derive(Clone, Copy)]
pub struct Thread {
    pub interpreter: &'static Interpreter,
    top_frame: u64,
}

impl Thread {
    /// `None` unless Python code is running on this thread.
    #[inline]
    pub fn current(session: &Session) -> Option<Self> {
        static LOOKED: AtomicBool = AtomicBool::new(false);
        if !LOOKED.load(Relaxed) {
            look(session, global);
            LOOKED.store(true, Relaxed);
        }
        let interpreter = INTERPRETER.get()?;
        // SAFETY: it needs no GIL, and gives null without an interpreter.
        let state = unsafe { (interpreter.thread_state)() };
        if state == 0
            || !interpreter.is_running()
            || !interpreter.fits.get().copied().or_else(|| interpreter.try_on(session, state))?
        {
            return None;
        }
        let top_frame = Reader::trusting(interpreter).top_frame(state)?;
        (top_frame != 0).then_some(Self { interpreter, top_frame })
    }

    #[inline]
    pub fn frames(self) -> Frames {
        Reader::trusting(self.interpreter).frames(self.top_frame)
    }
}

#[inline]
pub fn is_found() -> bool {
    INTERPRETER.get().is_some()
}

/// Called before a free. What Python frees as it shuts down is teardown, and must not hide a leak.
#[inline]
pub fn notice_shutdown(session: &Session) {
    static NOTICED: AtomicBool = AtomicBool::new(false);
    // `fits` is set only once Python code has run.
    let over = |python: &Interpreter| !python.is_running() && python.fits.get().is_some();
    if INTERPRETER.get().is_some_and(over) && !NOTICED.swap(true, Relaxed) {
        session.note(&Note::Teardown);
    }
}

/// An interpreter that was loaded late, or outside the global scope, shows up in a native stack.
pub fn notice(session: &Session, library: &CStr) {
    if INTERPRETER.get().is_none() && library.to_string_lossy().contains("libpython") {
        look(session, |symbol| symbols::in_library(library, symbol));
    }
}

fn global(symbol: &CStr) -> *mut c_void {
    // SAFETY: the name is a string. A failure's message is not left for the program to find.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        address
    }
}

#[cold]
fn look(session: &Session, find: impl Fn(&CStr) -> *mut c_void) {
    let find = |symbol: &CStr| Some(find(symbol)).filter(|address| !address.is_null());
    let Some(version) = find(c"Py_GetVersion") else { return };
    // SAFETY: it returns a static string, in every version.
    let version =
        unsafe { CStr::from_ptr(function::<unsafe extern "C" fn() -> *const c_char>(version)()) };
    let version = version.to_string_lossy().split(' ').next().unwrap_or_default().to_owned();
    if find(c"_Py_DecRefShared").is_some() {
        return refuse(session, &format!("{version} without the GIL"));
    }
    match Interpreter::new(version.clone(), find) {
        Some(interpreter) => drop(INTERPRETER.set(interpreter)),
        None => refuse(session, &version),
    }
}

/// # Safety
/// `F` must be the type of the function at the address.
unsafe fn function<F>(address: *mut c_void) -> F {
    // SAFETY: a function pointer is an address.
    unsafe { std::mem::transmute_copy(&address) }
}

fn refuse(session: &Session, version: &str) {
    session.warn(format!(
        "stacks have no Python frames: Python {version} is not a usual build of CPython 3.10 to 3.14"
    ));
}

impl Interpreter {
    fn new(version: String, find: impl Fn(&CStr) -> Option<*mut c_void>) -> Option<Self> {
        let evaluator = find(c"_PyEval_EvalFrameDefault")? as u64;
        // SAFETY: these are the functions' types in the versions that have a layout.
        unsafe {
            Some(Self {
                module: modules::containing(evaluator, |module| Some(module.extent()))?,
                evaluator: function_at(evaluator).unwrap_or_default(),
                layout: layout::of(&version)?,
                version,
                code_type: find(c"PyCode_Type")? as u64,
                string_type: find(c"PyUnicode_Type")? as u64,
                is_initialized: function(find(c"Py_IsInitialized")?),
                thread_state: function(find(c"PyGILState_GetThisThreadState")?),
                line_of: function(find(c"PyCode_Addr2Line")?),
                fits: OnceLock::new(),
            })
        }
    }

    #[inline]
    fn is_running(&self) -> bool {
        // SAFETY: it needs no GIL.
        unsafe { (self.is_initialized)() != 0 }
    }

    /// Walks a thread's frames with checked reads. `None` if it has none to judge by.
    #[cold]
    fn try_on(&'static self, session: &Session, state: u64) -> Option<bool> {
        let reader = Reader::checking(self);
        let fits = match reader.top_frame(state) {
            Some(0) => return None,
            Some(top) => reader.frames(top).are_sound(MAX_FRAMES),
            None if self.is_running() => false,
            None => return None,
        };
        if !fits {
            refuse(session, &self.version);
        }
        Some(*self.fits.get_or_init(|| fits))
    }
}
