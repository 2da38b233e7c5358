//! `stall`: calls that held their thread up for far longer than their size explains.

use foldhash::HashMap;

use super::words;
use super::{Finding, Kind};
use crate::event::{Api, Call, Caller, Catalog, Nanos, StackId};
use crate::model::{Heap, Moment, site};
use crate::units::{bytes, duration, plural};

const MILLISECOND: Nanos = 1_000_000;
/// Beyond what the size explains: a slow call, one free that is a stall alone, and one allocation.
/// Allocations queue for a lock that all processes share, so they get more slack.
const SLOW: Nanos = 2 * MILLISECOND;
const STALLED_FREE: Nanos = 50 * MILLISECOND;
const STALLED_ALLOC: Nanos = 500 * MILLISECOND;
/// So many slow frees of one line, taking so long in all, are a stall together.
const HABIT: (u64, Nanos) = (10, 100 * MILLISECOND);
/// The driver sets itself up during a heap's first allocations.
const WARM_UP_CALLS: u64 = 2;

fn waits_for_device(api: Api) -> bool {
    matches!(
        api,
        Api::CudaFree | Api::FreeHost | Api::FreeArray | Api::HostUnregister | Api::MemUnmap
    )
}

/// The time beyond what mapping, or pinning, that many bytes may take.
#[inline]
fn excess(call: &Call, requested: u64) -> Nanos {
    let allowed = match call.api {
        Api::HostAlloc | Api::FreeHost | Api::HostRegister | Api::HostUnregister => requested,
        _ => requested / 256,
    };
    let on_host = !matches!(call.caller, Caller::Gpu(_));
    call.duration.filter(|_| on_host).unwrap_or(0).saturating_sub(allowed)
}

#[inline]
pub fn is_slow(call: &Call, requested: u64) -> bool {
    call.duration >= Some(SLOW) && excess(call, requested) >= SLOW
}

/// Whether this one call is enough for a finding.
pub fn is_stall(call: &Call, requested: u64) -> bool {
    excess(call, requested) >= if waits_for_device(call.api) { STALLED_FREE } else { STALLED_ALLOC }
}

#[derive(Clone, Debug, Default)]
pub struct SlowCalls {
    by_stack: HashMap<(StackId, Api), Slow>,
    last_caller: Caller,
    /// Calls by another thread than the call before.
    handovers: u64,
}

#[derive(Clone, Copy, Debug)]
struct Slow {
    count: u64,
    time: Nanos,
    bytes: u64,
    worst: (Moment, Call, u64),
}

impl SlowCalls {
    #[inline(always)]
    pub fn observe(&mut self, call: &Call, requested: u64, heap: &Heap, now: Moment) {
        self.handovers +=
            u64::from(std::mem::replace(&mut self.last_caller, call.caller) != call.caller);
        if is_slow(call, requested) {
            self.add(call, requested, heap, now);
        }
    }

    fn add(&mut self, call: &Call, requested: u64, heap: &Heap, now: Moment) {
        let warming_up = heap.counts.allocs + heap.counts.failed <= WARM_UP_CALLS;
        if !waits_for_device(call.api) && (warming_up || !is_stall(call, requested)) {
            return;
        }
        let worst = (now, *call, requested);
        let slow = self.by_stack.entry((call.stack, call.api));
        let slow = slow.or_insert(Slow { count: 0, time: 0, bytes: 0, worst });
        slow.count += 1;
        slow.time = slow.time.saturating_add(call.duration.unwrap_or(0));
        slow.bytes = slow.bytes.saturating_add(requested);
        if call.duration > slow.worst.1.duration {
            slow.worst = worst;
        }
    }

    /// Leaves a stack's calls to another finding.
    pub fn forget(&mut self, call: &Call) {
        self.by_stack.remove(&(call.stack, call.api));
    }

    pub fn findings(&self, heap: &Heap, catalog: &Catalog) -> Vec<Finding> {
        let (frees, allocs): (Vec<&Slow>, _) =
            self.by_stack.values().partition(|slow| waits_for_device(slow.worst.1.api));
        let sites =
            [frees, allocs].map(|calls| words::by_site(catalog, calls, |s| s.worst.1.stack));
        let contended = self.handovers > (heap.counts.total() / 10).max(100);
        sites
            .into_iter()
            .flatten()
            .filter_map(|site| describe(&site, contended, heap, catalog))
            .collect()
    }
}

fn describe(site: &[&Slow], contended: bool, heap: &Heap, catalog: &Catalog) -> Option<Finding> {
    let sum = |part: fn(&&Slow) -> u64| site.iter().map(part).fold(0, u64::saturating_add);
    let (count, time) = (sum(|slow| slow.count), sum(|slow| slow.time));
    let worst = site.iter().map(|slow| slow.worst);
    let (moment, call, size) = worst.max_by_key(|(moment, call, _)| (call.duration, *moment))?;
    // Among thousands of frees, a busy machine makes a few slow.
    let habitual = count >= HABIT.0.max(heap.counts.frees / 100) && time >= HABIT.1;
    if !(habitual || is_stall(&call, size)) {
        return None;
    }
    let finding = Finding::new(Kind::Stall, heap.id, moment, call.stack, catalog);
    let (name, at, longest) = (call.api.name(), finding.at(), duration(call.duration?));
    let took = match count {
        1 => format!("{name} of {}{at} took {longest}", bytes(size)),
        _ => format!(
            "{name}{at} took {} in {}, the longest {longest}",
            duration(time),
            plural(count, "slow call")
        ),
    };
    let (message, remedy) = if contended {
        (
            format!(
                "{took}: it was waiting for the device, or for the other threads that allocate at the same time."
            ),
            "Let each thread keep and reuse its buffers, or use cudaMallocAsync and cudaFreeAsync on a stream of its own.",
        )
    } else if waits_for_device(call.api) {
        (
            format!(
                "{took}: it was waiting for the device, since this call lets the work of every stream finish first."
            ),
            match call.api {
                _ if site::owner(catalog, call.stack)
                    .is_some_and(|owner| owner.name == "PyTorch") =>
                {
                    "PyTorch frees its segments when its cache is emptied: take \
                     torch.cuda.empty_cache() out of the time-critical part."
                }
                Api::CudaFree => {
                    "Use cudaMallocAsync and cudaFreeAsync, which wait for nothing, or keep the \
                     block and free it when the device is idle anyway."
                }
                _ => "Keep the memory and reuse it, or free it when the device is idle anyway.",
            },
        )
    } else {
        (
            format!(
                "{took}, far longer than its size explains: the driver was busy with other threads or processes."
            ),
            "Allocate ahead of the time-critical part, and reuse the memory.",
        )
    };
    Some(Finding {
        bytes: sum(|slow| slow.bytes),
        time: Some(time),
        count,
        message,
        remedy: remedy.into(),
        ..finding
    })
}
