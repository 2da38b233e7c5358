//! From the handle that the program launches to its kernel, mostly without a lock.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;

use super::kernels::Kernel;
use crate::agent::contexts::Context;
use crate::agent::per_process::PerProcess;
use crate::agent::table::hash;

/// By context and handle.
static ALL: PerProcess<RwLock<HashMap<(u32, usize), &'static Kernel>>> = PerProcess::new();
/// An entry holds only while its kernel has the handle and the context that are asked for.
static RECENT: [AtomicPtr<Kernel>; 1024] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

#[inline]
fn recent(context: &Context, handle: usize) -> &'static AtomicPtr<Kernel> {
    &RECENT[hash(context.id.into(), handle) as usize % RECENT.len()]
}

#[inline]
pub fn get(context: &Context, handle: usize) -> Option<&'static Kernel> {
    // SAFETY: it is null, or a kernel, which is never freed.
    let kernel = unsafe { recent(context, handle).load(Acquire).as_ref() };
    let holds = |kernel: &&Kernel| {
        handle != 0
            && kernel.handle.load(Relaxed) == handle
            && std::ptr::eq(kernel.context, context)
    };
    kernel.filter(holds).or_else(|| get_slowly(context, handle))
}

#[cold]
fn get_slowly(context: &Context, handle: usize) -> Option<&'static Kernel> {
    let all = ALL.get().read().unwrap_or_else(PoisonError::into_inner);
    let kernel = *all.get(&(context.id, handle))?;
    kernel.handle.store(handle, Relaxed);
    recent(context, handle).store(std::ptr::from_ref(kernel).cast_mut(), Release);
    Some(kernel)
}

pub fn insert(handle: usize, kernel: &'static Kernel) {
    let mut all = ALL.get().write().unwrap_or_else(PoisonError::into_inner);
    if let Some(earlier) = all.insert((kernel.context.id, handle), kernel) {
        earlier.handle.store(0, Relaxed);
    }
}

pub fn forget() {
    let mut all = ALL.get().write().unwrap_or_else(PoisonError::into_inner);
    all.drain().for_each(|(_, kernel)| kernel.handle.store(0, Relaxed));
}
