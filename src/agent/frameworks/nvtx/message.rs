//! The three forms in which NVTX passes a name.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

use foldhash::HashMap;

use crate::agent::per_process::PerProcess;

const MAX_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Message {
    pub kind: u32,
    pub value: *const c_void,
}

pub const NARROW: u32 = 1;
pub const WIDE: u32 = 2;
const REGISTERED: u32 = 3;

impl Message {
    /// # Safety
    /// The value must be null, or what its kind says.
    pub unsafe fn text(self) -> String {
        // SAFETY: the caller says so. Each string is read no further than its terminator.
        unsafe {
            match self.kind {
                _ if self.value.is_null() => String::new(),
                NARROW => {
                    let text = CStr::from_ptr(self.value.cast::<c_char>()).to_string_lossy();
                    text.chars().take(MAX_CHARACTERS).collect()
                }
                WIDE => (0..MAX_CHARACTERS)
                    .map(|at| self.value.cast::<u32>().add(at).read())
                    .take_while(|&point| point != 0)
                    .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect(),
                REGISTERED => (*self.value.cast::<String>()).clone(),
                _ => String::new(),
            }
        }
    }
}

/// The handle of a string or a domain: one for each text, valid for ever and in a forked child too.
pub fn register(text: String) -> &'static String {
    static REGISTERED: PerProcess<Mutex<HashMap<String, &'static String>>> = PerProcess::new();
    REGISTERED.lock().entry(text).or_insert_with_key(|text| Box::leak(Box::new(text.clone())))
}
