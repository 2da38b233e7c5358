//! The kernel nodes of executable graphs, which count at each launch of the graph.

use std::ffi::{c_uint, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::costs::FirstLaunch;
use super::heap;
use super::kernels::{self, Found, Kernel};
use super::shapes::Shape;
use crate::agent::calls::capture::is_capturing;
use crate::agent::contexts;
use crate::agent::driver::sys::{
    self, CUDA_KERNEL_NODE_PARAMS_v1, CUDA_KERNEL_NODE_PARAMS_v2, CUDA_SUCCESS, CUfunction,
    CUgraph, CUgraphExec, CUgraphNode, CUresult, CUstream,
};
use crate::agent::driver::{beside_capture, driver, query};
use crate::agent::hook::After;
use crate::agent::per_process::PerProcess;
use crate::agent::session::Session;

type Params = CUDA_KERNEL_NODE_PARAMS_v2;

// A node in the body of a condition cannot be found from its graph, so each is prepared as it is added.
interceptors! { |session, real|
    cuGraphAddKernelNode(out: *mut CUgraphNode, graph: CUgraph, after: *const c_void, count: usize, params: *const CUDA_KERNEL_NODE_PARAMS_v1) =>
        then(real(out, graph, after, count, params), || _ = node(session, &widened(params)));
    cuGraphAddKernelNode_v2(out: *mut CUgraphNode, graph: CUgraph, after: *const c_void, count: usize, params: *const Params) =>
        then(real(out, graph, after, count, params), || _ = node(session, &*params));
    cuGraphAddNode(out: *mut CUgraphNode, graph: CUgraph, after: *const c_void, count: usize, params: *const AnyParams) =>
        then(real(out, graph, after, count, params), || _ = any_node(session, &*params));
    cuGraphAddNode_v2(out: *mut CUgraphNode, graph: CUgraph, after: *const c_void, edges: *const c_void, count: usize, params: *const AnyParams) =>
        then(real(out, graph, after, edges, count, params), || _ = any_node(session, &*params));

    cuGraphExecKernelNodeSetParams(graph: CUgraphExec, handle: CUgraphNode, params: *const CUDA_KERNEL_NODE_PARAMS_v1) =>
        then(real(graph, handle, params), || replace(graph, handle, node(session, &widened(params))));
    cuGraphExecKernelNodeSetParams_v2(graph: CUgraphExec, handle: CUgraphNode, params: *const Params) =>
        then(real(graph, handle, params), || replace(graph, handle, node(session, &*params)));
    cuGraphExecNodeSetParams(graph: CUgraphExec, handle: CUgraphNode, params: *const AnyParams) =>
        then(real(graph, handle, params), || replace(graph, handle, any_node(session, &*params)));
    cuGraphNodeSetEnabled(graph: CUgraphExec, handle: CUgraphNode, enabled: c_uint) =>
        then(real(graph, handle, enabled), || change(graph, handle, |node| node.enabled = enabled != 0));
}

/// The start of a `CUgraphNodeParams`, whose union has room for a kernel's whatever the type.
#[repr(C)]
pub struct AnyParams {
    kind: sys::CUgraphNodeType,
    reserved: [i32; 3],
    kernel: Params,
}

#[derive(Clone, Copy)]
struct Node {
    launch: Option<(Found, Shape)>,
    enabled: bool,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    /// By the handles of the nodes that it was first made from.
    places: HashMap<usize, usize>,
    /// How often a launch runs each kernel; none until the first launch after a change.
    counts: Option<Arc<[(&'static Kernel, u64)]>>,
}

static GRAPHS: PerProcess<Mutex<HashMap<usize, Graph>>> = PerProcess::new();

fn then(result: CUresult, accepted: impl FnOnce()) -> CUresult {
    if result == CUDA_SUCCESS {
        accepted();
    }
    result
}

unsafe fn widened(params: *const CUDA_KERNEL_NODE_PARAMS_v1) -> Params {
    // SAFETY: the first version is the start of the second, whose other fields may be null.
    unsafe {
        let mut wide: Params = std::mem::zeroed();
        (&raw mut wide).cast::<CUDA_KERNEL_NODE_PARAMS_v1>().write(*params);
        wide
    }
}

unsafe fn any_node(session: &'static Session, params: &AnyParams) -> Option<(Found, Shape)> {
    (params.kind == sys::CU_GRAPH_NODE_TYPE_KERNEL).then_some(())?;
    // SAFETY: the caller vouches for the parameters.
    unsafe { node(session, &params.kernel) }
}

/// # Safety
/// The driver must have accepted the parameters.
unsafe fn node(session: &'static Session, params: &Params) -> Option<(Found, Shape)> {
    let shape = Shape {
        grid: [params.gridDimX, params.gridDimY, params.gridDimZ],
        block: [params.blockDimX, params.blockDimY, params.blockDimZ],
        shared: params.sharedMemBytes,
    };
    let handle = if params.func.is_null() { params.kern.cast() } else { params.func };
    // SAFETY: the caller vouches for the handle.
    let found = unsafe {
        match contexts::known(params.ctx) {
            Some(context) => context.enter(|| prepare(session, handle))?,
            None => prepare(session, handle),
        }
    };
    Some((found?, shape))
}

/// Readies a kernel of the current context for launches that no hook sees on their way to a stream.
///
/// # Safety
/// As for [`kernels::find`].
pub unsafe fn prepare(session: &'static Session, handle: CUfunction) -> Option<Found> {
    // SAFETY: the caller vouches for the handle.
    let found = unsafe { kernels::find(session, contexts::current(session)?, handle) }?;
    if found.kernel.ambiguous.is_some() {
        heap::announce(found.kernel.context, None);
    }
    Some(found)
}

fn replace(graph: CUgraphExec, handle: CUgraphNode, launch: Option<(Found, Shape)>) {
    change(graph, handle, |node| node.launch = launch);
}

fn change(graph: CUgraphExec, handle: CUgraphNode, edit: impl FnOnce(&mut Node)) {
    if let Some(graph) = GRAPHS.lock().get_mut(&graph.addr())
        && let Some(node) =
            graph.places.get(&handle.addr()).and_then(|&place| graph.nodes.get_mut(place))
    {
        edit(node);
        graph.counts = None;
    }
}

/// `kernels` are the kernel nodes that the executable graph was made or updated from.
pub fn graph_instantiated(session: &'static Session, graph: CUgraphExec, kernels: &[CUgraphNode]) {
    // SAFETY: these are kernel nodes of a graph that the driver has accepted.
    let launch = |&handle| unsafe {
        node(session, &query(|out| driver().cuGraphKernelNodeGetParams_v2(handle, out))?)
    };
    let launches: Vec<_> = beside_capture(|| kernels.iter().map(launch).collect());
    let mut graphs = GRAPHS.lock();
    let graph = graphs.entry(graph.addr()).or_default();
    if graph.places.is_empty() {
        graph.places = kernels.iter().map(|handle| handle.addr()).zip(0..).collect();
    }
    // An update leaves a node enabled or disabled as it was.
    graph.nodes.resize(launches.len(), Node { launch: None, enabled: true });
    graph.nodes.iter_mut().zip(launches).for_each(|(node, launch)| node.launch = launch);
    graph.counts = None;
}

pub fn graph_destroyed(graph: CUgraphExec) {
    GRAPHS.lock().remove(&graph.addr());
}

pub fn launching_graph(
    session: &'static Session,
    graph: CUgraphExec,
    stream: CUstream,
) -> impl After {
    // SAFETY: the stream is the launch's own.
    let runs = !unsafe { is_capturing(stream) };
    let (mut counts, mut first) = (None, None);
    if let Some(graph) = GRAPHS.lock().get_mut(&graph.addr()).filter(|_| runs) {
        counts = Some(graph.counts.get_or_insert_with(|| count(session, &graph.nodes)).clone());
    }
    let unsettled = || {
        counts
            .iter()
            .flat_map(|counts| counts.iter())
            .filter(|(kernel, _)| !kernel.settled.load(Relaxed))
    };
    if let Some((kernel, _)) = unsettled().next() {
        first =
            FirstLaunch::begin(session, kernel, unsettled().any(|(kernel, _)| kernel.uses_heap));
    }
    move |result| {
        if let Some(first) = first {
            first.finish_graph(result == CUDA_SUCCESS);
        }
        for (kernel, count) in
            counts.iter().flat_map(|counts| counts.iter()).filter(|_| result == CUDA_SUCCESS)
        {
            kernel.launches.fetch_add(*count, Relaxed);
            kernel.settled.store(true, Relaxed);
        }
    }
}

fn count(session: &Session, nodes: &[Node]) -> Arc<[(&'static Kernel, u64)]> {
    let mut counts = HashMap::default();
    for (found, shape) in nodes.iter().filter(|node| node.enabled).filter_map(|node| node.launch) {
        found.saw(session, shape);
        counts.entry(found.kernel.id).or_insert((found.kernel, 0)).1 += 1;
    }
    counts.into_values().collect()
}
