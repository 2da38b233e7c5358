//! NVTX's memory annotations, by which a custom allocator tells what it hands out. NVTX's heap is a
//! slab here, and its region a block.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::message::Message;
use super::{Callback, recording, tell};
use crate::agent::driver::sys::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
use crate::agent::driver::{driver, query};
use crate::agent::frameworks::stamped;
use crate::agent::session::Session;
use crate::agent::{contexts, stacks};
use crate::wire::Record;
use crate::wire::frameworks::{FrameworkNote, Kind};

pub const CALLBACKS: &[Callback] = &[
    (0, register_slab as _),
    (1, clear_slab::<false> as _),
    (2, clear_slab::<true> as _),
    (3, register_blocks as _),
    (4, resize_blocks as _),
    (5, unregister_blocks as _),
];

const VIRTUAL_ADDRESS: u32 = 1;
/// A heap of this usage describes the fields of one object.
const LAYOUT: u32 = 2;
/// The handle of a heap that is none of the trace's business.
const IGNORED: u64 = u64::MAX;

#[derive(Clone, Copy)]
#[repr(C)]
struct Span {
    size: u64,
    start: u64,
}

#[repr(C)]
struct Heap {
    header: [u32; 2],
    usage: u32,
    kind: u32,
    span_size: usize,
    span: *const Span,
    category: u32,
    name_kind: u32,
    name: *const c_void,
}

#[repr(C)]
struct Array {
    count: usize,
    stride: usize,
    first: *const c_void,
}

#[repr(C)]
struct Registration {
    header: u32,
    kind: u32,
    slab: u64,
    spans: Array,
    handles: *mut u64,
}

#[repr(C)]
struct Batch {
    header: u32,
    kind: u32,
    elements: Array,
}

impl Array {
    /// # Safety
    /// Each element must start with a `T`.
    unsafe fn elements<T>(&self) -> impl Iterator<Item = T> {
        let (count, stride) = (if self.first.is_null() { 0 } else { self.count }, self.stride);
        // SAFETY: the caller says so.
        (0..count)
            .map(move |at| unsafe { self.first.byte_add(at * stride).cast::<T>().read_unaligned() })
    }
}

/// `None` for memory that CUDA does not know, since allocators of host memory use NVTX too.
fn device_of(session: &Session, address: u64) -> Option<u32> {
    static HAS_DRIVER: AtomicBool = AtomicBool::new(false);
    if !HAS_DRIVER.load(Relaxed) {
        contexts::alive().first()?;
        HAS_DRIVER.store(true, Relaxed);
    }
    // SAFETY: the driver writes one ordinal.
    let owner = unsafe {
        query(|ordinal: *mut u32| {
            driver().cuPointerGetAttribute(
                ordinal.cast(),
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                address,
            )
        })
    };
    owner.inspect(|&device| contexts::announce_card(session, device))
}

unsafe extern "C" fn register_slab(_domain: *const c_void, heap: Option<&Heap>) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let registered = recording(|session| {
        let heap = heap.filter(|heap| heap.kind == VIRTUAL_ADDRESS && heap.usage != LAYOUT)?;
        // SAFETY: the kinds say what these are.
        let (&Span { start, size }, name) = unsafe {
            (heap.span.as_ref()?, Message { kind: heap.name_kind, value: heap.name }.text())
        };
        let (device, id) = (device_of(session, start)?, NEXT.fetch_add(1, Relaxed));
        tell(session, FrameworkNote::Slab { id, name, device, start, size });
        Some(id)
    });
    registered.flatten().unwrap_or(IGNORED)
}

extern "C" fn clear_slab<const KEEP: bool>(_domain: *const c_void, id: u64) {
    if id != IGNORED {
        recording(|session| tell(session, FrameworkNote::SlabCleared { id, keep: KEEP }));
    }
}

/// A block's handle is its address.
unsafe extern "C" fn register_blocks(_domain: *const c_void, batch: Option<&Registration>) {
    let Some(batch) = batch.filter(|batch| batch.kind == VIRTUAL_ADDRESS) else { return };
    // SAFETY: the kind says what the elements are.
    let spans = || unsafe { batch.spans.elements::<Span>() };
    for (at, span) in spans().enumerate().filter(|_| !batch.handles.is_null()) {
        let handle = if batch.slab == IGNORED { IGNORED } else { span.start };
        // SAFETY: there is room for a handle for each.
        unsafe { batch.handles.add(at).write(handle) };
    }
    if batch.slab == IGNORED {
        return;
    }
    recording(|session| {
        let stack = stacks::capture(session);
        for Span { start: address, size } in spans() {
            let device = if batch.slab == 0 { device_of(session, address) } else { Some(0) };
            if let Some(device) = device {
                let (owner, result) = (batch.slab, device as u16);
                session.publish(Record {
                    address,
                    size,
                    owner,
                    result,
                    stack,
                    ..stamped(Kind::Block)
                });
            }
        }
    });
}

unsafe extern "C" fn resize_blocks(_domain: *const c_void, batch: Option<&Batch>) {
    let Some(batch) = batch.filter(|batch| batch.kind == VIRTUAL_ADDRESS) else { return };
    recording(|session| {
        let stack = stacks::capture(session);
        // SAFETY: the kind says what the elements are.
        for Span { start: address, size } in unsafe { batch.elements.elements() } {
            session.publish(Record { address, size, stack, ..stamped(Kind::BlockResized) });
        }
    });
}

unsafe extern "C" fn unregister_blocks(_domain: *const c_void, batch: Option<&Batch>) {
    let Some(batch) = batch else { return };
    recording(|session| {
        // SAFETY: each element is a pointer or a handle, which are the same here.
        for address in unsafe { batch.elements.elements() } {
            session.publish(Record { address, ..stamped(Kind::BlockFreed) });
        }
    });
}
