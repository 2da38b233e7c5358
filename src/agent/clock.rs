//! The wire's clock at half the cost: a thread reads the real one at most once a millisecond, and
//! counts processor ticks in between.

use std::cell::Cell;
use std::sync::OnceLock;

use crate::event::Nanos;
use crate::wire;

/// About a millisecond, over which an error in the rate comes to nothing.
const MAX_TICKS: u64 = 1 << 21;
/// The rate is first trusted over this span.
const CALIBRATION: Nanos = 10_000_000;

#[derive(Clone, Copy)]
struct Anchor {
    ticks: u64,
    time: Nanos,
    /// Nanoseconds for each tick, times 2^32; zero if not known.
    rate: u64,
}

thread_local! {
    static ANCHOR: Cell<Anchor> = const { Cell::new(Anchor { ticks: 0, time: 0, rate: 0 }) };
}

/// It can step back by a few nanoseconds, so subtract with saturation.
#[inline]
pub fn now() -> Nanos {
    at(ticks()).unwrap_or_else(drop_anchor)
}

/// The time of a count of ticks, if that is from this thread's present millisecond.
#[inline]
pub fn at(ticks: u64) -> Option<Nanos> {
    let anchor = ANCHOR.get();
    let elapsed = ticks.wrapping_sub(anchor.ticks);
    (elapsed < MAX_TICKS && anchor.rate != 0).then(|| anchor.time + ((elapsed * anchor.rate) >> 32))
}

#[inline]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Ticks are used only where the kernel has found them steady and alike on all cores.
pub fn calibrate() {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if source.is_ok_and(|source| source == b"tsc\n")
        && let Some(first) = reading()
    {
        let _ = FIRST.set(first);
    }
}

static FIRST: OnceLock<Anchor> = OnceLock::new();

/// Both clocks at one moment; none if the thread was interrupted between them.
fn reading() -> Option<Anchor> {
    const UNINTERRUPTED: u64 = 2000;
    (0..3).find_map(|_| {
        let (before, time, after) = (ticks(), wire::now(), ticks());
        let took = after.wrapping_sub(before);
        (took < UNINTERRUPTED).then_some(Anchor { ticks: before + took / 2, time, rate: 0 })
    })
}

#[cold]
#[inline(never)]
fn drop_anchor() -> Nanos {
    let Some((first, now)) = FIRST.get().and_then(|first| Some((first, reading()?))) else {
        return wire::now();
    };
    let (span, ticks) =
        (now.time.saturating_sub(first.time), now.ticks.saturating_sub(first.ticks));
    if span >= CALIBRATION && ticks >= span / 16 {
        ANCHOR.set(Anchor { rate: ((u128::from(span) << 32) / u128::from(ticks)) as u64, ..now });
    }
    now.time
}
