//! The driver's start, the beginning and end of contexts, and the objects that cost them memory.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::pools;
use crate::agent::contexts::{self, Context, Turn};
use crate::agent::driver::driver;
use crate::agent::driver::sys::{CUDA_SUCCESS, CUcontext, CUdevice, CUstream};
use crate::agent::hook::After;
use crate::agent::ledger::{self, Change, Meter};
use crate::agent::per_process::PerProcess;
use crate::agent::session::Session;
use crate::agent::{device, hooks, stacks};
use crate::event::LedgerRow;

observers! { |session|
    cuInit(_flags: c_uint) => init(session);

    cuCtxCreate_v2(out: *mut CUcontext, _flags: c_uint, device: CUdevice) => create(session, out, device);
    cuCtxCreate_v3(out: *mut CUcontext, _params: *mut c_void, _count: c_int, _flags: c_uint, device: CUdevice) => create(session, out, device);
    cuCtxCreate_v4(out: *mut CUcontext, _params: *mut c_void, _flags: c_uint, device: CUdevice) => create(session, out, device);
    cuCtxDestroy(context: CUcontext) => destroy(session, context);
    cuCtxDestroy_v2(context: CUcontext) => destroy(session, context);

    cuDevicePrimaryCtxRetain(out: *mut CUcontext, device: CUdevice) => retain_primary(session, out, device);
    cuDevicePrimaryCtxRelease(device: CUdevice) => release_primary(session, device, false);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice) => release_primary(session, device, false);
    cuDevicePrimaryCtxReset(device: CUdevice) => release_primary(session, device, true);
    cuDevicePrimaryCtxReset_v2(device: CUdevice) => release_primary(session, device, true);

    cuStreamCreate(_out: *mut CUstream, _flags: c_uint) => driver_object(session);
    cuStreamCreateWithPriority(_out: *mut CUstream, _flags: c_uint, _priority: c_int) => driver_object(session);
}

/// The primary context of each device that has one, and how often the program has retained it.
static PRIMARY: PerProcess<Mutex<HashMap<CUdevice, (&'static Context, u32)>>> = PerProcess::new();

fn init(session: &'static Session) -> impl After {
    static PREPARED: AtomicBool = AtomicBool::new(false);
    move |result| {
        if result != CUDA_SUCCESS {
            session.warn(format!("the CUDA driver did not start: cuInit gave error {result}"));
        } else if !PREPARED.swap(true, Relaxed) {
            prepare(session);
        }
    }
}

/// Asks the loader now for what later calls need. Those may come under a lock of the program's, for
/// which a constructor waits; this one loads libraries itself.
fn prepare(session: &Session) {
    driver();
    hooks().for_each(|hook| _ = hook.next());
    // The first stack looks for Python.
    stacks::capture_briefly(session);
}

unsafe fn create(session: &'static Session, out: *mut CUcontext, device: CUdevice) -> impl After {
    let mut meter = Meter::start_without_context(session, device as u32);
    move |result| {
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just written it.
            let handle = unsafe { *out };
            // The handle's last context has ended, in a call that another thread has yet to record.
            drop(contexts::known(handle).map(|last| Turn::take(last.device as CUdevice)));
            meter.charge(contexts::begin(session, handle, device), LedgerRow::Context);
        }
    }
}

unsafe fn retain_primary(
    session: &'static Session,
    out: *mut CUcontext,
    device: CUdevice,
) -> impl After {
    let turn = Turn::take(device);
    // SAFETY: `out` is the call's own.
    let created =
        (!PRIMARY.lock().contains_key(&device)).then(|| unsafe { create(session, out, device) });
    move |result| {
        created.into_iter().for_each(|created| created(result));
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just written it.
            let context = contexts::begin(session, unsafe { *out }, device);
            PRIMARY.lock().entry(device).or_insert((context, 0)).1 += 1;
        }
        drop(turn);
    }
}

fn destroy(session: &'static Session, handle: CUcontext) -> impl After {
    let ending = contexts::known(handle).map(|context| {
        (context, Turn::take(context.device as CUdevice), about_to_end(session, context))
    });
    move |result| {
        if let (CUDA_SUCCESS, Some((context, _turn, _change))) = (result, ending) {
            end(session, context);
        }
    }
}

fn release_primary(session: &'static Session, device: CUdevice, reset: bool) -> impl After {
    let turn = Turn::take(device);
    let primary = PRIMARY.lock().get_mut(&device).map(|(context, retained)| {
        *retained = retained.saturating_sub(1);
        (*context, reset || *retained == 0)
    });
    let change =
        primary.filter(|(_, last)| *last).map(|(context, _)| about_to_end(session, context));
    move |result| {
        let (mut flags, mut active) = (0, 0);
        // SAFETY: the driver writes two integers. It alone knows whether others still hold the context.
        let mut is_gone = || unsafe {
            driver().cuDevicePrimaryCtxGetState(device, &mut flags, &mut active) == CUDA_SUCCESS
                && active == 0
        };
        if let (CUDA_SUCCESS, Some((context, _))) = (result, primary)
            && (reset || is_gone())
        {
            PRIMARY.lock().remove(&device);
            end(session, context);
        }
        drop((change, turn));
    }
}

fn about_to_end(session: &'static Session, context: &Context) -> Change {
    ledger::sample(session, context.device);
    Change::begin(session)
}

fn end(session: &'static Session, context: &'static Context) {
    device::context_ended(context);
    contexts::end(session, context);
    device::follow_notes(session);
    pools::sample_all(session);
}

/// Books what a call costs the current context in streams, graphs and the like.
pub fn driver_object(session: &'static Session) -> impl After {
    let measuring =
        contexts::current(session).map(|context| (context, Meter::start(session, context)));
    move |_| {
        if let Some((context, mut meter)) = measuring {
            meter.charge(context, LedgerRow::DriverObjects);
        }
    }
}
