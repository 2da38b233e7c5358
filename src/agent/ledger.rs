//! Measures the memory that the driver takes without an allocation call, as the difference between
//! its figures before and after.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::contexts::{self, Context};
use super::driver::{beside_capture, driver, query};
use super::guard::Uncancellable;
use super::per_process::PerProcess;
use super::session::Session;
use super::stacks;
use crate::event::{LedgerRow, Nanos};
use crate::wire::ring::Gauge;
use crate::wire::{Note, now};

/// The recorder answers within a few milliseconds. Beyond this the figure stays unknown.
const GAUGE_PATIENCE: Nanos = 1_000_000_000;

static HAS_LASTING_MEMORY: AtomicBool = AtomicBool::new(false);

/// The process has had pool, graph or VMM memory, which outlives its contexts.
pub fn note_lasting_memory() {
    HAS_LASTING_MEMORY.store(true, Relaxed);
}

/// Marks a call that may change the driver's figure, until its records are out. Measurements and
/// samples that overlap one are void.
pub struct Change {
    session: &'static Session,
    _uncancellable: Uncancellable,
}

impl Change {
    pub fn begin(session: &'static Session) -> Self {
        session.header().begin_change();
        Self { session, _uncancellable: Uncancellable::begin() }
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        self.session.header().end_change();
    }
}

/// A before-and-after measurement. It costs microseconds, or milliseconds on a shared device, so it
/// is for calls that are rare and slow already.
pub struct Meter {
    change: Change,
    device: u32,
    /// Asks the recorder for the process's own figure, and not the driver for the whole device's.
    remote: bool,
    /// The process holds nothing on the device, so its whole figure there will be new.
    starts_empty: bool,
    changes: Option<u64>,
    before: Gauge,
}

impl Meter {
    /// `context` must be current.
    pub fn start(session: &'static Session, context: &Context) -> Self {
        Self::start_on(session, context.device, session.header().is_crowded(), false)
    }

    /// For a device that may have no context yet.
    pub fn start_without_context(session: &'static Session, device: u32) -> Self {
        let alone = contexts::alive().iter().all(|context| context.device != device);
        let starts_empty = alone && !HAS_LASTING_MEMORY.load(Relaxed);
        contexts::announce_card(session, device);
        Self::start_on(session, device, true, starts_empty)
    }

    fn start_on(session: &'static Session, device: u32, remote: bool, starts_empty: bool) -> Self {
        let change = Change::begin(session);
        let mut meter = Self {
            change,
            device,
            remote,
            starts_empty,
            changes: session.header().changes(1),
            before: Gauge::default(),
        };
        meter.before = meter.read();
        meter
    }

    fn read(&self) -> Gauge {
        if self.remote {
            let affordable = self.starts_empty || is_affordable();
            return if affordable {
                ask(self.change.session, self.device, false)
            } else {
                Gauge::default()
            };
        }
        // SAFETY: the driver writes two sizes.
        let sizes = beside_capture(|| unsafe {
            query(|sizes: *mut [usize; 2]| {
                driver().cuMemGetInfo_v2(sizes.cast(), sizes.cast::<usize>().add(1))
            })
        });
        Gauge {
            device_used: sizes.map(|[free, total]| total.saturating_sub(free) as u64),
            process_used: None,
        }
    }

    /// The bytes taken since the start or the last lap; unknown if another thread interfered.
    pub fn lap(&mut self) -> Option<i64> {
        let (after, changes) = (self.read(), self.change.session.header().changes(1));
        let before = std::mem::replace(&mut self.before, after);
        let undisturbed = std::mem::replace(&mut self.changes, changes)
            .is_some_and(|before| changes == Some(before));

        match (before.process_used, after.process_used) {
            (_, Some(after)) if self.starts_empty => Some(after as i64),
            _ if !undisturbed => None,
            (Some(before), Some(after)) => Some(after.wrapping_sub(before) as i64),
            // Pool and VMM memory may have outlived its last context, unlisted.
            (_, process) => {
                let growth = after.device_used?.wrapping_sub(before.device_used?) as i64;
                Some(process.map_or(growth, |all| growth.min(all as i64)))
            }
        }
    }

    /// Books the bytes since the start or the last lap.
    pub fn charge(&mut self, context: &Context, row: LedgerRow) {
        if let Some(bytes) = self.lap() {
            charge(self.change.session, context, row, bytes, None);
        }
    }
}

/// Books bytes to a context, which gives them back when it ends. `kernel` is the agent's id for one.
pub fn charge(
    session: &Session,
    context: &Context,
    row: LedgerRow,
    bytes: i64,
    kernel: Option<u32>,
) {
    if bytes != 0 {
        session.note(&Note::Charge {
            context: context.id,
            row,
            bytes,
            stack: stacks::capture(session),
            kernel,
        });
    }
}

/// Has the recorder put the driver's figures into the trace now, at a moment that matters and will
/// not last until its next regular sample.
pub fn sample(session: &Session, device: u32) {
    if session.header().changes(0).is_some() {
        ask(session, device, true);
    }
}

pub fn sample_all(session: &Session) {
    let mut devices: Vec<_> = contexts::alive().iter().map(|context| context.device).collect();
    devices.sort_unstable();
    devices.dedup();
    devices.into_iter().for_each(|device| sample(session, device));
}

/// A program's warm-up is measured in full, but one that goes on making streams or graphs is not
/// slowed for it.
fn is_affordable() -> bool {
    const AT_FIRST: u64 = 1000;
    const THEN_EVERY: Nanos = 500_000_000;
    static BUDGET: PerProcess<Mutex<Option<(Nanos, u64)>>> = PerProcess::new();
    let mut budget = BUDGET.lock();
    let (since, spent) = budget.get_or_insert((now(), 0));
    let affordable = *spent < AT_FIRST + (now() - *since) / THEN_EVERY;
    *spent += u64::from(affordable);
    affordable
}

fn ask(session: &Session, device: u32, settled: bool) -> Gauge {
    static TICKET: PerProcess<Mutex<u64>> = PerProcess::new();
    let mut last = TICKET.lock();
    // A recorder that has yet to answer the last question is not waited for again.
    if session.header().answer_to(*last).is_none()
        || !session.note(&Note::Gauge { device, ticket: *last + 1, settled })
    {
        return Gauge::default();
    }
    *last += 1;
    session.wait(GAUGE_PATIENCE, || session.header().answer_to(*last)).unwrap_or_default()
}
