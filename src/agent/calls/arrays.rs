//! Arrays, which have a handle and a shape in place of an address and a size.

use std::ffi::c_uint;

use super::blocks::free;
use super::plain::linear;
use crate::agent::driver::sys::{
    self, CUDA_ARRAY_DESCRIPTOR, CUDA_ARRAY3D_DESCRIPTOR, CUarray_format,
};
use crate::agent::hook::After;
use crate::agent::session::Session;
use crate::event::Api;

const LAYERED_OR_CUBEMAP: c_uint = 0x01 | 0x04;
/// Such an array's memory is mapped in from VMM allocations, which count it.
const SPARSE_OR_DEFERRED: c_uint = 0x40 | 0x80;

observers! { |session|
    cuArrayCreate_v2(out: *mut u64, shape: *const CUDA_ARRAY_DESCRIPTOR) => create(session, out, shape.as_ref().map(flat), 1);
    cuArray3DCreate_v2(out: *mut u64, shape: *const CUDA_ARRAY3D_DESCRIPTOR) => create(session, out, shape.as_ref().copied(), 1);
    cuMipmappedArrayCreate(out: *mut u64, shape: *const CUDA_ARRAY3D_DESCRIPTOR, levels: c_uint) => create(session, out, shape.as_ref().copied(), levels);
    cuArrayDestroy(handle: u64) => free(session, Api::FreeArray, handle, 0);
    cuMipmappedArrayDestroy(handle: u64) => free(session, Api::FreeArray, handle, 0);
}

fn flat(shape: &CUDA_ARRAY_DESCRIPTOR) -> CUDA_ARRAY3D_DESCRIPTOR {
    let CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = *shape;
    CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 }
}

unsafe fn create(
    session: &'static Session,
    out: *mut u64,
    shape: Option<CUDA_ARRAY3D_DESCRIPTOR>,
    levels: c_uint,
) -> impl After {
    let size = shape
        .filter(|shape| shape.Flags & SPARSE_OR_DEFERRED == 0)
        .map_or(0, |shape| bytes(&shape, levels));
    // SAFETY: `out` is the call's own.
    unsafe { linear(session, Api::MallocArray, out, size) }
}

fn bytes(shape: &CUDA_ARRAY3D_DESCRIPTOR, levels: c_uint) -> usize {
    let (mut texels, mut extent) =
        (0usize, [shape.Width, shape.Height, shape.Depth].map(|size| size.max(1)));
    let shrinking = if shape.Flags & LAYERED_OR_CUBEMAP == 0 { 3 } else { 2 };
    for _ in 0..levels.max(1) {
        texels = texels
            .saturating_add(extent.iter().fold(1, |product, &size| size.saturating_mul(product)));
        if extent[..shrinking].iter().all(|&size| size == 1) {
            break;
        }
        extent[..shrinking].iter_mut().for_each(|size| *size = (*size / 2).max(1));
    }
    texels.saturating_mul(texel_bits(shape.Format, shape.NumChannels as usize)) / 8
}

fn texel_bits(format: CUarray_format, channels: usize) -> usize {
    use sys::*;
    match format {
        CU_AD_FORMAT_BC1_UNORM
        | CU_AD_FORMAT_BC1_UNORM_SRGB
        | CU_AD_FORMAT_BC4_UNORM
        | CU_AD_FORMAT_BC4_SNORM => 4,
        CU_AD_FORMAT_BC2_UNORM..=CU_AD_FORMAT_BC7_UNORM_SRGB => 8,
        CU_AD_FORMAT_NV12 => 12,
        CU_AD_FORMAT_UNORM_INT_101010_2 => 32,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => {
            32 * channels
        }
        CU_AD_FORMAT_UNSIGNED_INT16
        | CU_AD_FORMAT_SIGNED_INT16
        | CU_AD_FORMAT_HALF
        | CU_AD_FORMAT_UNORM_INT16X1..=CU_AD_FORMAT_UNORM_INT16X4
        | CU_AD_FORMAT_SNORM_INT16X1..=CU_AD_FORMAT_SNORM_INT16X4 => 16 * channels,
        _ => 8 * channels,
    }
}
