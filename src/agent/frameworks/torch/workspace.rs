//! PyTorch takes cuBLAS's workspaces from its own allocator and keeps them. Only native frames tell
//! them from the tensors of the same line.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

use crate::agent::loader::symbols;
use crate::agent::session::Session;
use crate::agent::stacks::{self, function_at};
use crate::agent::table::{Table, hash};

const TAKERS: [&CStr; 2] =
    [c"_ZN2at4cuda24getCurrentCUDABlasHandleEv", c"_ZN2at4cuda22getCUDABlasLtWorkspaceEv"];
/// The smallest that `CUBLAS_WORKSPACE_CONFIG` is documented with.
const SMALLEST: u64 = 128 << 10;
const DEPTH: usize = 24;

#[inline]
pub fn stack_of_block(session: &Session, size: u64) -> u32 {
    // A request of the same size, from the same line and as deep in the native stack, is the same call.
    static TENSORS: Table<{ 1 << 12 }> = Table::new();
    let stack = stacks::capture_briefly(session);
    if stack == 0 || size < SMALLEST {
        return stack;
    }
    let call = hash(stack.into(), (size, &raw const stack as usize));
    if TENSORS.get(call).is_none() {
        if stacks::is_called_from(takers(), DEPTH) {
            return stacks::capture(session);
        }
        TENSORS.insert(call, 0);
    }
    stack
}

fn takers() -> &'static [Range<u64>] {
    static FOUND: OnceLock<Vec<Range<u64>>> = OnceLock::new();
    FOUND.get().unwrap_or_else(|| {
        // Found outside the cell's lock, which must never be held while waiting for the loader's.
        let addresses =
            TAKERS.map(|symbol| symbols::in_library(c"libtorch_cuda.so", symbol) as u64);
        let found = addresses.into_iter().filter_map(function_at).collect();
        FOUND.get_or_init(|| found)
    })
}
