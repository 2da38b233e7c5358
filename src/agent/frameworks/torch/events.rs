//! Joins what the allocator's trace and then the scalar hook say of one call into one record.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::allocator::{Entry, action};
use super::{ALLOCATOR, start, workspace};
use crate::agent::driver::{driver, query};
use crate::agent::guard::{Inside, contained};
use crate::agent::loader::interpose::Arguments;
use crate::agent::session::{self, Session, thread_id};
use crate::agent::{clock, stacks};
use crate::wire::frameworks::Kind;
use crate::wire::{Op, Record};

/// What the trace has said of the call that this thread is in.
#[derive(Clone, Copy)]
enum Said {
    Nothing,
    Alloc { address: u64, requested: u64, stream: u64 },
    FreeRequested { address: u64 },
    OutOfMemory,
}

thread_local! {
    static SAID: Cell<Said> = const { Cell::new(Said::Nothing) };
    /// When it said so. The processor's counter is slow to read, and PyTorch has just read it.
    static TICKS: Cell<u64> = const { Cell::new(0) };
}

interpose!("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", usage);
interpose!("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", out_of_memory);

/// Of a `c10::Device`, if it is a GPU.
#[inline]
fn ordinal(device: u64) -> Option<u8> {
    const CUDA: u8 = 1;
    let [kind, ordinal, ..] = device.to_le_bytes();
    (kind == CUDA).then_some(ordinal)
}

#[inline]
fn on(device: u8, kind: Kind) -> Record {
    let time = clock::at(TICKS.take()).unwrap_or_else(clock::now);
    Record {
        code: kind as u8,
        result: device.into(),
        thread: thread_id(),
        ..Record::new(Op::Framework, time)
    }
}

/// A forked child that drops its parent's tensors has no session, and nothing to report.
#[inline]
fn usage(&[address, change, _allocated, reserved, device, _]: &Arguments) {
    let Some((device, session)) = ordinal(device).and_then(|d| Some((d, session::attached()?)))
    else {
        return;
    };
    let (said, size) = (SAID.replace(Said::Nothing), (change as i64).unsigned_abs());
    if (change as i64) < 0 {
        stacks::notice_shutdown(session);
        let waits = matches!(said, Said::FreeRequested { address: asked } if asked == address);
        let kind = if waits { Kind::PendingFree } else { Kind::Free };
        session.publish(Record { address, detail: reserved, ..on(device, kind) });
        return;
    }
    let (kind, owner, detail) = match said {
        Said::Alloc { address: given, requested, stream } if given == address => {
            (Kind::Tensor, stream, requested)
        }
        // SAFETY: it is allocating.
        _ if unsafe { start(session) } => (Kind::FirstTensor, 0, reserved),
        _ => (Kind::BareTensor, 0, reserved),
    };
    let stack = workspace::stack_of_block(session, size);
    session.publish(Record { address, size, owner, detail, stack, ..on(device, kind) });
}

fn out_of_memory(&[size, _allocated, reserved, device, ..]: &Arguments) {
    let Some((device, session)) = ordinal(device).and_then(|d| Some((d, session::attached()?)))
    else {
        return;
    };
    if matches!(SAID.replace(Said::Nothing), Said::OutOfMemory) {
        return;
    }
    // SAFETY: it is allocating.
    let kind = if unsafe { start(session) } {
        // Its very first request, refused without a call to the driver.
        report_cap(session, device, true);
        Kind::OutOfMemory
    } else {
        Kind::BareOutOfMemory
    };
    let stack = stacks::capture_briefly(session);
    session.publish(Record {
        size,
        address: u64::MAX,
        detail: reserved,
        stack,
        ..on(device, kind)
    });
}

/// # Safety
/// `entry` must be a whole `TraceEntry` of the recognised allocator.
pub unsafe extern "C" fn track(_closure: *const c_void, entry: *const Entry) {
    // SAFETY: the caller says so.
    let Entry { action, address, size, stream, .. } = unsafe { entry.read() };
    match action {
        action::ALLOC => SAID.set(Said::Alloc { address, requested: size, stream }),
        action::FREE_REQUESTED => SAID.set(Said::FreeRequested { address }),
        action::FREE_COMPLETED if matches!(SAID.get(), Said::FreeRequested { address: asked } if asked == address) =>
        {
            SAID.set(Said::Nothing);
        }
        // SAFETY: as above.
        _ => return contained(|| unsafe { publish(entry) }).flatten().unwrap_or(()),
    }
    // SAFETY: as above.
    TICKS.set(
        ALLOCATOR.get().and_then(Option::as_ref).map_or(0, |found| unsafe { found.ticks(entry) }),
    );
}

/// For the entries that no call of the scalar hook completes.
///
/// # Safety
/// As for [`track`].
#[inline(never)]
unsafe fn publish(entry: *const Entry) -> Option<()> {
    let (session, allocator) = (session::attached()?, ALLOCATOR.get()?.as_ref()?);
    // SAFETY: the caller says so.
    let (Entry { action, device, address, size, stream, .. }, pool) =
        unsafe { (entry.read(), allocator.pool(entry)) };
    let device = device as u8;
    let kind = match action {
        action::FREE_COMPLETED => Kind::Reusable,
        action::SEGMENT_ALLOC => Kind::Segment,
        action::SEGMENT_MAP => Kind::Pages,
        action::SEGMENT_FREE | action::SEGMENT_UNMAP if allocator.is_allocating() => Kind::Evicted,
        action::SEGMENT_FREE | action::SEGMENT_UNMAP => Kind::Returned,
        action::OUT_OF_MEMORY => Kind::OutOfMemory,
        _ => return None,
    };
    let mut stack = 0;
    if kind != Kind::Reusable {
        report_cap(session, device, kind == Kind::OutOfMemory);
    }
    if kind == Kind::OutOfMemory {
        SAID.set(Said::OutOfMemory);
        stack = stacks::capture_briefly(session);
    }
    let [detail, duration] = pool;
    session.publish(Record {
        address,
        size,
        owner: stream,
        detail,
        duration,
        stack,
        ..on(device, kind)
    });
    Some(())
}

/// At a failure the allocator has just made CUDA calls of its own, so one more does no harm.
fn report_cap(session: &Session, device: u8, failing: bool) -> Option<()> {
    static EVER_CAPPED: AtomicBool = AtomicBool::new(false);
    let _inside = Inside::enter()?;
    let allocator = ALLOCATOR.get()?.as_ref().filter(|found| failing || found.plain_fraction)?;
    // SAFETY: the allocator has just named the device.
    let fraction = unsafe { allocator.fraction(device) }?;
    if fraction >= 1.0 && !EVER_CAPPED.load(Relaxed) {
        return None;
    }
    EVER_CAPPED.store(true, Relaxed);
    // SAFETY: the driver writes one size.
    let total = unsafe { query(|total| driver().cuDeviceTotalMem_v2(total, device.into())) }?;
    session.publish(Record {
        size: (fraction * total as f64).round() as u64,
        ..on(device, Kind::Cap)
    });
    Some(())
}
