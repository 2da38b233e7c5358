//! Watches calls of a C++ library's exported function.
//!
//! The entry point looks at the arguments and then jumps on. So it needs no signature, and no frame
//! of the agent's stands in the way of an exception.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;

use super::symbols;
use crate::agent::hook::cached;

/// The integer arguments that come in registers. The function must take no floating-point ones.
pub type Arguments = [u64; 6];

pub struct Original {
    symbol: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    pub const fn new(symbol: &'static str) -> Self {
        let Ok(symbol) = CStr::from_bytes_with_nul(symbol.as_bytes()) else {
            panic!("a symbol ends in NUL")
        };
        Self { symbol, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    #[inline]
    pub fn address(&self) -> *mut c_void {
        cached(&self.address, || symbols::hidden(self.symbol))
    }
}

/// Exports `$symbol`, which calls `$observer` with the [`Arguments`] and goes on to the original.
macro_rules! interpose {
    ($symbol:literal, $observer:expr) => {
        const _: () = {
            use $crate::agent::loader::interpose::{Arguments, Original};

            #[unsafe(naked)]
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn entry() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "sub rsp, 56",
                    ".cfi_adjust_cfa_offset 56",
                    "mov [rsp], rdi",
                    "mov [rsp + 8], rsi",
                    "mov [rsp + 16], rdx",
                    "mov [rsp + 24], rcx",
                    "mov [rsp + 32], r8",
                    "mov [rsp + 40], r9",
                    "mov rdi, rsp",
                    "call {observe}",
                    "mov rdi, [rsp]",
                    "mov rsi, [rsp + 8]",
                    "mov rdx, [rsp + 16]",
                    "mov rcx, [rsp + 24]",
                    "mov r8, [rsp + 32]",
                    "mov r9, [rsp + 40]",
                    "add rsp, 56",
                    ".cfi_adjust_cfa_offset -56",
                    "test rax, rax",
                    "jz 2f",
                    "jmp rax",
                    "2:",
                    "ret",
                    ".cfi_endproc",
                    observe = sym observe,
                )
            }

            extern "C" fn observe(arguments: &Arguments) -> *mut std::ffi::c_void {
                static ORIGINAL: Original = Original::new(concat!($symbol, "\0"));
                $crate::agent::guard::contained(|| $observer(arguments));
                ORIGINAL.address()
            }
        };
    };
}
