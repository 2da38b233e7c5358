//! The contexts and devices that the program has used.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::driver::sys::{CUcontext, CUdevice, CUstream, CUuuid};
use super::driver::{driver, query};
use super::per_process::{PerProcess, generation};
use super::session::{Session, thread_id};
use crate::wire::{Card, Note};

/// One life of a context: after a reset the same handle is another one.
#[derive(Debug)]
pub struct Context {
    /// From one.
    pub id: u32,
    pub device: u32,
    handle: usize,
    alive: AtomicBool,
    announced: AtomicBool,
}

static ALIVE: PerProcess<Mutex<Vec<&'static Context>>> = PerProcess::new();
static MADE: AtomicU32 = AtomicU32::new(0);

impl Context {
    pub fn handle(&self) -> CUcontext {
        std::ptr::with_exposed_provenance_mut(self.handle)
    }

    /// Runs `calls` with this context current.
    pub fn enter<T>(&self, calls: impl FnOnce() -> T) -> Option<T> {
        struct Pop;
        impl Drop for Pop {
            fn drop(&mut self) {
                // SAFETY: the driver writes one handle.
                unsafe { query(|popped| driver().cuCtxPopCurrent_v2(popped)) };
            }
        }
        // SAFETY: the handle is that of a live context.
        let pushed =
            self.alive.load(Relaxed) && unsafe { driver().cuCtxPushCurrent_v2(self.handle()) } == 0;
        let _pop = pushed.then(|| Pop)?;
        Some(calls())
    }
}

#[inline]
pub fn current(session: &Session) -> Option<&'static Context> {
    // SAFETY: the driver writes one handle.
    find(session, unsafe { query(|handle| driver().cuCtxGetCurrent(handle)) }?)
}

/// # Safety
/// The stream must be valid, as it is once the driver has accepted it.
#[inline(always)]
pub unsafe fn of_stream(session: &Session, stream: CUstream) -> Option<&'static Context> {
    if MADE.load(Relaxed) == 1
        && let Some(only) = last_used()
    {
        return Some(only);
    }
    // SAFETY: the caller vouches for the stream.
    find(session, unsafe { query(|handle| driver().cuStreamGetCtx(stream, handle)) }?)
}

thread_local! {
    static LAST_USED: Cell<Option<(u32, &'static Context)>> = const { Cell::new(None) };
}

#[inline]
fn last_used() -> Option<&'static Context> {
    let (seen_in, context) = LAST_USED.get()?;
    (seen_in == generation() && context.alive.load(Relaxed)).then_some(context)
}

#[inline]
fn find(session: &Session, handle: CUcontext) -> Option<&'static Context> {
    last_used()
        .filter(|context| context.handle() == handle)
        .or_else(|| find_slowly(session, handle))
}

#[cold]
fn find_slowly(session: &Session, handle: CUcontext) -> Option<&'static Context> {
    let context = known(handle).or_else(|| {
        // One that no hook saw being made, such as a green context.
        let probe = Context::new(0, handle, 0);
        // SAFETY: the driver writes one ordinal.
        let device = || unsafe { query(|device| driver().cuCtxGetDevice(device)) };
        let device = (!handle.is_null()).then(|| probe.enter(device)).flatten().flatten()?;
        Some(begin(session, handle, device))
    })?;
    if announce(session, context) {
        LAST_USED.set(Some((generation(), context)));
    }
    Some(context)
}

impl Context {
    fn new(id: u32, handle: CUcontext, device: CUdevice) -> Self {
        let (alive, announced) = (AtomicBool::new(true), AtomicBool::new(false));
        Self { id, device: device as u32, handle: handle.expose_provenance(), alive, announced }
    }
}

pub fn known(handle: CUcontext) -> Option<&'static Context> {
    ALIVE.lock().iter().copied().find(|context| context.handle() == handle)
}

pub fn alive() -> Vec<&'static Context> {
    ALIVE.lock().clone()
}

pub fn begin(session: &Session, handle: CUcontext, device: CUdevice) -> &'static Context {
    let mut alive = ALIVE.lock();
    let context =
        alive.iter().copied().find(|context| context.handle() == handle).unwrap_or_else(|| {
            // Leaked, so that no thread's cached reference can dangle.
            let context =
                &*Box::leak(Box::new(Context::new(MADE.fetch_add(1, Relaxed) + 1, handle, device)));
            alive.push(context);
            context
        });
    drop(alive);
    announce(session, context);
    context
}

pub fn end(session: &Session, context: &'static Context) {
    context.alive.store(false, Relaxed);
    ALIVE.lock().retain(|other| other.id != context.id);
    session.note(&Note::ContextEnded { id: context.id });
}

/// A thread's turn to begin or end a device's contexts. A new context may have the handle of one that
/// has just ended, so the two calls could not be put in order afterwards.
pub struct Turn(Option<(CUdevice, u32)>);

/// The devices that are taken, each with its thread.
static TURNS: PerProcess<Mutex<Vec<(CUdevice, u32)>>> = PerProcess::new();
static TURN_OVER: PerProcess<Condvar> = PerProcess::new();

impl Turn {
    pub fn take(device: CUdevice) -> Self {
        /// The other thread's call may need a lock that this one holds, such as the loader's.
        const PATIENCE: Duration = Duration::from_secs(10);
        let (turn, turns) = ((device, thread_id()), TURNS.lock());
        if turns.contains(&turn) {
            return Self(None);
        }
        let is_taken = |turns: &mut Vec<(CUdevice, u32)>| turns.iter().any(|it| it.0 == device);
        let waited = TURN_OVER.get().wait_timeout_while(turns, PATIENCE, is_taken);
        waited.unwrap_or_else(PoisonError::into_inner).0.push(turn);
        Self(Some(turn))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TURNS.lock().retain(|&turn| Some(turn) != self.0);
        TURN_OVER.get().notify_all();
    }
}

fn announce(session: &Session, context: &Context) -> bool {
    if !context.announced.load(Relaxed) {
        announce_card(session, context.device);
        let sent = session.note(&Note::Context { id: context.id, device: context.device });
        context.announced.store(sent, Relaxed);
    }
    context.announced.load(Relaxed)
}

/// Tells the recorder, once, which card an ordinal stands for.
pub fn announce_card(session: &Session, ordinal: u32) {
    static ANNOUNCED: PerProcess<Mutex<Vec<u32>>> = PerProcess::new();
    if ANNOUNCED.lock().contains(&ordinal) {
        return;
    }
    let (driver, device) = (driver(), ordinal as CUdevice);
    // SAFETY: each call writes plain data of the size given.
    let card = unsafe {
        let name = query(|name: *mut [u8; 256]| driver.cuDeviceGetName(name.cast(), 255, device));
        Card {
            ordinal,
            uuid: query(|uuid: *mut [u8; 16]| {
                driver.cuDeviceGetUuid_v2(uuid.cast::<CUuuid>(), device)
            }),
            name: name.and_then(|name| {
                Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into())
            }),
            total: query(|total| driver.cuDeviceTotalMem_v2(total, device))
                .map(|total| total as u64),
        }
    };
    if card.total.is_some() && session.note(&Note::Card(card)) {
        ANNOUNCED.lock().push(ordinal);
    }
}
