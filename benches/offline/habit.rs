//! Things that most programs do seldom, done all the time. Code that goes through every block, heap
//! or process for one of them shows as a rate far below that of the other shapes.

use gpuheap_top::event::{
    Action, Alloc, Api, BadFree, Call, Caller, Charge, Definition, DeviceInfo, DeviceSample, Fact,
    Failure, Free, HeapId, HeapInfo, HeapKind, KernelId, KernelInfo, Launches, Layout, LedgerRow,
    Mapping, Mark, MarkKind, Nanos, ProcessId, ProcessInfo, Region, Registrar, Sink, StackId,
};

/// A habit has a turn after so many other events.
pub const PERIOD: u64 = 20;
/// What makes a process, heap or context does so only once in so many turns.
const SELDOM: u64 = 10;
const PAGE: u64 = 2 << 20;
const DEVICE: u64 = 80 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// One PyTorch process rests on 10,000 blocks of its own, while another churns its own.
    Resting,
    /// Processes start, make 200 tensors and end, as in a test suite.
    Relay,
    /// A segment is taken and returned, as with `empty_cache()` in a loop.
    Segments,
    /// An expandable segment grows by two pages, and loses one.
    Pages,
    /// Each request for too much is caught.
    Failures,
    BadFrees,
    /// NVTX ranges, each with a name of its own. Some never end.
    Ranges,
    /// Ever new kernels, as from a compiler at run time.
    Kernels,
    /// The ledger is charged and sampled.
    Samples,
    /// A context is made and destroyed.
    Contexts,
    /// Ever new threads, streams and private pools, whose blocks stay pending for a while.
    Streams,
    /// Ever new stream-ordered pools.
    Pools,
    Losses,
}

/// A PyTorch process.
#[derive(Clone, Copy)]
pub struct Actor {
    process: ProcessId,
    driver: HeapId,
    vmm: HeapId,
    torch: HeapId,
}

impl Actor {
    /// It adopts the process and the heap that the other events use, so that it meets their blocks.
    pub fn join(process: ProcessId, torch: HeapId, history: &mut Registrar<impl Sink>) -> Self {
        let (uuid, total) = (Some("GPU-0".into()), Some(DEVICE));
        history.define(Definition::Device(DeviceInfo { process, uuid, total, ..<_>::default() }));
        let [driver, vmm] =
            [(HeapKind::Driver, Layout::Pages(PAGE)), (HeapKind::Vmm, Layout::Exact)]
                .map(|(kind, layout)| history.heap(HeapInfo::new(process, 0, kind, layout)));
        Self { process, driver, vmm, torch }
    }

    /// The driver's block below one of those events' segments.
    pub fn borrow(self, key: u64, used: u64) -> Action {
        Action::Alloc(Alloc { heap: self.driver, key, requested: used, used, ..Alloc::default() })
    }

    fn start(pid: u64, history: &mut Registrar<impl Sink>) -> Self {
        let (pid, name) = (Some(10_000 + pid as u32), "test".into());
        let process = history.process(ProcessInfo { pid, name, ..<_>::default() });
        let torch = HeapInfo::new(process, 0, HeapKind::Torch, Layout::Regions);
        let torch = history.heap(HeapInfo { nested: true, ..torch });
        Self::join(process, torch, history)
    }
}

impl Habit {
    pub fn act(
        self,
        turn: u64,
        time: Nanos,
        stack: StackId,
        actor: Actor,
        history: &mut Registrar<impl Sink>,
    ) {
        let Actor { process, driver, vmm, torch } = actor;
        let (start, seldom) = ((1 << 44) + turn * 2 * PAGE, turn.is_multiple_of(SELDOM));
        let thread = if self == Self::Streams { turn as u32 } else { 0 };
        let caller = Caller::Host(thread);
        let call = |api| Call { api, caller, stack, duration: Some(5000) };
        let alloc = |heap, key, api| {
            let (requested, used, stream, call) = (PAGE, PAGE, thread.into(), call(api));
            Action::Alloc(Alloc { heap, key, requested, used, stream, call, handle: heap == vmm })
        };
        let free = |heap, key, api| {
            let pending = self == Self::Streams;
            Action::Free(Free { heap, key, pending, call: call(api) })
        };
        let region = Region { start, size: PAGE, ..Region::default() };
        let tensor = |actor: Actor, region| {
            let (heap, taken) = (actor.torch, alloc(actor.driver, start, Api::CudaMalloc));
            [taken, Fact::RegionAdded { heap, region }.into(), alloc(heap, start, Api::Alloc)]
        };
        let removed = Fact::RegionRemoved { heap: torch, start, size: PAGE };
        let charge = |process, row, bytes| {
            let (charge, device_used) =
                (Charge { process, device: 0, row, bytes, stack, kernel: None }, DEVICE / 2);
            let sample = DeviceSample { process, device: 0, device_used, process_used: None };
            [Fact::Charged(charge).into(), Fact::Sampled(sample).into()]
        };

        let mut actions: Vec<Action> = Vec::new();
        match self {
            Self::Resting if turn == 0 => {
                let heap = Actor::start(0, history).driver;
                actions
                    .extend((0..10_000).map(|at| alloc(heap, start + at * PAGE, Api::CudaMalloc)));
            }
            Self::Resting => actions.extend([
                alloc(driver, start, Api::CudaMalloc),
                free(driver, start, Api::CudaFree),
            ]),
            Self::Relay if seldom => {
                let next @ Actor { process, .. } = Actor::start(turn, history);
                actions.extend(charge(process, LedgerRow::Context, 500 << 20));
                actions.extend(tensor(next, Region { size: 200 * PAGE, ..region }));
                actions.extend((1..200).map(|at| alloc(next.torch, start + at * PAGE, Api::Alloc)));
                actions.extend([Fact::Teardown { process }.into(), Fact::Ended { process }.into()]);
            }
            Self::Segments => {
                actions.extend(tensor(actor, region));
                actions.extend([free(torch, start, Api::Free), removed.into()]);
                actions.push(free(driver, start, Api::CudaFree));
            }
            Self::Pages => {
                for key in [start, start + PAGE] {
                    let mapping = Mapping { key, address: key, size: PAGE };
                    actions.push(alloc(vmm, key, Api::MemCreate));
                    actions.push(Fact::Mapped { heap: vmm, mapping }.into());
                }
                let region = Region { size: 2 * PAGE, page: PAGE, ..region };
                actions.push(Fact::RegionAdded { heap: torch, region }.into());
                actions.push(alloc(torch, start + PAGE, Api::Alloc));
                actions.push(Fact::Unmapped { heap: vmm, address: start }.into());
                actions.extend([free(vmm, start, Api::MemRelease), removed.into()]);
            }
            Self::Failures => {
                let (requested, error) = (DEVICE / 2 + turn * 512, Failure::OUT_OF_MEMORY);
                let failed = |heap, api| {
                    let (call, device_free) = (call(api), Some(1 << 30));
                    Fact::Failed(Failure { heap, requested, error, device_free, call, stream: 0 })
                };
                actions.push(failed(driver, Api::CudaMalloc).into());
                actions.push(Fact::Squeezed { heap: torch }.into());
                actions.push(failed(torch, Api::Alloc).into());
            }
            Self::BadFrees => {
                let call = call(Api::CudaFree);
                let bad = BadFree { heap: driver, address: start + 8, error: 1, call };
                actions.push(Fact::BadFree(bad).into());
            }
            Self::Ranges => {
                let mark = |kind, name| Fact::Marked(Mark { process, thread, kind, name }).into();
                actions.push(mark(MarkKind::Begin(turn), format!("step {turn}")));
                actions.extend((!seldom).then(|| mark(MarkKind::End(turn - 1), String::new())));
            }
            Self::Kernels => {
                if seldom {
                    let name = format!("fused_{turn}");
                    history.kernel(KernelInfo { process, name, ..<_>::default() });
                }
                let kernel = KernelId((turn / SELDOM) as u32);
                actions
                    .push(Fact::Launched(Launches { kernel, count: 9, ..<_>::default() }).into());
            }
            Self::Samples => actions.extend(charge(process, LedgerRow::Modules, 4096)),
            Self::Contexts if seldom => {
                actions.extend(charge(process, LedgerRow::Context, 4096));
                actions.push(alloc(driver, start, Api::CudaMalloc));
                actions.push(Fact::Teardown { process }.into());
                actions.push(Fact::Released { heap: driver, key: start }.into());
            }
            Self::Streams => {
                actions.extend(tensor(
                    actor,
                    Region { stream: turn, pool: turn % 2 * turn, ..region },
                ));
                actions.push(free(torch, start, Api::Free));
                actions.push(Action::Reusable { heap: torch, key: start - 2000 * PAGE });
            }
            Self::Pools if seldom => {
                let info = HeapInfo::new(process, 0, HeapKind::Pool, Layout::Sampled);
                let heap = history.heap(HeapInfo { label: format!("pool {turn}"), ..info });
                actions.extend([
                    alloc(heap, start, Api::MallocAsync),
                    free(heap, start, Api::FreeAsync),
                ]);
                actions.extend([
                    Fact::Reserved { heap, bytes: PAGE }.into(),
                    Fact::Cleared { heap }.into(),
                ]);
                actions.extend(charge(process, LedgerRow::DriverObjects, 0));
            }
            Self::Losses => actions.push(Fact::Lost { process, count: 3 }.into()),
            Self::Relay | Self::Contexts | Self::Pools => {}
        }
        actions.into_iter().for_each(|action| history.event(time, action));
    }
}
