//! The agent as NVTX's tool. Each module of the program that uses NVTX has tables of its own, and
//! hands them to the library that `NVTX_INJECTION64_PATH` names.

mod memory;
mod message;
mod ranges;

use std::ffi::{c_int, c_uint};

use crate::agent::guard::{Inside, contained};
use crate::agent::session::{self, Session};
use crate::wire::Note;
use crate::wire::frameworks::FrameworkNote;

/// A function's place in its table, and what to put there.
type Callback = (usize, *const ());

#[repr(C)]
struct CallbackTables {
    size: usize,
    get: unsafe extern "C" fn(
        module: c_int,
        slots: *mut *const *mut *const (),
        count: *mut c_uint,
    ) -> c_int,
}

/// # Safety
/// `export_table` must be NVTX's.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const CallbackTables,
) -> c_int {
    const CALLBACKS: u32 = 1;
    const CORE: c_int = 1;
    const CORE_2: c_int = 5;
    // SAFETY: NVTX gives `count` pointers, each null or to a slot for the function of that number.
    unsafe {
        let Some(tables) = export_table(CALLBACKS).as_ref() else { return 0 };
        for (module, callbacks) in [(CORE, ranges::CORE), (CORE_2, ranges::CORE_2)] {
            let (mut slots, mut count) = (std::ptr::null(), 0);
            if (tables.get)(module, &mut slots, &mut count) == 0 {
                continue;
            }
            for &(number, function) in
                callbacks.iter().filter(|(number, _)| *number < count as usize)
            {
                if let Some(slot) = slots.add(number).read().as_mut() {
                    *slot = function;
                }
            }
        }
    }
    1
}

#[repr(C)]
struct Extension {
    nvtx_version: u16,
    size: u16,
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut *const (),
}

/// Slots that are left empty become calls that do nothing.
///
/// # Safety
/// `extension` must be NVTX's.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: &Extension) -> c_int {
    const MEMORY: u16 = 1;
    const MAJOR_VERSION: u16 = 1;
    if (extension.id, extension.compatibility >> 8) == (MEMORY, MAJOR_VERSION)
        && extension.segment_count > 0
    {
        // SAFETY: there is a segment, with as many slots as it says.
        let slots = unsafe {
            let segment = &*extension.segments;
            std::slice::from_raw_parts_mut(segment.slots, segment.slot_count)
        };
        for &(number, function) in memory::CALLBACKS {
            if let Some(slot) = slots.get_mut(number) {
                *slot = function;
            }
        }
    }
    1
}

fn recording<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    let _inside = Inside::enter()?;
    contained(|| session::get().map(work))?
}

fn tell(session: &Session, note: FrameworkNote) {
    if !session.note(&Note::Framework(note)) {
        session.header().count_lost(1);
    }
}
