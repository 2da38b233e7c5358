//! Ties instrumented modules to their context's ring, before any of their kernels runs.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::{costs, images, shapes};
use crate::agent::contexts::Context;
use crate::agent::driver::sys::{self, CUDA_SUCCESS, CUdeviceptr, CUmodule, CUresult, CUstream};
use crate::agent::driver::{driver, query};
use crate::agent::ledger::Meter;
use crate::agent::per_process::PerProcess;
use crate::agent::session::{Session, thread_id};
use crate::event::LedgerRow;
use crate::image::Instrumented;
use crate::wire::device::{DeviceMemory, DeviceNote, KernelPlace, Origin, Ring, control, link};
use crate::wire::ring::PATIENCE;
use crate::wire::{DRIVER_PAGE, Note, SharedMemory};

/// A whole page, so that the program's own blocks lie as they would without the tool.
const CONTROL_SIZE: usize = DRIVER_PAGE as usize;
const LEAST_ROOM: u64 = 1 << 14;

pub struct Binding {
    pub image: Arc<Instrumented>,
    /// The address of the module's link.
    pub link: CUdeviceptr,
    /// The module was not bound before.
    pub fresh: bool,
}

/// What a context has for recording its heap. The driver frees its own part with the context.
struct Recording {
    ring: Ring,
    room: u64,
    heap_limit: u64,
    /// The device addresses of the control block and the ring.
    addresses: [CUdeviceptr; 2],
    /// The thread and stream that have launched every ambiguous kernel so far.
    lane: Option<(u32, u64)>,
    /// What each link was last told is running.
    announced: HashMap<CUdeviceptr, KernelPlace>,
}

/// By context.
static RECORDINGS: PerProcess<Mutex<HashMap<u32, Recording>>> = PerProcess::new();
/// Each context's stream for the agent's own copies, which must not wait for the program's kernels.
/// Its lock is held throughout a binding.
static STREAMS: PerProcess<Mutex<HashMap<u32, usize>>> = PerProcess::new();

pub fn context_ended(context: &Context) {
    STREAMS.lock().remove(&context.id);
    RECORDINGS.lock().remove(&context.id);
}

/// The address and size of the module's link, if it is instrumented.
///
/// # Safety
/// The module must be loaded.
pub unsafe fn link_of(module: CUmodule) -> Option<(CUdeviceptr, usize)> {
    let mut size = 0;
    // SAFETY: the driver writes an address and a size.
    let address = unsafe {
        query(|out| driver().cuModuleGetGlobal_v2(out, &mut size, module, link::SYMBOL.as_ptr()))
    }?;
    Some((address, size))
}

fn check(step: &str, result: CUresult) -> Result<(), String> {
    match result {
        CUDA_SUCCESS => Ok(()),
        error => Err(format!("{step} failed with error {error}")),
    }
}

/// None if the kernel cannot lead to a call of the wrapper. The context must be current.
///
/// # Safety
/// The module must be loaded.
pub unsafe fn bind(
    session: &'static Session,
    context: &Context,
    module: CUmodule,
    kernel: &str,
) -> Result<Option<Binding>, String> {
    let images = images::instrumented(|loaded, image| {
        image.launches_kernels || loaded.kernels.contains(kernel)
    });
    // SAFETY: the caller vouches for the module.
    let Some((address, size)) = (!images.is_empty()).then(|| unsafe { link_of(module) }).flatten()
    else {
        return Ok(None);
    };
    let mut streams = STREAMS.lock();
    let mut meter = Meter::start(session, context);
    let outcome = Copier::new(&mut streams, context).and_then(|copier| {
        let words = copier.read(address, size / size_of::<u64>())?;
        let Some(image) =
            images.into_iter().find(|image| u64::from(image.id) == words[link::IMAGE])
        else {
            return Ok(None);
        };
        let fresh = words[link::CONTROL] == 0;
        if fresh {
            let mut head = [0; link::IMAGE];
            [head[link::CONTROL], head[link::RING]] = addresses(session, context, &copier)?;
            head[link::ORIGIN] = Origin::new(image.id, None).0.into();
            for (function, &address) in image.functions.iter().cloned().zip(&words[link::PLACES..])
            {
                let (context, image) = (context.id, image.id);
                session.note(&Note::Device(DeviceNote::Function {
                    context,
                    image,
                    address,
                    function,
                }));
            }
            copier.write(address, &head)?;
        }
        Ok(Some(Binding { image, link: address, fresh }))
    });
    meter.charge(context, LedgerRow::Tool);
    outcome
}

/// Those of the context's control block and ring, which are made on first use.
fn addresses(
    session: &Session,
    context: &Context,
    copier: &Copier,
) -> Result<[CUdeviceptr; 2], String> {
    if let Some(recording) = RECORDINGS.lock().get(&context.id) {
        return Ok(recording.addresses);
    }
    let room = Ring::SLOTS.saturating_sub(shapes::resident_threads(context.device));
    if room < LEAST_ROOM {
        return Err("this GPU runs more threads at once than the ring has slots".into());
    }
    let (memory, file) = SharedMemory::create(Ring::SIZE)
        .map_err(|error| format!("its ring could not be made: {error}"))?;
    let (driver, ring, [mut control, mut slots]) = (driver(), Ring(memory), [0; 2]);
    let start = ring.0.as_ptr().cast();
    // SAFETY: the mapping stays for as long as it is registered, which is until the context ends.
    unsafe {
        check(
            "pinning its ring",
            driver.cuMemHostRegister_v2(start, Ring::SIZE, sys::CU_MEMHOSTREGISTER_DEVICEMAP),
        )?;
        check("mapping its ring", driver.cuMemHostGetDevicePointer_v2(&mut slots, start, 0))
            .and_then(|()| {
                check("allocating its counters", driver.cuMemAlloc_v2(&mut control, CONTROL_SIZE))
            })
            .and_then(|()| copier.write(control, &[0; control::WORDS]))
            .and_then(|()| {
                let shared = session.share(DeviceMemory::Ring { context: context.id, room }, &file);
                shared.map_err(|error| format!("the recorder could not be reached: {error}"))
            })
            .inspect_err(|_| {
                driver.cuMemFree_v2(control);
                driver.cuMemHostUnregister(start);
            })?;
    }
    // The recorder sets the limit as it takes the ring, which it must do before it hears of the context's end.
    session.wait(PATIENCE, || (ring.limit().load(Relaxed) != 0).then_some(()));
    ring.limit().fetch_max(room, Relaxed);
    let recording = Recording {
        ring,
        room,
        heap_limit: costs::limit(sys::CU_LIMIT_MALLOC_HEAP_SIZE),
        addresses: [control, slots],
        lane: None,
        announced: HashMap::default(),
    };
    Ok(RECORDINGS.lock().entry(context.id).or_insert(recording).addresses)
}

/// Keeps the recorder from reading the context's further calls until it has read the notes sent so
/// far. The context must be current.
pub fn ready(session: &Session, context: &Context) {
    if let Some(recording) = RECORDINGS.lock().get_mut(&context.id) {
        recording.heap_limit = costs::limit(sys::CU_LIMIT_MALLOC_HEAP_SIZE);
        recording.follow_notes(session, context.id);
    }
}

/// The same for every context, so that no later call is taken to precede another context's end.
pub fn follow_notes(session: &Session) {
    RECORDINGS.lock().iter().for_each(|(&id, recording)| recording.follow_notes(session, id));
}

impl Recording {
    fn follow_notes(&self, session: &Session, context: u32) {
        let (serial, heap_limit) = (self.ring.serial().load(Relaxed) + 1, self.heap_limit);
        if session.note(&Note::Device(DeviceNote::Ready { context, serial, heap_limit })) {
            self.ring.serial().store(serial, SeqCst);
        }
    }
}

/// Tells the wrapper, in the stream's order, which of several kernels that share a function comes
/// next. That holds only while all of them take one lane: a launch outside it, or with no stream
/// known, makes the recorder list the candidates from then on.
pub fn announce(context: &Context, launch: Option<(CUstream, (CUdeviceptr, KernelPlace))>) {
    let mut recordings = RECORDINGS.lock();
    let Some(recording) = recordings.get_mut(&context.id) else { return };
    let Recording { ring, room, lane, announced, .. } = recording;
    let in_lane = |(stream, (link, place)): (CUstream, (CUdeviceptr, KernelPlace))| {
        // SAFETY: the stream is that of the program's launch. The driver writes one id.
        let own = (thread_id(), unsafe { query(|id| driver().cuStreamGetId(stream, id)) }?);
        let news = announced.insert(link, place) != Some(place);
        (*lane.get_or_insert(own) == own).then_some(news.then_some((stream, link, place)))
    };
    let write = launch.filter(|_| ring.overlapping().load(Relaxed) == 0).and_then(in_lane);
    if write.is_none() && ring.overlapping().load(Relaxed) == 0 {
        let unread = ring.limit().load(Relaxed).saturating_sub(*room);
        ring.overlapping().store(ring.first_unwritten(unread) + 1, SeqCst);
    }
    // A full stream blocks the call.
    drop(recordings);
    if let Some((stream, link, place)) = write.flatten() {
        let (word, origin) = (
            link + (link::ORIGIN * size_of::<u64>()) as u64,
            Origin::new(place.image, Some(place.index)),
        );
        // SAFETY: the word is the link's, in a module that the launch needs as well.
        if unsafe { driver().cuStreamWriteValue32_v2(stream, word, origin.0, 0) } != CUDA_SUCCESS {
            announce(context, None);
        }
    }
}

struct Copier(CUstream);

impl Copier {
    fn new(streams: &mut HashMap<u32, usize>, context: &Context) -> Result<Self, String> {
        if let Some(&stream) = streams.get(&context.id) {
            return Ok(Self(std::ptr::with_exposed_provenance_mut(stream)));
        }
        let mut stream = null_mut();
        // SAFETY: the driver writes one handle.
        check("making a stream", unsafe {
            driver().cuStreamCreate(&mut stream, sys::CU_STREAM_NON_BLOCKING)
        })?;
        streams.insert(context.id, stream.expose_provenance());
        Ok(Self(stream))
    }

    fn read(&self, from: CUdeviceptr, count: usize) -> Result<Vec<u64>, String> {
        let mut words = vec![0u64; count];
        // SAFETY: the buffer has that size, and outlives the copy.
        self.finish(unsafe {
            driver().cuMemcpyDtoHAsync_v2(
                words.as_mut_ptr().cast(),
                from,
                size_of_val(&*words),
                self.0,
            )
        })?;
        Ok(words)
    }

    fn write(&self, to: CUdeviceptr, words: &[u64]) -> Result<(), String> {
        // SAFETY: the buffer has that size, and outlives the copy.
        self.finish(unsafe {
            driver().cuMemcpyHtoDAsync_v2(to, words.as_ptr().cast(), size_of_val(words), self.0)
        })
    }

    fn finish(&self, copy: CUresult) -> Result<(), String> {
        // SAFETY: the stream is the agent's own.
        check("a copy", copy)
            .and_then(|()| check("a copy", unsafe { driver().cuStreamSynchronize(self.0) }))
    }
}
