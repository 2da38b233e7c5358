//! The tensors in PyTorch's caching allocator, from two sources that both run under its lock.
//!
//! The profiler's scalar hook is in every release and gives a block's true size. The allocator's own
//! trace gives the request, the stream, the segments and the delayed frees, where its layout is known.

mod allocator;
mod events;
mod settings;
mod workspace;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use allocator::Allocator;

use crate::agent::loader::modules;
use crate::agent::session::Session;

/// Set once the library has been found or has allocated; `None` if it is not recognised.
static ALLOCATOR: OnceLock<Option<Allocator>> = OnceLock::new();
/// The allocator has been seen at work.
static STARTED: AtomicBool = AtomicBool::new(false);

/// The allocator's first driver call comes just before its first event. Any earlier, another thread
/// might still be setting it up.
#[inline]
pub fn discover(session: &Session) {
    if !STARTED.load(Relaxed)
        && let Some(allocator) = allocator()
        && allocator.is_allocating()
    {
        // SAFETY: it is allocating.
        unsafe { start(session) };
    }
}

fn allocator() -> Option<&'static Allocator> {
    static SEARCHED: AtomicU64 = AtomicU64::new(0);
    if ALLOCATOR.get().is_none()
        && let loads = modules::loads()
        && loads != SEARCHED.load(Relaxed)
    {
        let library = modules::find(|module| {
            let name = module.name().to_bytes().rsplit(|&byte| byte == b'/').next()?;
            name.starts_with(b"libc10_cuda").then(|| (module.path(), module.bias()))
        });
        if let Some((path, bias)) = library {
            let _ = ALLOCATOR.set(Allocator::recognise(&path, bias));
        }
        SEARCHED.store(loads, Relaxed);
    }
    ALLOCATOR.get()?.as_ref()
}

/// Returns whether the allocator's own trace is followed. No thread waits for the one that attaches
/// to it, which needs the lock of every device.
///
/// # Safety
/// The allocator must have been set up.
unsafe fn start(session: &Session) -> bool {
    let allocator = allocator().or_else(|| ALLOCATOR.get_or_init(|| None).as_ref());
    if !STARTED.load(Relaxed) && !STARTED.swap(true, Relaxed) {
        settings::announce(session);
        match allocator {
            Some(allocator) => {
                // SAFETY: the caller says so.
                unsafe { allocator.attach(events::track) };
                if !allocator.has_pools {
                    session.warn("PyTorch before 2.8 does not tell its private pools apart".into());
                }
            }
            None => session.warn(
                "this build of PyTorch is not recognised: the requested sizes, streams, segments and \
                 pending frees of its tensors are unknown"
                    .into(),
            ),
        }
    }
    allocator.is_some()
}
