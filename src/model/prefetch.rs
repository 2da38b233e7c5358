//! Lets the cache misses of several events overlap.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

const LINE: usize = 64;

/// Starts to fetch a value that will be needed soon, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let last = size_of::<T>().saturating_sub(align_of::<T>());
    for line in 0..last.div_ceil(LINE) + 1 {
        let address = std::ptr::from_ref(value).cast::<i8>().wrapping_add(last.min(line * LINE));
        // SAFETY: every x86-64 has the instruction, and it is only a hint.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
    }
}
