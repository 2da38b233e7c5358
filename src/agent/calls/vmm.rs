//! Virtual memory management. Only physical memory is usage, so reserving addresses is not hooked.

use std::ffi::c_void;

use super::blocks::{alloc, free};
use super::pools::device_at;
use crate::agent::driver::sys::{CUDA_SUCCESS, CUdeviceptr, CUmemAllocationProp};
use crate::agent::hook::After;
use crate::agent::session::{Session, record};
use crate::agent::{contexts, ledger};
use crate::event::Api;
use crate::wire::{Op, Record};

observers! { |session|
    cuMemCreate(out: *mut u64, size: usize, properties: *const CUmemAllocationProp, _flags: u64) => create(session, out, size, properties);
    cuMemRetainAllocationHandle(out: *mut u64, _address: *mut c_void) => retain(session, out);
    cuMemRelease(handle: u64) => free(session, Api::MemRelease, handle, 0);
    cuMemMap(address: CUdeviceptr, size: usize, _offset: usize, handle: u64, _flags: u64) => map(session, address, size, handle);
    cuMemUnmap(address: CUdeviceptr, size: usize) => free(session, Api::MemUnmap, address, size);
}

unsafe fn create(
    session: &'static Session,
    out: *mut u64,
    size: usize,
    properties: *const CUmemAllocationProp,
) -> impl After {
    // SAFETY: the driver is about to read it too.
    let device = unsafe { properties.as_ref() }.and_then(|memory| device_at(&memory.location));
    ledger::note_lasting_memory();
    alloc(session, Api::MemCreate, size, move |record, succeeded| {
        device.inspect(|&device| contexts::announce_card(session, device));
        (record.owner, record.detail) = (device.unwrap_or(0).into(), device.is_none().into());
        if succeeded {
            // SAFETY: the driver has just written it.
            record.address = unsafe { *out };
        }
    })
}

unsafe fn retain(session: &'static Session, out: *mut u64) -> impl After {
    move |result| {
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just written it.
            session.publish(Record { owner: unsafe { *out }, ..record(Op::Retained) });
        }
    }
}

fn map(session: &'static Session, address: CUdeviceptr, size: usize, handle: u64) -> impl After {
    move |result| {
        if result == CUDA_SUCCESS {
            session.publish(Record {
                address,
                size: size as u64,
                owner: handle,
                ..record(Op::Mapped)
            });
        }
    }
}
