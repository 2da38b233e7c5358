//! The kernels that the program launches, each described to the recorder once.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use super::heap::{self, Binding};
use super::lookups::{self, Subject};
use super::shapes::{Familiar, Shape, Shapes};
use super::{handles, images};
use crate::agent::contexts::Context;
use crate::agent::driver::sys::{self, CUfunction, CUfunction_attribute};
use crate::agent::driver::{beside_capture, driver, query};
use crate::agent::ledger::Meter;
use crate::agent::per_process::PerProcess;
use crate::agent::session::Session;
use crate::event::KernelInfo;
use crate::wire::device::{COUNTERS, COUNTERS_SIZE, DeviceMemory, DeviceNote, KernelPlace};
use crate::wire::{Note, SharedMemory};

/// One kernel in one context. It is leaked, so that a launch needs no count of references.
pub struct Kernel {
    pub id: u32,
    pub context: &'static Context,
    /// In shared memory, so that the count outlives a crash.
    pub launches: &'static AtomicU64,
    /// What its first launch costs has been booked.
    pub settled: AtomicBool,
    /// Its launch makes the driver take the heap.
    pub uses_heap: bool,
    /// The wrapper's part of its stack.
    pub added_stack: u32,
    /// Set if a call's return address does not tell it from other kernels: its link's address, and place.
    pub ambiguous: Option<(u64, KernelPlace)>,
    /// The latest that it was launched by; zero once the driver may have given that to another.
    pub handle: AtomicUsize,
    familiar: Familiar,
    shapes: Mutex<Shapes>,
}

/// A kernel, and the program's present handle for it.
#[derive(Clone, Copy)]
pub struct Found {
    pub kernel: &'static Kernel,
    handle: usize,
}

#[derive(Default)]
struct Known {
    /// So that a module which is loaded again and again adds nothing.
    kernels: HashMap<Identity, &'static Kernel>,
    count: u32,
    counters: &'static [AtomicU64],
}

/// Context, name, registers with local and shared memory, and instrumented image.
type Identity = (u32, String, [u32; 3], Option<u32>);

static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new();

pub fn context_ended(context: &Context) {
    KNOWN.lock().kernels.retain(|_, kernel| kernel.context.id != context.id);
}

/// The next launch of each kernel may take memory again.
pub fn unsettle_all() {
    KNOWN.lock().kernels.values().for_each(|kernel| kernel.settled.store(false, Relaxed));
}

/// Makes the kernel ready to be launched, if it is new.
///
/// # Safety
/// The handle must be one that the program gives the driver as a function or a library's kernel.
#[inline]
pub unsafe fn find(
    session: &'static Session,
    context: &'static Context,
    handle: CUfunction,
) -> Option<Found> {
    let kernel = handles::get(context, handle.addr()).or_else(|| {
        // SAFETY: the caller vouches for the handle.
        context.enter(|| beside_capture(|| unsafe { discover(session, context, handle) }))?
    })?;
    Some(Found { kernel, handle: handle.expose_provenance() })
}

#[cold]
unsafe fn discover(
    session: &'static Session,
    context: &'static Context,
    handle: CUfunction,
) -> Option<&'static Kernel> {
    // SAFETY: the caller vouches for the handle, and the driver has accepted it once it gives a module.
    let (function, module, name) = unsafe {
        // Loading the code now keeps it apart from the local memory that the launch may take.
        let mut meter = Meter::start(session, context);
        let function = function_of(handle);
        let module = query(|module| driver().cuFuncGetModule(module, function))?;
        if driver().cuFuncLoad.is_ok() {
            driver().cuFuncLoad(function);
        }
        lookups::book(session, context, &mut meter, Subject::Function(function));
        (function, module, lookups::name_of(handle, function).unwrap_or_else(|| "(unnamed)".into()))
    };
    // SAFETY: the module is the function's.
    let binding = unsafe { heap::bind(session, context, module, &name) };
    let children = binding
        .as_ref()
        .ok()
        .and_then(Option::as_ref)
        .filter(|b| b.fresh && b.image.launches_kernels);
    for child in children.iter().flat_map(|binding| &binding.image.kernels) {
        let name = CString::new(child.name.as_str()).ok()?;
        // SAFETY: the name is a string, and the handle is the driver's own.
        unsafe {
            let child = query(|out| driver().cuModuleGetFunction(out, module, name.as_ptr()));
            child.map(|child| find(session, context, child));
        }
    }

    let kernel = describe(session, context, function, name, binding)?;
    handles::insert(handle.addr(), kernel);
    Some(kernel)
}

fn describe(
    session: &'static Session,
    context: &'static Context,
    function: CUfunction,
    name: String,
    binding: Result<Option<Binding>, String>,
) -> Option<&'static Kernel> {
    let sizes @ [registers, local_bytes, static_shared] = [
        sys::CU_FUNC_ATTRIBUTE_NUM_REGS,
        sys::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
        sys::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    ]
    .map(|name| attribute(function, name));
    let (binding, uncovered) = match binding {
        Ok(None) => (None, images::why_uncovered(&name)),
        Ok(binding) => (binding, None),
        Err(reason) => (None, Some(reason)),
    };
    let identity =
        (context.id, name.clone(), sizes, binding.as_ref().map(|binding| binding.image.id));
    let mut known = KNOWN.lock();
    if let Some(kernel) = known.kernels.get(&identity) {
        return Some(kernel);
    }

    let mut info = KernelInfo {
        name,
        registers,
        local_bytes,
        static_shared,
        uncovered,
        ..KernelInfo::default()
    };
    let (mut place, mut ambiguous, mut added_stack) = (None, None, 0);
    if let Some(Binding { image, link, .. }) = &binding
        && let Some((index, own)) =
            (0..).zip(&image.kernels).find(|(_, kernel)| kernel.name == info.name)
    {
        added_stack = own.added_stack;
        info.local_bytes = local_bytes.saturating_sub(added_stack);
        info.heap_call_lines = own.lines.iter().cloned().collect();
        place = Some(KernelPlace { image: image.id, index });
        ambiguous = place
            .filter(|_| own.shares_calls && !image.launches_kernels)
            .map(|place| (*link, place));
    }
    let (id, launches) = known.next_counter(session)?;
    let kernel = &*Box::leak(Box::new(Kernel {
        id,
        context,
        launches,
        settled: AtomicBool::new(false),
        uses_heap: binding.is_some() || info.uncovered.is_some(),
        added_stack,
        ambiguous,
        handle: AtomicUsize::new(0),
        familiar: Familiar::default(),
        shapes: Mutex::default(),
    }));
    known.kernels.insert(identity, kernel);
    if !session.note(&Note::Device(DeviceNote::Kernel { id, context: context.id, info, place })) {
        session.header().count_lost(1);
    }
    if binding.is_some() {
        heap::ready(session, context);
    }
    Some(kernel)
}

impl Known {
    fn next_counter(&mut self, session: &Session) -> Option<(u32, &'static AtomicU64)> {
        if self.counters.is_empty() {
            let (memory, file) = SharedMemory::create(COUNTERS_SIZE).ok()?;
            let table = self.count / COUNTERS as u32;
            if session.share(DeviceMemory::Counters { table }, &file).is_err() {
                session.header().count_lost(1);
            }
            self.counters = Box::leak(Box::new(memory)).words();
        }
        self.count += 1;
        Some((self.count - 1, self.counters.split_off_first()?))
    }
}

impl Found {
    /// Notes the shape of a launch that the driver has accepted.
    #[inline]
    pub fn saw(&self, session: &Session, shape: Shape) {
        if !self.kernel.familiar.has(shape) {
            self.learn(session, shape);
        }
    }

    #[cold]
    fn learn(&self, session: &Session, shape: Shape) {
        let mut shapes = self.shapes();
        if shapes.widen(shape) {
            self.tell(session, &mut shapes, |shapes, function| {
                shapes.measure(function, self.kernel.context.device, shape)
            });
        }
        self.kernel.familiar.follow(&shapes, shape);
    }

    /// Notes a launch that the driver called invalid, if that was for its shared memory.
    #[cold]
    pub fn refused(&self, session: &Session, shape: Shape) {
        let mut shapes = self.shapes();
        self.tell(session, &mut shapes, |shapes, function| shapes.refuse(function, shape));
    }

    fn shapes(&self) -> MutexGuard<'static, Shapes> {
        self.kernel.shapes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tell(
        &self,
        session: &Session,
        shapes: &mut Shapes,
        update: impl FnOnce(&mut Shapes, CUfunction),
    ) {
        let Kernel { id, context, .. } = *self.kernel;
        // SAFETY: the program is launching the handle.
        let function =
            || unsafe { function_of(std::ptr::with_exposed_provenance_mut(self.handle)) };
        context.enter(|| update(shapes, beside_capture(function)));
        session.note(&Note::Device(DeviceNote::Shapes { id, launches: shapes.launches.clone() }));
    }
}

/// The current context's function for a library's kernel; any other handle as it is.
///
/// # Safety
/// As for [`find`].
pub unsafe fn function_of(handle: CUfunction) -> CUfunction {
    // SAFETY: the driver tells the two kinds of handle apart.
    let function = |_| unsafe { query(|out| driver().cuKernelGetFunction(out, handle.cast())) };
    driver().cuKernelGetFunction.as_ref().ok().and_then(function).unwrap_or(handle)
}

/// Zero if the driver does not say. The function must be one that the driver has accepted.
pub fn attribute(function: CUfunction, name: CUfunction_attribute) -> u32 {
    // SAFETY: the driver writes one number, and checks the handle.
    unsafe { query(|out| driver().cuFuncGetAttribute(out, name, function)) }.unwrap_or(0) as u32
}
