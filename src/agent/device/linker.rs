//! The driver's linker.

use std::ffi::{CStr, CString, c_uint, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use crate::agent::contexts;
use crate::agent::driver::sys::{self, CUDA_SUCCESS, CUcontext, CUdevice, CUjit_option, CUresult};
use crate::agent::driver::{driver, query};
use crate::agent::ledger::Change;
use crate::agent::loader::lookup;
use crate::agent::session::Session;
use crate::image::{Input, Linker};

/// Options that are plain numbers, as the driver takes them.
#[derive(Clone, Default)]
pub struct Options {
    names: Vec<CUjit_option>,
    values: Vec<*mut c_void>,
}

impl Options {
    /// Those of the program's options that bear on the code that PTX becomes.
    ///
    /// # Safety
    /// Both lists must be null or `count` long.
    pub unsafe fn for_code(
        count: c_uint,
        names: *const CUjit_option,
        values: *const *mut c_void,
    ) -> Self {
        const KEPT: [CUjit_option; 5] = [
            sys::CU_JIT_MAX_REGISTERS,
            sys::CU_JIT_THREADS_PER_BLOCK,
            sys::CU_JIT_OPTIMIZATION_LEVEL,
            sys::CU_JIT_GENERATE_DEBUG_INFO,
            sys::CU_JIT_CACHE_MODE,
        ];
        let count = if names.is_null() || values.is_null() { 0 } else { count as usize };
        // SAFETY: the caller vouches for the lengths.
        let all = (0..count).map(|index| unsafe { (*names.add(index), *values.add(index)) });
        let (names, values) = all.filter(|(name, _)| KEPT.contains(name)).unzip();
        Self { names, values }
    }

    fn with(mut self, name: CUjit_option, value: usize) -> Self {
        self.names.push(name);
        self.values.push(without_provenance_mut(value));
        self
    }

    fn parts(&mut self) -> (c_uint, *mut CUjit_option, *mut *mut c_void) {
        (self.names.len() as c_uint, self.names.as_mut_ptr(), self.values.as_mut_ptr())
    }
}

/// Needs a current context: see [`in_some_context`].
pub struct DriverLinker {
    /// The program's image, as it would reach the driver.
    pub original: *const c_void,
    pub options: Options,
}

impl Linker for DriverLinker {
    fn link(&mut self, inputs: &[Input]) -> Result<Vec<u8>, String> {
        let (driver, mut log) = (driver(), [0u8; 1024]);
        let mut settings = Options::default()
            .with(sys::CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().expose_provenance())
            .with(sys::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, log.len() - 1)
            .with(sys::CU_JIT_GENERATE_LINE_INFO, 1);
        let check = |result| if result == CUDA_SUCCESS { Ok(()) } else { Err(result) };
        let (mut state, (count, names, values)) = (null_mut(), settings.parts());
        // SAFETY: the settings and the log outlive the link, and its output is copied before it ends.
        let linked = unsafe {
            check(driver.cuLinkCreate_v2(count, names, values, &mut state)).and_then(|()| {
                let (mut cubin, mut size) = (null_mut(), 0);
                let linked = inputs
                    .iter()
                    .try_for_each(|input| check(self.add(state, input)))
                    .and_then(|()| check(driver.cuLinkComplete(state, &mut cubin, &mut size)))
                    .map(|()| std::slice::from_raw_parts(cubin.cast::<u8>(), size).to_vec());
                driver.cuLinkDestroy(state);
                linked
            })
        };
        linked.map_err(|error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            log.lines().next().map_or_else(|| format!("error {error}"), str::to_owned)
        })
    }

    fn original_registers(&mut self, kernels: &[&[u8]]) -> Option<Vec<u32>> {
        let (driver, (count, names, values)) = (driver(), self.options.parts());
        // SAFETY: the image is the program's own, and the library is used only while it is loaded.
        unsafe {
            // Only a library can be made from the CUDA runtime's wrapper around a fatbin.
            let library = query(|out| {
                driver.cuLibraryLoadData(
                    out,
                    self.original,
                    names,
                    values,
                    count,
                    null_mut(),
                    null_mut(),
                    0,
                )
            })?;
            let registers = |name: &&[u8]| {
                let name = CString::new(*name).ok()?;
                let kernel = query(|out| driver.cuLibraryGetKernel(out, library, name.as_ptr()))?;
                let function = query(|out| driver.cuKernelGetFunction(out, kernel))?;
                Some(super::kernels::attribute(function, sys::CU_FUNC_ATTRIBUTE_NUM_REGS))
            };
            let registers = kernels.iter().map(registers).collect();
            driver.cuLibraryUnload(library);
            registers
        }
    }
}

impl DriverLinker {
    unsafe fn add(&self, state: sys::CUlinkState, input: &Input) -> CUresult {
        let (kind, code, mut options) = match input {
            Input::Cubin(code) => (sys::CU_JIT_INPUT_CUBIN, code, Options::default()),
            Input::Ptx(code) => (
                sys::CU_JIT_INPUT_PTX,
                code,
                self.options.clone().with(sys::CU_JIT_GENERATE_LINE_INFO, 1),
            ),
            Input::Wrapper(code, registers) => (
                sys::CU_JIT_INPUT_PTX,
                code,
                Options::default().with(sys::CU_JIT_MAX_REGISTERS, *registers as usize),
            ),
        };
        let mut code =
            [code.as_slice(), if kind == sys::CU_JIT_INPUT_PTX { b"\0" } else { b"" }].concat();
        let (data, (count, names, values)) = (code.as_mut_ptr().cast(), options.parts());
        // SAFETY: the caller vouches for the link, which keeps no pointer to its input.
        unsafe {
            driver().cuLinkAddData_v2(
                state,
                kind,
                data,
                code.len(),
                c"module".as_ptr(),
                count,
                names,
                values,
            )
        }
    }
}

/// A library may be loaded with no context current, or before there is any. The linker needs one, so
/// it borrows one of the program's, or has one of its own for the moment.
pub fn in_some_context<T>(session: &'static Session, calls: impl FnOnce() -> T) -> Option<T> {
    struct Own(CUcontext);
    impl Drop for Own {
        fn drop(&mut self) {
            // SAFETY: nothing else knows the context. Destroying it also makes it no longer current.
            unsafe { driver().cuCtxDestroy_v2(self.0) };
        }
    }
    type Create = unsafe extern "C" fn(*mut CUcontext, c_uint, CUdevice) -> CUresult;

    if let Some(context) = contexts::current(session).or_else(|| contexts::alive().pop()) {
        return context.enter(calls);
    }
    let _change = Change::begin(session);
    // SAFETY: every driver has this version of the call, which today's headers no longer declare.
    let _own = unsafe {
        let create = std::mem::transmute::<*mut c_void, Option<Create>>(lookup::in_driver(
            c"cuCtxCreate_v2",
        ))?;
        Own(query(|out| create(out, 0, 0))?)
    };
    Some(calls())
}
