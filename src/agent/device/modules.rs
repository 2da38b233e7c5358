//! Loading. An image whose kernels call the heap is swapped for an instrumented one; any other, and
//! one about which there is any doubt, reaches the driver as it is.

use std::ffi::{c_char, c_uint, c_void};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::images::{self, Loaded, Outcome};
use super::linker::{DriverLinker, Options, in_some_context};
use super::lookups::{self, Subject};
use super::{shapes, source};
use crate::agent::contexts::{self, Context};
use crate::agent::driver::sys::{
    self, CUDA_SUCCESS, CUjit_option, CUlibrary, CUlibraryOption, CUmodule, CUresult,
};
use crate::agent::driver::{beside_capture, driver, query};
use crate::agent::ledger::Meter;
use crate::agent::session::Session;
use crate::event::{Gap, LedgerRow};
use crate::image::{self, Arch, Image, Program, Target};

interceptors! { |session, real|
    cuModuleLoad(out: *mut CUmodule, path: *const c_char) =>
        Load::module(session, out).file(path, |code| driver().cuModuleLoadData(out, code), || real(out, path));
    cuModuleLoadData(out: *mut CUmodule, code: *const c_void) =>
        Load::module(session, out).memory(code, |code| real(out, code));
    cuModuleLoadDataEx(out: *mut CUmodule, code: *const c_void, count: c_uint, names: *mut CUjit_option, values: *mut *mut c_void) =>
        Load { options: Options::for_code(count, names, values), ..Load::module(session, out) }
            .memory(code, |code| real(out, code, count, names, values));
    cuModuleLoadFatBinary(out: *mut CUmodule, code: *const c_void) =>
        Load::module(session, out).run(source::in_memory(code), code, |code| driver().cuModuleLoadData(out, code), || real(out, code));
    cuModuleUnload(module: CUmodule) => unload(session, module.addr(), || real(module));

    cuLibraryLoadData(out: *mut CUlibrary, code: *const c_void, names: *mut CUjit_option, values: *mut *mut c_void, count: c_uint, own_names: *mut CUlibraryOption, own_values: *mut *mut c_void, own_count: c_uint) =>
        Load::library(session, out, Options::for_code(count, names, values))
            .memory(code, |code| real(out, code, names, values, count, own_names, own_values, own_count));
    cuLibraryLoadFromFile(out: *mut CUlibrary, path: *const c_char, names: *mut CUjit_option, values: *mut *mut c_void, count: c_uint, own_names: *mut CUlibraryOption, own_values: *mut *mut c_void, own_count: c_uint) =>
        Load::library(session, out, Options::for_code(count, names, values)).file(
            path,
            |code| driver().cuLibraryLoadData(out, code, names, values, count, own_names, own_values, own_count),
            || real(out, path, names, values, count, own_names, own_values, own_count),
        );
    cuLibraryUnload(library: CUlibrary) => unload(session, library.addr(), || real(library));
}

struct Load {
    session: &'static Session,
    /// Where the driver puts the handle.
    out: *const usize,
    current: Option<&'static Context>,
    /// It serves every context, and not only the current one.
    library: bool,
    options: Options,
}

impl Load {
    fn module(session: &'static Session, out: *mut CUmodule) -> Self {
        let current = contexts::current(session);
        Self { session, out: out.cast(), current, library: false, options: Options::default() }
    }

    fn library(session: &'static Session, out: *mut CUlibrary, options: Options) -> Self {
        Self { library: true, options, ..Self::module(session, out.cast()) }
    }

    unsafe fn memory(
        self,
        code: *const c_void,
        load: impl Fn(*const c_void) -> CUresult,
    ) -> CUresult {
        // SAFETY: the caller passes on the program's own pointers.
        unsafe { self.run(source::in_memory(code), code, &load, || load(code)) }
    }

    unsafe fn file(
        self,
        path: *const c_char,
        load: impl Fn(*const c_void) -> CUresult,
        untouched: impl Fn() -> CUresult,
    ) -> CUresult {
        // SAFETY: the caller passes on the program's own pointers. The NUL ends the file if it is PTX.
        unsafe {
            let file = source::in_file(path).map(|mut bytes| {
                bytes.push(0);
                bytes
            });
            let image =
                file.as_ref().map(|bytes| Image { bytes, parts: Vec::new() }).map_err(Clone::clone);
            let code = file.as_deref().unwrap_or_default().as_ptr().cast();
            self.run(image, code, load, untouched)
        }
    }

    /// `load` hands the driver another image in place of `code`.
    unsafe fn run(
        self,
        image: image::Result<Image>,
        code: *const c_void,
        load: impl Fn(*const c_void) -> CUresult,
        untouched: impl Fn() -> CUresult,
    ) -> CUresult {
        let mut meter = self.current.map(|context| (context, Meter::start(self.session, context)));
        let targets = self.targets();
        let found = image.and_then(|image| {
            targets.iter().find_map(|&target| Program::find(&image, target).transpose()).transpose()
        });
        let mut loaded = match &found {
            Ok(Some(program)) => self.instrument(program, code, &targets),
            _ => None,
        };
        let mut result = CUDA_SUCCESS;
        if let (Some(loaded), Ok(Some(program))) = (&mut loaded, &found)
            && let Outcome::Instrumented(image) = &loaded.outcome
            && let error @ 1.. = load(image.cubin.as_ptr().cast())
        {
            *loaded = self.uncovered(
                program,
                format!("the driver refused the relinked module with error {error}"),
            );
        }
        if !matches!(loaded, Some(Loaded { outcome: Outcome::Instrumented(_), .. })) {
            result = untouched();
        }
        if result != CUDA_SUCCESS {
            return result;
        }

        // SAFETY: the driver has just written it.
        let handle = unsafe { *self.out };
        loaded.into_iter().for_each(|loaded| images::add(handle, loaded));
        if let Err(error) = found {
            self.session
                .warn(Gap::kernel_calls("one module, if it makes any,", &error.to_string()));
        }
        if let Some((context, meter)) = &mut meter {
            lookups::book(self.session, context, meter, Subject::Image(handle));
        }
        result
    }

    /// One for each architecture that the image may have to run on.
    fn targets(&self) -> Vec<Target> {
        let devices = match self.current {
            _ if self.library => {
                // SAFETY: the driver writes one number.
                0..unsafe { query(|count| driver().cuDeviceGetCount(count)) }.unwrap_or(0) as u32
            }
            Some(context) => context.device..context.device + 1,
            None => 0..0,
        };
        let arch = |device| {
            let part = |name| shapes::device_attribute(device, name);
            Arch(
                10 * part(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
                    + part(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            )
        };
        let gpus: std::collections::BTreeSet<_> = devices.map(arch).collect();
        let force_ptx = ["CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"]
            .into_iter()
            .any(|name| std::env::var_os(name).is_some_and(|value| value == "1"));
        gpus.into_iter().map(|gpu| Target { gpu, force_ptx }).collect()
    }

    fn instrument(
        &self,
        program: &Program,
        original: *const c_void,
        targets: &[Target],
    ) -> Option<Loaded> {
        static IDS: AtomicU32 = AtomicU32::new(0);
        if targets.len() > 1 {
            let reason = "the visible GPUs differ in architecture; choose one kind with CUDA_VISIBLE_DEVICES";
            return Some(self.uncovered(program, reason.into()));
        }
        let mut linker = DriverLinker { original, options: self.options.clone() };
        let link = || beside_capture(|| program.instrument(IDS.fetch_add(1, Relaxed), &mut linker));
        match in_some_context(self.session, link) {
            Some(Ok(image)) => image.map(|image| Loaded {
                context: self.owner(),
                kernels: image.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
                outcome: Outcome::Instrumented(Arc::new(image)),
            }),
            Some(Err(error)) => Some(
                self.uncovered(program, format!("its module was left as it is, since {error}")),
            ),
            None => {
                Some(self.uncovered(program, "the driver's linker had no context to run in".into()))
            }
        }
    }

    fn uncovered(&self, program: &Program, reason: String) -> Loaded {
        let kernels = program.suspects().into_iter().collect();
        Loaded { context: self.owner(), kernels, outcome: Outcome::Uncovered(reason) }
    }

    fn owner(&self) -> Option<u32> {
        self.current.filter(|_| !self.library).map(|context| context.id)
    }
}

fn unload(session: &'static Session, handle: usize, real: impl FnOnce() -> CUresult) -> CUresult {
    let meter = contexts::current(session).map(|context| (context, Meter::start(session, context)));
    // Taken out first, since another thread's load may get the handle the moment that it is free.
    let loaded = images::remove(handle);
    super::forget_handles();
    let result = real();
    if let Some(loaded) = loaded.filter(|_| result != CUDA_SUCCESS) {
        images::add(handle, loaded);
    }
    if let Some((context, mut meter)) = meter {
        meter.charge(context, LedgerRow::Modules);
    }
    result
}
