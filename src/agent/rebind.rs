//! Gives a library its own variables back.
//!
//! A library that loads the driver by hand may keep each function in a global of the same name. The
//! loader binds those to the agent's exported functions, and assigning to one would crash.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Rela, Elf64_Sym, PF_W, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD};
use rustix::mm::{MprotectFlags, mprotect};

use super::stacks::modules::{self, Module};

const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
/// The relocations at the start of the table that name no symbol.
const DT_RELACOUNT: u64 = 0x6fff_fff9;
const R_X86_64_64: u64 = 1;
const R_X86_64_GLOB_DAT: u64 = 6;
const STT_OBJECT: u8 = 1;
const PAGE: u64 = 4096;

/// `caller` is code that is looking a driver function up, and so has yet to store it.
pub fn variables_of(caller: u64) -> Option<()> {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let agent = modules::containing(&raw const LAST as u64, |agent| Some(agent.extent()))?;
    let loads = modules::loads();
    modules::containing(caller, |module| {
        let this = module.bias().wrapping_add(loads);
        (LAST.swap(this, Relaxed) != this).then(|| rebind(&module, &agent))?
    })
}

fn rebind(module: &Module, agent: &Range<u64>) -> Option<()> {
    let (_, dynamic) = module.segments(PT_DYNAMIC).next()?;
    let entries = (0..).map_while(|index| element::<[u64; 2]>(module, dynamic.start, index));
    let entries = entries.take_while(|[tag, _]| *tag != 0);
    let value = |wanted| Some(entries.clone().find(|[tag, _]| *tag == wanted)?[1]);
    let (symbols, table) = (value(DT_SYMTAB)?, value(DT_RELA)?);

    for index in
        value(DT_RELACOUNT).unwrap_or(0)..value(DT_RELASZ)? / size_of::<Elf64_Rela>() as u64
    {
        let Elf64_Rela { r_offset, r_info, r_addend } = element(module, table, index)?;
        let slot = module.bias().wrapping_add(r_offset);
        if matches!(r_info & 0xffff_ffff, R_X86_64_64 | R_X86_64_GLOB_DAT)
            && agent.contains(&element(module, slot, 0)?)
            && let Elf64_Sym { st_info, st_shndx: 1.., st_value, .. } =
                element(module, symbols, r_info >> 32)?
            && st_info & 0xf == STT_OBJECT
        {
            store(module, slot, (module.bias() + st_value).wrapping_add_signed(r_addend));
        }
    }
    Some(())
}

/// Of an array of plain integers in the module; none beyond the end of its segment.
fn element<T: Copy>(module: &Module, array: u64, index: u64) -> Option<T> {
    let bytes = module.rest_of_segment(array + index * size_of::<T>() as u64)?;
    // SAFETY: the bytes are there, and any are a valid `T`.
    (bytes.len() >= size_of::<T>()).then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

fn store(module: &Module, slot: u64, address: u64) -> Option<()> {
    module
        .segments(PT_LOAD)
        .find(|(header, range)| range.contains(&slot) && header.p_flags & PF_W != 0)?;
    let page = slot / PAGE * PAGE;
    // The loader has made the whole pages of this range read-only.
    let sealed = module
        .segments(PT_GNU_RELRO)
        .any(|(_, range)| (range.start / PAGE..range.end / PAGE).contains(&(slot / PAGE)));
    // SAFETY: the slot is one that the loader wrote, in a writable segment, and it gets what the
    // loader would have written without the agent.
    unsafe {
        let protect = |access| {
            if sealed { mprotect(page as *mut _, PAGE as usize, access).ok() } else { Some(()) }
        };
        protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
        (slot as *mut u64).write_unaligned(address);
        protect(MprotectFlags::READ)
    }
}
