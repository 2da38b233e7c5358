//! Stream capture, during which a call only adds a node to a graph.

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::agent::driver::sys::{
    CU_STREAM_CAPTURE_STATUS_NONE, CUgraph, CUstream, CUstreamCaptureMode,
};
use crate::agent::driver::{driver, query};
use crate::agent::hook::After;

/// Spares a program that never captures a question to the driver with each call.
static EVER_CAPTURED: AtomicBool = AtomicBool::new(false);

observers! { |_session|
    cuStreamBeginCapture(_stream: CUstream) => begin();
    cuStreamBeginCapture_ptsz(_stream: CUstream) => begin();
    cuStreamBeginCapture_v2(_stream: CUstream, _mode: CUstreamCaptureMode) => begin();
    cuStreamBeginCapture_v2_ptsz(_stream: CUstream, _mode: CUstreamCaptureMode) => begin();
    cuStreamBeginCaptureToGraph(_stream: CUstream, _graph: CUgraph, _nodes: *const c_void, _edges: *const c_void, _count: usize, _mode: CUstreamCaptureMode) => begin();
    cuStreamBeginCaptureToGraph_ptsz(_stream: CUstream, _graph: CUgraph, _nodes: *const c_void, _edges: *const c_void, _count: usize, _mode: CUstreamCaptureMode) => begin();
}

fn begin() -> impl After {
    EVER_CAPTURED.store(true, Relaxed);
    |_| {}
}

/// # Safety
/// The stream must be one that the program passes to the driver in this call.
#[inline]
pub unsafe fn is_capturing(stream: CUstream) -> bool {
    // SAFETY: the driver treats the stream as it does in the program's own call.
    let status = || unsafe { query(|status| driver().cuStreamIsCapturing(stream, status)) };
    EVER_CAPTURED.load(Relaxed)
        && status().is_some_and(|status| status != CU_STREAM_CAPTURE_STATUS_NONE)
}
