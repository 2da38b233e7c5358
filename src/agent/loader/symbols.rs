//! Finds the symbols of libraries that are in use, without `dlsym`.
//!
//! The caller may hold a lock of the program's, such as that of PyTorch's allocator, for which a
//! constructor waits on another thread. `dlsym` would wait for that constructor, and both for ever.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::dynamic::{self, Dynamic};
use super::modules;

/// Places in the libraries that have given a symbol, and are yet to be kept from unloading.
static IN_USE: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];
static EXITING: AtomicBool = AtomicBool::new(false);

/// A symbol of a library that is loaded already, which then stays loaded; null if either is missing.
pub fn in_library(library: &CStr, symbol: &CStr) -> *mut c_void {
    first(symbol, |dynamic| dynamic.names().any(|name| name == library.to_bytes()))
}

/// The definition that one of the agent's own hides: another preloaded library's, or else the first
/// that was loaded. Python loads libraries outside the global scope, and packaging tools rename them.
pub fn hidden(symbol: &CStr) -> *mut c_void {
    let mut past_agent = false;
    first(symbol, |dynamic| {
        let is_agent = dynamic.module.rest_of_segment(&raw const IN_USE as u64).is_some();
        past_agent |= is_agent;
        past_agent && !is_agent
    })
}

fn first(symbol: &CStr, mut wanted: impl FnMut(&Dynamic) -> bool) -> *mut c_void {
    let found = dynamic::find(|dynamic| {
        let address = wanted(&dynamic).then(|| dynamic.definition(symbol))??;
        let noted = |it: &AtomicU64| {
            it.compare_exchange(0, dynamic.place, SeqCst, SeqCst).unwrap_or_else(|held| held)
        };
        IN_USE.iter().map(noted).find(|&held| held == 0 || held == dynamic.place);
        Some(address)
    });
    watch_exit();
    found.unwrap_or(0) as *mut c_void
}

/// Opening a library whose destructors have run would run its constructors again.
fn watch_exit() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn exiting() {
        EXITING.store(true, SeqCst);
    }
    if !WATCHING.swap(true, SeqCst) {
        // SAFETY: a preloaded library is never unloaded, so the handler stays valid.
        unsafe { libc::atexit(exiting) };
    }
}

/// For a thread that is about to unload a library, and so to wait for the loader in any case.
pub fn keep_loaded() {
    for noted in IN_USE.iter().filter(|_| !EXITING.load(SeqCst)) {
        let place @ 1.. = noted.load(SeqCst) else { continue };
        if let Some(name) = modules::containing(place, |module| Some(module.name().to_owned())) {
            // SAFETY: the name is a string, and the library has been loaded and used.
            unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        }
        let _ = noted.compare_exchange(place, 0, SeqCst, SeqCst);
    }
}
