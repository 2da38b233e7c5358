//! The device code that records heap calls, and the names that tie a module to it.

use std::iter::zip;

use super::cubin::Symbol;
use crate::wire::device::{Ring, control, link};
use crate::wire::ring::PATIENCE;

/// Every heap call of a kernel ends in one of these, which the driver supplies. Each stands beside
/// the wrapper's function for it, in the order of [`GpuCall::KINDS`](crate::wire::device::GpuCall).
pub const CALLS: [(&[u8], &[u8]); 3] = [
    (b"malloc", b"gpuheap_malloc"),
    (b"__cuda_syscall_aligned_malloc", b"gpuheap_aligned_malloc"),
    (b"free", b"gpuheap_free"),
];
/// The one function that makes the real calls.
pub const CORE: &[u8] = b"gpuheap_call";
/// What each place points to, until it is pointed at a function.
pub const ANCHOR: &[u8] = b"gpuheap_anchor";

/// A kernel that makes any call has at least this many, so the wrapper never adds to them.
pub const REGISTERS: u32 = 24;
/// Well above what the wrapper's two frames take.
pub const MAX_STACK: u32 = 256;

pub fn renamed(name: &[u8]) -> Option<&'static [u8]> {
    CALLS.iter().find(|(real, _)| *real == name).map(|(_, wrapped)| *wrapped)
}

/// One of the heap's functions, left to the driver.
pub fn is_import(symbol: &Symbol) -> bool {
    symbol.section().is_none() && renamed(symbol.name).is_some()
}

pub fn is_entry(name: &[u8]) -> bool {
    CALLS.iter().any(|(_, wrapped)| *wrapped == name)
}

/// With room for the addresses of `functions` functions. Few texts come of it, so that the driver
/// mostly finds them in its cache.
///
/// It names only those of the heap's functions that the program `imports`. The driver sets memory
/// aside for the stack of each one that is named, in every thread that the GPU can run.
pub fn ptx(functions: usize, imports: &[&[u8]]) -> Vec<u8> {
    let places = vec!["gpuheap_anchor"; functions.max(64).next_power_of_two()];
    let words = [vec!["0"; link::PLACES], places].concat().join(", ");
    let bytes = |words: usize| (words * size_of::<u64>()) as u64;
    let values = [
        ("{LINK_ORIGIN}", bytes(link::ORIGIN)),
        ("{CONTROL_LIMIT}", bytes(control::LIMIT)),
        ("{CONTROL_RESUME}", bytes(control::RESUME)),
        ("{RING_LIMIT}", bytes(Ring::LIMIT)),
        ("{RING_LOST}", bytes(Ring::LOST)),
        ("{RING_SLOTS}", bytes(Ring::FIRST_SLOT)),
        ("{PAIR_DISTANCE}", bytes(Ring::PAIR_DISTANCE)),
        ("{SLOT_BITS}", Ring::SLOT_BITS.into()),
        ("{PATIENCE}", PATIENCE),
        ("{MALLOC}", 0),
        ("{ALIGNED_MALLOC}", 1),
        ("{FREE}", 2),
    ];
    let fill = |text: String, (name, value): (&str, u64)| text.replace(name, &value.to_string());
    let mut text = values.into_iter().fold(include_str!("wrapper.ptx").to_owned(), fill);
    for (mark, (name, _)) in zip(["{IF_MALLOC}", "{IF_ALIGNED_MALLOC}", "{IF_FREE}"], CALLS) {
        text = text.replace(mark, if imports.contains(&name) { "" } else { "//" });
    }
    text.replace("{LINK}", &words).into_bytes()
}
