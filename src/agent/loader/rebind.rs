//! Takes back the references that the agent's exported functions caught by mistake.
//!
//! A library that loads the driver by hand may keep each function in a variable of the same name,
//! and another may test a weak reference to see whether there is a driver. The loader binds both to
//! the agent. They are put right after it has relocated a module, and before any constructor runs.

use std::cell::LazyCell;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{PF_W, PF_X, PT_GNU_RELRO, PT_LOAD};
use object::{LittleEndian as Le, elf};
use rustix::mm::{MprotectFlags, mprotect};

use super::dynamic::{self, Dynamic, LocalScope, Relocation};
use super::lookup;
use super::modules::{self, Module};
use crate::agent::guard::contained;
use crate::agent::hooks;
use crate::agent::memory::PAGE;

/// How many modules had been loaded when the last were checked.
static CHECKED: AtomicU64 = AtomicU64::new(0);

/// The C start files make every module call this, if it exists, ahead of its constructors.
#[unsafe(no_mangle)]
pub extern "C" fn __gmon_start__() {
    new_modules();
}

/// A program that is built for gprof has a `__gmon_start__` of its own.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = new_modules;

/// Where there is nothing to repair it allocates nothing, since `malloc` may not be ready.
pub extern "C" fn new_modules() {
    contained(|| {
        let checked = CHECKED.load(Relaxed);
        if modules::loads() == checked {
            return None;
        }
        let (loads, count) = relocated();
        let agent = modules::containing(&raw const CHECKED as u64, |agent| Some(agent.extent()))?;
        // New modules are listed last. Checking an old one again changes nothing.
        let new = count.saturating_sub(loads - checked)..count;
        let (mut index, mut found) = (0, Vec::new());
        dynamic::find(|dynamic| {
            if new.contains(&index) {
                let relocations = dynamic.relocations().unwrap_or_default().iter();
                let references = relocations.filter_map(|it| Reference::of(&dynamic, it, &agent));
                // A copy is made once, and holds the program's own value from then on.
                let references: Vec<_> = references
                    .filter(|it| checked == 0 || !matches!(it.kind, Kind::Copy { .. }))
                    .collect();
                found.extend((!references.is_empty()).then_some((dynamic.place, references)));
            }
            index += 1;
            None::<()>
        });
        for (place, references) in found {
            let scope = LazyCell::new(|| LocalScope::of(place));
            references.iter().for_each(|it| _ = it.repair(|name| scope.definition(name)));
        }
        Some(CHECKED.fetch_max(loads, Relaxed))
    });
}

/// How many modules have been loaded and how many are listed, when the loader is at work on none.
fn relocated() -> (u64, u64) {
    loop {
        let (loads, mut count) = (modules::loads(), 0);
        dynamic::find(|_| {
            count += 1;
            None::<()>
        });
        // SAFETY: it finds nothing at this address, but first waits for another thread's `dlopen`.
        unsafe { libc::dladdr(std::ptr::null(), &mut std::mem::zeroed()) };
        if modules::loads() == loads {
            return (loads, count);
        }
    }
}

/// What a name would mean without the agent. `local` is asked if the global scope lacks it.
pub fn meaning(name: &CStr, local: impl FnOnce(&CStr) -> Option<u64>) -> Option<u64> {
    let global = lookup::next(name);
    // SAFETY: it only clears this thread's message, which is not the program's.
    unsafe { libc::dlerror() };
    if global.is_null() { local(name) } else { Some(global as u64) }
}

pub fn is_variable(address: u64) -> bool {
    modules::containing(address, |module| Some(!has_flag(&module, address, PF_X))) == Some(true)
}

/// A use of a hooked name that may not be meant for the driver.
struct Reference {
    name: CString,
    slot: u64,
    kind: Kind,
}

enum Kind {
    Address {
        addend: i64,
        weak: bool,
    },
    /// The executable has the variable, and a library gives its first value.
    Copy {
        size: usize,
    },
}

impl Reference {
    fn of(dynamic: &Dynamic, relocation: &Relocation, agent: &Range<u64>) -> Option<Self> {
        let slot = dynamic.module.bias().wrapping_add(relocation.r_offset.get(Le));
        let is_copy = match relocation.r_type(Le, false) {
            elf::R_X86_64_COPY => true,
            // SAFETY: the loader has written an address there.
            elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT => unsafe {
                agent.contains(&(slot as *const u64).read_unaligned()).then_some(false)?
            },
            _ => return None,
        };
        let (name, symbol) = dynamic.symbol(relocation.r_sym(Le, false) as usize)?;
        let weak = symbol.st_bind() == elf::STB_WEAK && !dynamic::is_defined(symbol);
        let kind = if is_copy {
            Kind::Copy { size: symbol.st_size.get(Le) as usize }
        } else {
            Kind::Address { addend: relocation.r_addend.get(Le), weak }
        };
        let is_hooked =
            || name.to_bytes().starts_with(b"cu") && hooks().any(|it| it.symbol == name);
        ((weak || symbol.st_type() != elf::STT_FUNC) && is_hooked()).then(|| Self {
            name: name.into(),
            slot,
            kind,
        })
    }

    fn repair(&self, local: impl FnOnce(&CStr) -> Option<u64>) -> Option<()> {
        let meaning = meaning(&self.name, local);
        let variable = meaning.filter(|&address| is_variable(address));
        let bytes = match self.kind {
            Kind::Address { addend, weak } => {
                let address = variable.or((weak && meaning.is_none()).then_some(0))?;
                address.wrapping_add_signed(addend).to_ne_bytes().to_vec()
            }
            Kind::Copy { size } => {
                let source = variable?;
                modules::containing(source, |it| {
                    Some(it.rest_of_segment(source)?.get(..size)?.to_vec())
                })?
            }
        };
        modules::containing(self.slot, |module| store(&module, self.slot, &bytes))
    }
}

fn has_flag(module: &Module, address: u64, flag: u32) -> bool {
    let mut segments = module.segments(PT_LOAD);
    segments.any(|(header, range)| range.contains(&address) && header.p_flags & flag != 0)
}

fn store(module: &Module, slot: u64, bytes: &[u8]) -> Option<()> {
    has_flag(module, slot, PF_W).then_some(())?;
    // The loader has made the whole pages of this range read-only.
    let pages = |range: Range<u64>| range.start / PAGE * PAGE..range.end / PAGE * PAGE;
    let sealed = module.segments(PT_GNU_RELRO).map(|it| pages(it.1)).find(|it| it.contains(&slot));
    // SAFETY: the slot is one that the loader wrote, in a writable segment, and it gets what the
    // loader would have written without the agent.
    unsafe {
        let protect = |access| match &sealed {
            Some(pages) => {
                mprotect(pages.start as *mut _, (pages.end - pages.start) as usize, access).ok()
            }
            None => Some(()),
        };
        protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
        (slot as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        protect(MprotectFlags::READ)
    }
}
