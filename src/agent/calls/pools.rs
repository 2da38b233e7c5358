//! Stream-ordered allocation. The driver tells only a pool's total, which is sampled after each call
//! that can change it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::blocks::{Allocation, announce_free, explain_refusal};
use super::capture::is_capturing;
use super::graphs;
use crate::agent::driver::sys::{
    self, CUDA_SUCCESS, CUcontext, CUdevice, CUdeviceptr, CUevent, CUmemLocation, CUmemPoolProps,
    CUmemoryPool, CUstream,
};
use crate::agent::driver::{beside_capture, driver, per_thread, query};
use crate::agent::hook::After;
use crate::agent::per_process::{PerProcess, generation};
use crate::agent::session::{Session, record};
use crate::agent::{contexts, ledger};
use crate::event::{Api, Nanos};
use crate::wire::{DRIVER_PAGE, Note, Op, Record};

observers! { |session|
    cuMemAllocAsync(out: *mut CUdeviceptr, size: usize, stream: CUstream) => alloc(session, out, size, None, stream);
    cuMemAllocAsync_ptsz(out: *mut CUdeviceptr, size: usize, stream: CUstream) => alloc(session, out, size, None, per_thread(stream));
    cuMemAllocFromPoolAsync(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream) => alloc(session, out, size, Some(pool), stream);
    cuMemAllocFromPoolAsync_ptsz(out: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream) => alloc(session, out, size, Some(pool), per_thread(stream));
    cuMemFreeAsync(address: CUdeviceptr, stream: CUstream) => free(session, address, stream);
    cuMemFreeAsync_ptsz(address: CUdeviceptr, stream: CUstream) => free(session, address, per_thread(stream));

    cuMemPoolCreate(out: *mut CUmemoryPool, properties: *const CUmemPoolProps) => found(session, out, properties.as_ref().and_then(|pool| device_at(&pool.location)), false);
    cuMemPoolDestroy(pool: CUmemoryPool) => destroy(session, pool);
    cuMemPoolSetAttribute(pool: CUmemoryPool, _attribute: c_int, _value: *mut c_void) => reconfigure(session, pool);
    cuDeviceGetDefaultMemPool(out: *mut CUmemoryPool, device: CUdevice) => found(session, out, Some(device as u32), true);
    cuDeviceGetMemPool(out: *mut CUmemoryPool, device: CUdevice) => found(session, out, Some(device as u32), true);
    cuMemGetDefaultMemPool(out: *mut CUmemoryPool, location: *const CUmemLocation, _kind: c_int) => found(session, out, location.as_ref().and_then(device_at), true);
    cuMemGetMemPool(out: *mut CUmemoryPool, location: *const CUmemLocation, _kind: c_int) => found(session, out, location.as_ref().and_then(device_at), true);
    cuDeviceSetMemPool(_device: CUdevice, _pool: CUmemoryPool) => |_| forget_current();
    cuMemSetMemPool(_location: *mut c_void, _kind: c_int, _pool: CUmemoryPool) => |_| forget_current();
    cuMemPoolImportPointer(out: *mut CUdeviceptr, _pool: CUmemoryPool, _shared: *mut c_void) => import(session, out);

    cuMemPoolTrimTo(_pool: CUmemoryPool, _keep: usize) => may_release(session);
    cuCtxSynchronize() => may_release(session);
    cuCtxSynchronize_v2(_context: CUcontext) => may_release(session);
    cuStreamSynchronize(_stream: CUstream) => may_release(session);
    cuStreamSynchronize_ptsz(_stream: CUstream) => may_release(session);
    cuEventSynchronize(_event: CUevent) => may_release(session);
}

struct Pool {
    handle: usize,
    device: Option<u32>,
    default: bool,
    announced: bool,
    reserved: u64,
}

static POOLS: PerProcess<Mutex<Vec<Pool>>> = PerProcess::new();
/// Changes whenever a thread's idea of the pools may be out of date; zero until there is a pool.
static EPOCH: AtomicU32 = AtomicU32::new(0);
static RESIZES: AtomicU32 = AtomicU32::new(0);

/// A call that is quicker has not gone to the kernel for more memory.
const GROWTH: Nanos = 3_000;

#[inline(always)]
unsafe fn alloc(
    session: &'static Session,
    out: *mut CUdeviceptr,
    size: usize,
    pool: Option<CUmemoryPool>,
    stream: CUstream,
) -> impl After {
    let allocation = Allocation::start(session, Api::MallocAsync);
    #[inline(always)]
    move |result| {
        let mut record = Record { detail: stream as u64, ..allocation.returned(result, size) };
        let context = if result == CUDA_SUCCESS && !out.is_null() {
            // SAFETY: the driver has accepted the stream and written the address.
            unsafe {
                record.address = *out;
                if record.address == 0 || is_capturing(stream) {
                    return graphs::captured(record.address, allocation.stack());
                }
                contexts::of_stream(session, stream)
            }
        } else {
            contexts::current(session)
        };
        let device = context.map_or(0, |context| context.device);
        // A pool that the driver did not accept may not be asked about.
        let pool = pool.filter(|&pool| {
            result == CUDA_SUCCESS || POOLS.lock().iter().any(|known| known.handle == pool.addr())
        });
        record.owner = resolve(session, device, pool) as u64;
        if record.duration >= GROWTH {
            sample_unless_backed(
                session,
                record.address..record.address.saturating_add(record.size),
            );
        }
        if result == sys::CUDA_ERROR_OUT_OF_MEMORY {
            explain_refusal(session);
        }
        session.publish(record);
    }
}

#[inline(always)]
unsafe fn free(session: &'static Session, address: CUdeviceptr, stream: CUstream) -> impl After {
    // SAFETY: the stream is the call's own. A captured free happens at each launch of its graph.
    let address = if unsafe { is_capturing(stream) } { 0 } else { address };
    announce_free(session, Record { code: Api::FreeAsync as u8, address, ..record(Op::Freeing) })
}

/// The handle of the pool that is named, or else of the device's current one, once it is announced.
#[inline(always)]
fn resolve(session: &Session, device: u32, named: Option<CUmemoryPool>) -> usize {
    type Question = (u32, u32, u32, usize);
    thread_local! {
        // No generation is zero.
        static LAST: Cell<(Question, usize)> = const { Cell::new(((0, 0, 0, 0), 0)) };
    }
    let question = (generation(), EPOCH.load(Relaxed), device, named.unwrap_or_default().addr());
    let (asked, handle) = LAST.get();
    if asked == question {
        return handle;
    }
    let (handle, announced) = look_up(session, device, named);
    if announced {
        LAST.set((question, handle));
    }
    handle
}

#[cold]
fn look_up(session: &Session, device: u32, named: Option<CUmemoryPool>) -> (usize, bool) {
    // SAFETY: each call writes one handle.
    let (current, default) = beside_capture(|| unsafe {
        let ordinal = device as CUdevice;
        (
            query(|pool| driver().cuDeviceGetMemPool(pool, ordinal)),
            query(|pool| driver().cuDeviceGetDefaultMemPool(pool, ordinal)),
        )
    });
    let Some(handle) = named.or(current) else { return (0, false) };
    (handle.addr(), register(session, handle, Some(device), default == Some(handle)))
}

/// Whether the recorder knows of the pool.
fn register(session: &Session, handle: CUmemoryPool, device: Option<u32>, default: bool) -> bool {
    let mut pools = POOLS.lock();
    let place = pools.iter().position(|pool| pool.handle == handle.addr()).unwrap_or_else(|| {
        pools.push(Pool {
            handle: handle.expose_provenance(),
            device,
            default,
            announced: false,
            reserved: 0,
        });
        forget_current();
        pools.len() - 1
    });
    if !pools[place].announced {
        pools[place].announce(session);
    }
    pools[place].announced
}

fn forget_current() {
    EPOCH.fetch_add(1, Relaxed);
}

impl Pool {
    fn attribute(&self, attribute: sys::CUmemPool_attribute) -> Option<u64> {
        let handle = std::ptr::with_exposed_provenance_mut(self.handle);
        // SAFETY: a pool leaves the list before it is destroyed, and these attributes have 64 bits.
        beside_capture(|| unsafe {
            query(|value: *mut u64| driver().cuMemPoolGetAttribute(handle, attribute, value.cast()))
        })
    }

    fn announce(&mut self, session: &Session) {
        let release_threshold = self.attribute(sys::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD).unwrap_or(0);
        self.device.inspect(|&device| contexts::announce_card(session, device));
        self.announced = session.note(&Note::Pool {
            handle: self.handle as u64,
            device: self.device,
            default: self.default,
            release_threshold,
        });
        self.sample(session);
    }

    fn sample(&mut self, session: &Session) {
        if let Some(size) = self.attribute(sys::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
            && size != self.reserved
            && session.publish(Record { owner: self.handle as u64, size, ..record(Op::PoolSize) })
        {
            self.reserved = size;
            RESIZES.fetch_add(1, Relaxed);
            ledger::note_lasting_memory();
        }
    }
}

pub fn sample_all(session: &Session) {
    if EPOCH.load(Relaxed) != 0 {
        POOLS.lock().iter_mut().for_each(|pool| pool.sample(session));
    }
}

/// A call is slow too when threads queue for the driver. A block on pages that this thread has been
/// given before, with no change in size since, has not grown its pool.
fn sample_unless_backed(session: &Session, block: Range<u64>) {
    thread_local! {
        static BACKED: Cell<(u32, u64, u64)> = const { Cell::new((0, 0, 0)) };
    }
    let (first, last) = (block.start / DRIVER_PAGE, block.end.saturating_sub(1) / DRIVER_PAGE);
    let (resizes, known_first, known_last) = BACKED.get();
    if resizes != RESIZES.load(Relaxed) || first == 0 || first < known_first || last > known_last {
        sample_all(session);
        if first != 0 {
            BACKED.set((RESIZES.load(Relaxed), first, last));
        }
    }
}

fn may_release(session: &'static Session) -> impl After {
    move |_| sample_all(session)
}

/// None for host memory.
pub fn device_at(location: &CUmemLocation) -> Option<u32> {
    (location.type_ == sys::CU_MEM_LOCATION_TYPE_DEVICE).then_some(location.id as u32)
}

/// Notes where a pool lies as the program gets its handle, since it may serve another device's streams.
unsafe fn found(
    session: &'static Session,
    out: *mut CUmemoryPool,
    device: Option<u32>,
    default: bool,
) -> impl After {
    move |result| {
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just written it.
            register(session, unsafe { *out }, device, default);
        }
    }
}

fn destroy(session: &'static Session, handle: CUmemoryPool) -> impl After {
    // A device's default pool cannot be destroyed.
    if POOLS.lock().extract_if(.., |pool| pool.handle == handle.addr() && !pool.default).count() > 0
    {
        session.note(&Note::PoolEnded { handle: handle as u64 });
    }
    |_| forget_current()
}

fn reconfigure(session: &'static Session, handle: CUmemoryPool) -> impl After {
    move |_| {
        POOLS
            .lock()
            .iter_mut()
            .filter(|pool| pool.handle == handle.addr())
            .for_each(|pool| pool.announce(session))
    }
}

unsafe fn import(session: &'static Session, out: *mut CUdeviceptr) -> impl After {
    move |result| {
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just written it.
            session.publish(Record { address: unsafe { *out }, ..record(Op::Imported) });
        }
    }
}
