//! Launches. After a kernel's first, one costs a look-up and a count.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::costs::FirstLaunch;
use super::shapes::Shape;
use super::{heap, kernels};
use crate::agent::calls::capture::is_capturing;
use crate::agent::contexts;
use crate::agent::driver::per_thread;
use crate::agent::driver::sys::{
    CUDA_ERROR_INVALID_VALUE, CUDA_SUCCESS, CUfunction, CUlaunchConfig, CUresult, CUstream,
};
use crate::agent::session::Session;

type List = *mut *mut c_void;

interceptors! { |session, real|
    cuLaunchKernel(f: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, x: c_uint, y: c_uint, z: c_uint, shared: c_uint, stream: CUstream, params: List, extra: List) =>
        launch(session, f, Shape { grid: [gx, gy, gz], block: [x, y, z], shared }, stream, || real(f, gx, gy, gz, x, y, z, shared, stream, params, extra));
    cuLaunchKernel_ptsz(f: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, x: c_uint, y: c_uint, z: c_uint, shared: c_uint, stream: CUstream, params: List, extra: List) =>
        launch(session, f, Shape { grid: [gx, gy, gz], block: [x, y, z], shared }, per_thread(stream), || real(f, gx, gy, gz, x, y, z, shared, stream, params, extra));
    cuLaunchCooperativeKernel(f: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, x: c_uint, y: c_uint, z: c_uint, shared: c_uint, stream: CUstream, params: List) =>
        launch(session, f, Shape { grid: [gx, gy, gz], block: [x, y, z], shared }, stream, || real(f, gx, gy, gz, x, y, z, shared, stream, params));
    cuLaunchCooperativeKernel_ptsz(f: CUfunction, gx: c_uint, gy: c_uint, gz: c_uint, x: c_uint, y: c_uint, z: c_uint, shared: c_uint, stream: CUstream, params: List) =>
        launch(session, f, Shape { grid: [gx, gy, gz], block: [x, y, z], shared }, per_thread(stream), || real(f, gx, gy, gz, x, y, z, shared, stream, params));
    cuLaunchKernelEx(config: *const CUlaunchConfig, f: CUfunction, params: List, extra: List) =>
        configured(session, f, config, |stream| stream, || real(config, f, params, extra));
    cuLaunchKernelEx_ptsz(config: *const CUlaunchConfig, f: CUfunction, params: List, extra: List) =>
        configured(session, f, config, per_thread, || real(config, f, params, extra));

    cuLaunch(f: CUfunction) => shapeless(session, f, || real(f));
    cuLaunchGrid(f: CUfunction, width: c_int, height: c_int) => shapeless(session, f, || real(f, width, height));
    cuLaunchGridAsync(f: CUfunction, width: c_int, height: c_int, stream: CUstream) =>
        shapeless(session, f, || real(f, width, height, stream));
}

#[inline]
unsafe fn launch(
    session: &'static Session,
    function: CUfunction,
    shape: Shape,
    stream: CUstream,
    real: impl FnOnce() -> CUresult,
) -> CUresult {
    // SAFETY: the driver checks both handles as it does in the launch itself.
    let (found, runs) = unsafe {
        let found = contexts::of_stream(session, stream)
            .and_then(|context| kernels::find(session, context, function));
        (found, !is_capturing(stream))
    };
    let Some(found) = found else { return real() };
    let kernel = found.kernel;
    if let Some(place) = kernel.ambiguous {
        heap::announce(kernel.context, runs.then_some((stream, place)));
    }
    let first = (!kernel.settled.load(Relaxed))
        .then(|| FirstLaunch::begin(session, kernel, kernel.uses_heap));
    let result = real();
    let ran = runs && result == CUDA_SUCCESS;
    if let Some(first) = first.flatten() {
        first.finish(ran);
    }
    if ran {
        kernel.launches.fetch_add(1, Relaxed);
        found.saw(session, shape);
    } else if result == CUDA_ERROR_INVALID_VALUE {
        found.refused(session, shape);
    }
    result
}

#[inline]
unsafe fn configured(
    session: &'static Session,
    function: CUfunction,
    config: *const CUlaunchConfig,
    meant: impl FnOnce(CUstream) -> CUstream,
    real: impl FnOnce() -> CUresult,
) -> CUresult {
    // SAFETY: the arguments are the program's own.
    unsafe {
        let Some(config) = config.as_ref() else { return real() };
        let shape = Shape {
            grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
            block: [config.blockDimX, config.blockDimY, config.blockDimZ],
            shared: config.sharedMemBytes,
        };
        launch(session, function, shape, meant(config.hStream), real)
    }
}

/// The calls from before CUDA 4 take their shape from earlier ones, so only their heap calls count.
unsafe fn shapeless(
    session: &'static Session,
    function: CUfunction,
    real: impl FnOnce() -> CUresult,
) -> CUresult {
    session.warn("launches by cuLaunch and cuLaunchGrid are not in the table of kernels".into());
    // SAFETY: the handle is the program's own.
    unsafe { super::graphs::prepare(session, function) };
    real()
}
