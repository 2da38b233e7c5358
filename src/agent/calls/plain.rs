//! Linear device, managed and pinned memory.

use std::ffi::{c_uint, c_void};

use super::blocks::{alloc, free};
use crate::agent::driver::sys::CUdeviceptr;
use crate::agent::hook::After;
use crate::agent::session::Session;
use crate::event::Api;

observers! { |session|
    cuMemAlloc_v2(out: *mut CUdeviceptr, size: usize) => linear(session, Api::CudaMalloc, out, size);
    cuMemAllocPitch_v2(out: *mut CUdeviceptr, pitch: *mut usize, width: usize, height: usize, _element: c_uint) => pitched(session, out, pitch, width, height);
    cuMemAllocManaged(out: *mut CUdeviceptr, size: usize, _flags: c_uint) => linear(session, Api::MallocManaged, out, size);
    cuMemFree_v2(address: CUdeviceptr) => free(session, Api::CudaFree, address, 0);

    cuMemAllocHost_v2(out: *mut u64, size: usize) => linear(session, Api::HostAlloc, out, size);
    cuMemHostAlloc(out: *mut u64, size: usize, _flags: c_uint) => linear(session, Api::HostAlloc, out, size);
    cuMemFreeHost(address: *mut c_void) => free(session, Api::FreeHost, address as u64, 0);

    cuMemHostRegister(address: *mut c_void, size: usize, _flags: c_uint) => register(session, address, size);
    cuMemHostRegister_v2(address: *mut c_void, size: usize, _flags: c_uint) => register(session, address, size);
    cuMemHostUnregister(address: *mut c_void) => free(session, Api::HostUnregister, address as u64, 0);
}

/// # Safety
/// `out` is the out-pointer of the call that is observed.
pub unsafe fn linear(
    session: &'static Session,
    api: Api,
    out: *mut u64,
    size: usize,
) -> impl After {
    alloc(session, api, size, move |record, succeeded| {
        if succeeded && !out.is_null() {
            // SAFETY: the driver has just written it.
            record.address = unsafe { *out };
        }
    })
}

unsafe fn pitched(
    session: &'static Session,
    out: *mut u64,
    pitch: *mut usize,
    width: usize,
    height: usize,
) -> impl After {
    alloc(session, Api::MallocPitch, width.saturating_mul(height), move |record, succeeded| {
        if succeeded && !out.is_null() && !pitch.is_null() {
            // SAFETY: the driver has just written both.
            (record.address, record.detail) = unsafe { (*out, (*pitch * height) as u64) };
        }
    })
}

fn register(session: &'static Session, address: *mut c_void, size: usize) -> impl After {
    alloc(session, Api::HostRegister, size, move |record, _| record.address = address as u64)
}
