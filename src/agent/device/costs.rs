//! The memory that the driver takes at a launch: local memory for every thread that the GPU can run,
//! and the heap for the first kernel that calls it.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};

use super::kernels::{self, Kernel};
use super::{heap, shapes};
use crate::agent::contexts::{self, Context};
use crate::agent::driver::sys::{self, CUDA_SUCCESS, CUlimit, CUresult};
use crate::agent::driver::{beside_capture, driver, query};
use crate::agent::ledger::{Meter, charge};
use crate::agent::per_process::PerProcess;
use crate::agent::session::Session;
use crate::event::LedgerRow;
use crate::wire::Note;
use crate::wire::device::DeviceNote;

interceptors! { |session, real|
    cuCtxSetLimit(limit: CUlimit, value: usize) => set_limit(session, limit, || real(limit, value));
}

/// The contexts whose heap the driver has taken.
static TAKEN: PerProcess<Mutex<HashSet<u32>>> = PerProcess::new();

fn set_limit(
    session: &'static Session,
    limit: CUlimit,
    real: impl FnOnce() -> CUresult,
) -> CUresult {
    let Some(context) = contexts::current(session) else { return real() };
    let mut meter = Meter::start(session, context);
    let result = real();
    let row = match limit {
        sys::CU_LIMIT_STACK_SIZE => LedgerRow::LocalMemory,
        _ => LedgerRow::DriverObjects,
    };
    if row == LedgerRow::LocalMemory && result == CUDA_SUCCESS {
        // All of the stack is now the program's own wish.
        let taken = book_wrapper_stack(session, context, |_| 0);
        charge(session, context, row, -taken, None);
    }
    meter.charge(context, row);
    kernels::unsettle_all();
    heap::ready(session, context);
    result
}

/// Changes the bytes of each thread's stack that only the wrapper needs. Books the difference for
/// all threads to the tool, and gives it.
fn book_wrapper_stack(session: &Session, context: &Context, change: impl Fn(u64) -> u64) -> i64 {
    static BY_CONTEXT: PerProcess<Mutex<HashMap<u32, u64>>> = PerProcess::new();
    let growth = {
        let mut all = BY_CONTEXT.lock();
        let own = all.entry(context.id).or_default();
        let before = std::mem::replace(own, change(*own));
        *own as i64 - before as i64
    };
    let bytes = growth * shapes::resident_threads(context.device) as i64;
    charge(session, context, LedgerRow::Tool, bytes, None);
    bytes
}

/// Of the current context; zero if the driver does not say.
pub fn limit(limit: CUlimit) -> u64 {
    // SAFETY: the driver writes one size.
    beside_capture(|| unsafe { query(|value| driver().cuCtxGetLimit(value, limit)) }).unwrap_or(0)
        as u64
}

pub struct FirstLaunch {
    session: &'static Session,
    kernel: &'static Kernel,
    meter: Meter,
    stack_before: u64,
    /// The heap's limit, if this launch may take it.
    heap: Option<u64>,
}

impl FirstLaunch {
    #[cold]
    pub fn begin(
        session: &'static Session,
        kernel: &'static Kernel,
        uses_heap: bool,
    ) -> Option<Self> {
        let takes_heap = uses_heap && !TAKEN.lock().contains(&kernel.context.id);
        kernel.context.enter(|| Self {
            session,
            kernel,
            stack_before: limit(sys::CU_LIMIT_STACK_SIZE),
            heap: takes_heap.then(|| limit(sys::CU_LIMIT_MALLOC_HEAP_SIZE)),
            meter: Meter::start(session, kernel.context),
        })
    }

    /// Without `ran` the launch failed, or only went into a graph. Gives the part of a heap that was
    /// taken before this launch.
    #[cold]
    pub fn finish(mut self, ran: bool) -> i64 {
        let (session, context) = (self.session, self.kernel.context);
        self.kernel.settled.store(ran, Relaxed);
        let measure = || (self.meter.lap(), limit(sys::CU_LIMIT_STACK_SIZE));
        let Some((measured, stack)) = context.enter(measure) else { return 0 };
        let growth = stack.saturating_sub(self.stack_before);
        let local = (growth * shapes::resident_threads(context.device)) as i64;

        let is_taken =
            |&limit: &u64| ran || measured.is_some_and(|bytes| bytes - local >= limit as i64);
        let heap = self.heap.filter(is_taken).filter(|_| TAKEN.lock().insert(context.id));
        if let Some(limit) = heap {
            session.note(&Note::Device(DeviceNote::HeapTaken { context: context.id, limit }));
        }
        let heap_bytes = heap.unwrap_or(0) as i64;
        // Where another thread spoilt the measurement, the limits still tell most of it.
        let bytes = measured.unwrap_or(local + heap_bytes);
        let local = if heap.is_none() && local > 0 { bytes } else { local.min(bytes.max(0)) };
        let share = |before: u64| (before + growth).min(self.kernel.added_stack.into());
        let wrapper = if growth > 0 { book_wrapper_stack(session, context, share) } else { 0 };
        charge(session, context, LedgerRow::LocalMemory, local - wrapper, Some(self.kernel.id));
        match (heap, bytes - local - heap_bytes) {
            (Some(_), rest @ ..0) => return -rest,
            (Some(_), rest) => charge(session, context, LedgerRow::KernelHeapOverhead, rest, None),
            (None, rest) => charge(session, context, LedgerRow::Modules, rest, None),
        }
        0
    }

    /// A heap that came with the executable graph was booked with it, and must not count twice.
    pub fn finish_graph(self, ran: bool) {
        let (session, context) = (self.session, self.kernel.context);
        charge(session, context, LedgerRow::DriverObjects, -self.finish(ran), None);
    }
}
