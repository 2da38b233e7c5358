//! Walks the native stack. Whatever the rules say, it reads nothing that is not mapped.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::rules::Rule;
use crate::agent::loader::modules;
use crate::agent::memory::{PAGE, is_readable, read};

#[derive(Clone, Copy)]
pub struct Registers {
    instruction: u64,
    stack: u64,
    frame: u64,
}

impl Registers {
    /// Valid until the calling function returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (instruction, stack, frame);
        // SAFETY: it only copies registers.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") instruction, out("rcx") stack, out("rdx") frame,
                options(nomem, preserves_flags),
            );
        }
        Self { instruction, stack, frame }
    }

    /// An address inside the call instruction of each caller, innermost first.
    #[inline]
    pub fn calls(self) -> Calls {
        let own = thread_stack();
        let on_own = own.contains(&self.stack);
        let mapped = if on_own { self.stack..own.end } else { 0..0 };
        Calls { registers: self, mapped, on_own, epoch: modules::epoch() }
    }
}

pub struct Calls {
    registers: Registers,
    mapped: Range<u64>,
    /// False on the stack of a coroutine or a signal handler, whose end is not known.
    on_own: bool,
    epoch: u64,
}

impl Calls {
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        let mapped =
            address.is_multiple_of(8) && (self.mapped.contains(&address) || self.probe(address));
        // SAFETY: the word is aligned, and on a page of the stack or one that was just probed.
        mapped.then(|| unsafe { read(address) })
    }

    #[cold]
    fn probe(&mut self, address: u64) -> bool {
        let readable = !self.on_own && is_readable(address);
        if readable {
            let page = address / PAGE * PAGE;
            self.mapped = page..page + PAGE;
        }
        readable
    }
}

impl Iterator for Calls {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        let Registers { instruction, stack, mut frame } = self.registers;
        let rule = Rule::at(instruction, self.epoch);
        let stack = Some(rule.caller_stack(stack, frame)).filter(|&caller| caller > stack)?;
        let instruction = self.word(stack.wrapping_sub(8))?.checked_sub(1)?;
        if let Some(offset) = rule.saved_frame_pointer() {
            frame = self.word(stack.wrapping_sub(offset))?;
        }
        self.registers = Registers { instruction, stack, frame };
        Some(instruction)
    }
}

#[inline]
fn thread_stack() -> Range<u64> {
    thread_local! {
        static BOUNDS: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
    }
    let (start, end) = BOUNDS.get().unwrap_or_else(|| {
        let bounds = ask_for_bounds();
        BOUNDS.set(Some(bounds));
        bounds
    });
    start..end
}

#[cold]
fn ask_for_bounds() -> (u64, u64) {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (start as u64, start as u64 + size as u64)
}
