//! State that a forked child must not inherit.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::mm::{Advice, madvise};

/// A page that the kernel zeroes in a child, before any fork handler of the program's can run.
#[repr(align(4096))]
struct WipedOnFork(AtomicU32);

static GENERATION: WipedOnFork = WipedOnFork(AtomicU32::new(0));

/// Differs between a process and the one that forked it. For caches in thread-local storage.
#[inline]
pub fn generation() -> u32 {
    match GENERATION.0.load(Relaxed) {
        0 => begin_generation(),
        generation => generation,
    }
}

#[cold]
fn begin_generation() -> u32 {
    extern "C" fn wipe() {
        GENERATION.0.store(0, Relaxed);
    }
    static BEGUN: AtomicU32 = AtomicU32::new(0);
    let next = BEGUN.fetch_add(1, Relaxed) + 1;
    let page = (&raw const GENERATION).cast_mut().cast();
    // SAFETY: the page holds this static alone. The handler, for kernels without the advice, only
    // stores to it, and a preloaded library is never unloaded.
    unsafe {
        if next == 1 && madvise(page, size_of::<WipedOnFork>(), Advice::LinuxWipeOnFork).is_err() {
            libc::pthread_atfork(None, None, Some(wipe));
        }
    }
    GENERATION.0.compare_exchange(0, next, Relaxed, Relaxed).map_or_else(|first| first, |_| next)
}

/// A static that is made on first use, and anew in a forked child: there the parent's copy is stale,
/// and may be locked by a thread that no longer exists. It never blocks, and is never dropped.
pub struct PerProcess<T>(AtomicPtr<(u32, T)>);

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> &T {
        let seen = self.0.load(Acquire);
        // SAFETY: the pointer is null or a box that is never freed.
        match unsafe { seen.as_ref() } {
            Some((made_in, value)) if *made_in == generation() => value,
            _ => self.make(seen),
        }
    }

    #[cold]
    fn make(&self, seen: *mut (u32, T)) -> &T {
        let made = Box::into_raw(Box::new((generation(), T::default())));
        if self.0.compare_exchange(seen, made, AcqRel, Acquire).is_err() {
            // SAFETY: another thread won, so nobody else has seen this box.
            drop(unsafe { Box::from_raw(made) });
        }
        self.get()
    }
}

impl<T: Default + Send> PerProcess<Mutex<T>> {
    /// A caught panic does not make the state unusable.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.get().lock().unwrap_or_else(PoisonError::into_inner)
    }
}
