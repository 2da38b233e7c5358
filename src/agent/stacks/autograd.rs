//! PyTorch runs a backward pass on threads of its own, which have no Python frames. Their stacks
//! are continued with the node that is running and the stack that started the pass.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};

use crate::agent::loader::interpose::Arguments;
use crate::agent::loader::symbols;
use crate::agent::memory::{peek, read};
use crate::agent::session;
use crate::wire::stacks::RawFrame;

const LIBRARY: &CStr = c"libtorch_cpu.so";
const CURRENT_NODE: &CStr = c"_ZN5torch8autograd16get_current_nodeEv";
/// Its name shows that nodes are held by `std::shared_ptr`, which that of `CURRENT_NODE` does not.
const WITNESS: &CStr = c"_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptrINS0_9GraphTaskEES2_INS0_4NodeEEONS0_11InputBufferE";

#[repr(C)]
struct SharedPointer {
    object: u64,
    control: *const ControlBlock,
}

#[repr(C)]
struct ControlBlock {
    vtable: usize,
    owners: AtomicI32,
}

type CurrentNode = unsafe extern "C" fn(*mut SharedPointer);

static CURRENT: OnceLock<Option<CurrentNode>> = OnceLock::new();
/// The stack that started the latest pass.
static STARTER: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static STARTS_PASSES: Cell<bool> = const { Cell::new(false) };
}

interpose!(
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_",
    begin_pass
);

fn begin_pass(_: &Arguments) {
    let Some(session) = session::attached() else { return };
    if CURRENT.get().is_none() {
        let known = !symbols::in_library(LIBRARY, WITNESS).is_null();
        let function = symbols::in_library(LIBRARY, CURRENT_NODE);
        // SAFETY: a function that returns a `shared_ptr` writes it through a hidden argument.
        let function = unsafe { std::mem::transmute::<*mut c_void, Option<CurrentNode>>(function) };
        let _ = CURRENT.set(function.filter(|_| known));
    }
    // A pass within a pass, as for a checkpoint, keeps the outer one's stack.
    if Node::current().is_none() {
        STARTS_PASSES.set(true);
        STARTER.store(super::capture_briefly(session), Relaxed);
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    pub node: Node,
    pub caller: u32,
}

impl Step {
    /// `None` too on a thread that runs its own pass, whose stack is whole.
    #[inline]
    pub fn current() -> Option<Self> {
        let caller = STARTER.load(Relaxed);
        if caller == 0 || STARTS_PASSES.get() {
            return None;
        }
        Some(Self { node: Node::current()?, caller })
    }
}

/// A type of node, by its table of virtual functions.
#[derive(Clone, Copy, Hash)]
pub struct Node(u64);

impl Node {
    #[inline]
    fn current() -> Option<Self> {
        let current = (*CURRENT.get()?)?;
        let mut node = SharedPointer { object: 0, control: std::ptr::null() };
        // SAFETY: the function copies a thread-local pointer, which keeps the node alive. So the
        // copy is never the last owner, and dropping it only lowers the count.
        unsafe {
            current(&mut node);
            node.control.as_ref()?.owners.fetch_sub(1, Relaxed);
            (node.object != 0).then(|| Self(read(node.object)))
        }
    }

    pub fn describe(self) -> Option<RawFrame> {
        const MAX_NAME: u64 = 200;
        let type_info: u64 = peek(self.0.wrapping_sub(8))?;
        let name: u64 = peek(type_info.wrapping_add(8))?;
        let bytes = (0..MAX_NAME).map_while(|at| peek::<u8>(name + at).filter(|&byte| byte != 0));
        Some(RawFrame::Backward { node: bytes.map(char::from).collect() })
    }
}
