//! Keeps the agent's own doings from the program, and from the trace.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::session;

thread_local! {
    // Without a destructor, so that it works in the program's own thread-exit handlers.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, hooks on this thread pass calls on unrecorded: they are the agent's own, or the
/// one being recorded on its way through another interposer.
pub struct Inside(());

impl Inside {
    /// `None` if the thread is already inside the agent.
    #[inline]
    pub fn enter() -> Option<Self> {
        (!INSIDE.replace(true)).then_some(()).map(Self)
    }

    pub fn is_entered() -> bool {
        INSIDE.get()
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

/// While it lives, `pthread_cancel` waits. Its unwinding would abort the program if it began inside
/// [`contained`], so whatever there may read a file or wait in the driver holds one.
pub struct Uncancellable(i32);

unsafe extern "C" {
    fn pthread_setcancelstate(state: i32, before: *mut i32) -> i32;
}

impl Uncancellable {
    #[inline]
    pub fn begin() -> Self {
        const DISABLE: i32 = 1;
        let mut before = 0;
        // SAFETY: it writes one integer.
        unsafe { pthread_setcancelstate(DISABLE, &mut before) };
        Self(before)
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it writes one integer.
        unsafe { pthread_setcancelstate(self.0, &mut self.0) };
    }
}

/// Runs the agent's own work. `errno` stays as it was, and a panic counts as a lost call.
#[inline]
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    Errno::of_thread().contain(work)
}

/// The place of this thread's `errno`, which costs a call to find.
#[derive(Clone, Copy)]
pub struct Errno(&'static Cell<i32>);

impl Errno {
    #[inline]
    pub fn of_thread() -> Self {
        // SAFETY: the place lasts as long as the thread, and a cell cannot leave that.
        Self(unsafe { &*libc::__errno_location().cast() })
    }

    /// As [`contained`].
    #[inline(always)]
    pub fn contain<T>(self, work: impl FnOnce() -> T) -> Option<T> {
        let before = self.0.get();
        let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| report(&*panic)).ok();
        self.0.set(before);
        outcome
    }
}

#[cold]
fn report(panic: &(dyn std::any::Any + Send)) {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    let _ = catch_unwind(|| {
        if let Some(session) = session::attached() {
            session.header().count_lost(1);
            session
                .warn(format!("the agent failed in a call: {}", text.unwrap_or("no reason given")));
        }
    });
}

#[inline]
pub fn errno() -> i32 {
    Errno::of_thread().0.get()
}

#[inline]
pub fn set_errno(value: i32) {
    Errno::of_thread().0.set(value);
}
