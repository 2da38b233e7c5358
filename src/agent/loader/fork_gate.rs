//! glibc does not reset the lock of `dl_iterate_phdr` in a forked child. A child that was forked
//! while the agent held it would hang at its first `dlopen`, so the two take turns.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::event::Nanos;
use crate::wire::now;

/// Either side may hold a lock that the other needs, so neither waits for ever.
const PATIENCE: Nanos = 1_000_000_000;

static PASSING: AtomicU32 = AtomicU32::new(0);
static FORKING: AtomicU32 = AtomicU32::new(0);

/// Holds back forks while it lives.
pub struct Pass(());

impl Pass {
    pub fn take() -> Self {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(SeqCst) && !WATCHING.swap(true, SeqCst) {
            // SAFETY: the handlers only use atomics, and a preloaded library is never unloaded.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        }
        PASSING.fetch_add(1, SeqCst);
        while FORKING.load(SeqCst) != 0 {
            PASSING.fetch_sub(1, SeqCst);
            let over = falls_to_zero(&FORKING);
            PASSING.fetch_add(1, SeqCst);
            if !over {
                break;
            }
        }
        Self(())
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        PASSING.fetch_sub(1, SeqCst);
    }
}

fn falls_to_zero(count: &AtomicU32) -> bool {
    let deadline = now() + PATIENCE;
    while count.load(SeqCst) != 0 {
        if now() > deadline {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

extern "C" fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    falls_to_zero(&PASSING);
}

extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    FORKING.store(0, SeqCst);
    PASSING.store(0, SeqCst);
}
