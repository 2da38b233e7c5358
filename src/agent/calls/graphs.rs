//! Graphs. Their allocation and free nodes take effect at each launch, so an executable graph's are
//! listed when it is made and booked when it is launched.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::capture::is_capturing;
use super::lifecycle::driver_object;
use crate::agent::driver::sys::{
    self, CUDA_SUCCESS, CUdevice, CUgraph, CUgraphExec, CUgraphNode, CUresult, CUstream,
};
use crate::agent::driver::{beside_capture, driver, per_thread, query};
use crate::agent::hook::After;
use crate::agent::ledger::{self, Change};
use crate::agent::per_process::PerProcess;
use crate::agent::session::{Session, record};
use crate::agent::{contexts, device, stacks};
use crate::event::Api;
use crate::wire::{Op, Record};

observers! { |session|
    cuGraphInstantiate(out: *mut CUgraphExec, graph: CUgraph, _culprit: *mut c_void, _log: *mut c_char, _size: usize) => instantiate(session, out, graph);
    cuGraphInstantiate_v2(out: *mut CUgraphExec, graph: CUgraph, _culprit: *mut c_void, _log: *mut c_char, _size: usize) => instantiate(session, out, graph);
    cuGraphInstantiateWithFlags(out: *mut CUgraphExec, graph: CUgraph, _flags: u64) => instantiate(session, out, graph);
    cuGraphInstantiateWithParams(out: *mut CUgraphExec, graph: CUgraph, _params: *mut c_void) => instantiate(session, out, graph);
    cuGraphInstantiateWithParams_ptsz(out: *mut CUgraphExec, graph: CUgraph, _params: *mut c_void) => instantiate(session, out, graph);
    cuGraphExecUpdate(executable: CUgraphExec, graph: CUgraph, _culprit: *mut c_void, _outcome: *mut c_void) => update(session, executable, graph);
    cuGraphExecUpdate_v2(executable: CUgraphExec, graph: CUgraph, _outcome: *mut c_void) => update(session, executable, graph);
    cuGraphExecDestroy(executable: CUgraphExec) => destroy(session, executable);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream) => launch(session, executable, stream);
    cuGraphLaunch_ptsz(executable: CUgraphExec, stream: CUstream) => launch(session, executable, per_thread(stream));
    cuGraphUpload(executable: CUgraphExec, _stream: CUstream) => upload(session, executable);
    cuGraphUpload_ptsz(executable: CUgraphExec, _stream: CUstream) => upload(session, executable);
    cuDeviceGraphMemTrim(device: CUdevice) => move |_| sample(session, device as u32);
}

#[derive(Clone, Copy)]
enum Step {
    Alloc { address: u64, size: u64, device: u32, stack: u32 },
    Free { address: u64 },
}

#[derive(Default)]
struct Graphs {
    /// By executable graph; only those that have memory nodes.
    plans: HashMap<usize, Arc<[Step]>>,
    /// The stacks of captured allocations, by address.
    captured: HashMap<u64, u32>,
    /// By device.
    reserved: HashMap<u32, u64>,
}

static GRAPHS: PerProcess<Mutex<Graphs>> = PerProcess::new();

/// Keeps the line that asked for a captured allocation, to blame at its launches.
pub fn captured(address: u64, stack: u32) {
    GRAPHS.lock().captured.insert(address, stack);
}

unsafe fn instantiate(
    session: &'static Session,
    out: *mut CUgraphExec,
    graph: CUgraph,
) -> impl After {
    let measured = driver_object(session);
    move |result| {
        measured(result);
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just accepted the graph and written the executable one.
            unsafe { plan(session, *out, graph) };
        }
    }
}

unsafe fn update(session: &'static Session, executable: CUgraphExec, graph: CUgraph) -> impl After {
    move |result| {
        if result == CUDA_SUCCESS {
            // SAFETY: the driver has just accepted the graph.
            unsafe { plan(session, executable, graph) };
        }
    }
}

fn destroy(session: &'static Session, executable: CUgraphExec) -> impl After {
    GRAPHS.lock().plans.remove(&executable.addr());
    device::graph_destroyed(executable);
    driver_object(session)
}

unsafe fn plan(session: &'static Session, executable: CUgraphExec, graph: CUgraph) {
    let (mut steps, mut kernels) = (Vec::new(), Vec::new());
    // SAFETY: the caller vouches for the graph.
    beside_capture(|| unsafe { walk(graph, &mut steps, &mut kernels) });
    device::graph_instantiated(session, executable, &kernels);
    if steps.is_empty() {
        GRAPHS.lock().plans.remove(&executable.addr());
        return;
    }
    let (here, mut graphs) = (stacks::capture(session), GRAPHS.lock());
    for step in &mut steps {
        if let Step::Alloc { address, stack, .. } = step {
            *stack = graphs.captured.get(address).copied().unwrap_or(here);
        }
    }
    graphs.plans.insert(executable.addr(), steps.into());
}

/// Nodes come in the order in which they were added, which is also how the driver let them share
/// addresses.
unsafe fn walk(
    graph: CUgraph,
    steps: &mut Vec<Step>,
    kernels: &mut Vec<CUgraphNode>,
) -> Option<()> {
    let driver = driver();
    // SAFETY: the nodes are the graph's, and each is asked only what its type allows.
    unsafe {
        let mut count = query(|count| driver.cuGraphGetNodes(graph, std::ptr::null_mut(), count))?;
        let mut nodes = vec![std::ptr::null_mut(); count];
        (count > 0
            && driver.cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count) == CUDA_SUCCESS)
            .then_some(())?;
        for node in nodes {
            match query(|kind| driver.cuGraphNodeGetType(node, kind))? {
                sys::CU_GRAPH_NODE_TYPE_KERNEL => kernels.push(node),
                sys::CU_GRAPH_NODE_TYPE_GRAPH => {
                    walk(
                        query(|child| driver.cuGraphChildGraphNodeGetGraph(node, child))?,
                        steps,
                        kernels,
                    );
                }
                sys::CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    let params = query(|params| driver.cuGraphMemAllocNodeGetParams(node, params))?;
                    let device = params.poolProps.location.id as u32;
                    steps.push(Step::Alloc {
                        address: params.dptr,
                        size: params.bytesize as u64,
                        device,
                        stack: 0,
                    });
                }
                sys::CU_GRAPH_NODE_TYPE_MEM_FREE => {
                    steps.push(Step::Free {
                        address: query(|address| {
                            driver.cuGraphMemFreeNodeGetParams(node, address)
                        })?,
                    });
                }
                _ => {}
            }
        }
    }
    Some(())
}

fn plan_of(executable: CUgraphExec) -> Option<Arc<[Step]>> {
    GRAPHS.lock().plans.get(&executable.addr()).cloned()
}

unsafe fn launch(
    session: &'static Session,
    executable: CUgraphExec,
    stream: CUstream,
) -> impl After {
    // SAFETY: the stream is the call's own.
    let plan = plan_of(executable).filter(|_| !unsafe { is_capturing(stream) });
    let launched = device::launching_graph(session, executable, stream);
    let plan = plan.map(|plan| (plan, Change::begin(session)));
    move |result| {
        if let Some((plan, _change)) = plan {
            sample_for(session, &plan);
            book(session, &plan, stream, result);
        }
        launched(result);
    }
}

fn book(session: &Session, plan: &[Step], stream: CUstream, result: CUresult) {
    let mut records = plan.iter().map(|step| match *step {
        Step::Alloc { address, size, device, stack } => Record {
            code: Api::GraphLaunch as u8,
            result: result as u16,
            address,
            size,
            owner: device.into(),
            detail: stream as u64,
            stack,
            ..record(Op::Alloc)
        },
        Step::Free { address } => Record { address, ..record(Op::GraphFree) },
    });
    match result {
        CUDA_SUCCESS => records.for_each(|record| _ = session.publish(record)),
        // The driver does not say which node did not fit, so the largest stands for them all.
        sys::CUDA_ERROR_OUT_OF_MEMORY => {
            records.by_ref().max_by_key(|record| record.size).map(|record| session.publish(record));
        }
        _ => {}
    }
}

fn upload(session: &'static Session, executable: CUgraphExec) -> impl After {
    move |_| _ = plan_of(executable).inspect(|plan| sample_for(session, plan))
}

fn sample_for(session: &Session, plan: &[Step]) {
    let device =
        |step: &Step| if let Step::Alloc { device, .. } = step { Some(*device) } else { None };
    let mut devices: Vec<_> = plan.iter().filter_map(device).collect();
    devices.dedup();
    devices.into_iter().for_each(|device| sample(session, device));
}

fn sample(session: &Session, device: u32) {
    const RESERVED: sys::CUgraphMem_attribute = sys::CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT;
    // SAFETY: this attribute has 64 bits.
    let size = beside_capture(|| unsafe {
        query(|size: *mut u64| {
            driver().cuDeviceGetGraphMemAttribute(device as CUdevice, RESERVED, size.cast())
        })
    });
    if let Some(size) = size
        && GRAPHS.lock().reserved.insert(device, size).unwrap_or(0) != size
    {
        ledger::note_lasting_memory();
        contexts::announce_card(session, device);
        session.publish(Record { owner: device.into(), size, ..record(Op::GraphSize) });
    }
}
