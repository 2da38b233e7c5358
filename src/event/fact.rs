//! The infrequent events.

use std::os::unix::process::ExitStatusExt;

use serde::{Deserialize, Serialize};

use super::{Alloc, Call, HeapId, KernelId, Launches, ProcessId, StackId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// A block that is there without a recorded call, as at the start of a partial history.
    Present {
        block: Alloc,
        pending: bool,
    },
    /// A block that went without a call of its own, as with its context.
    Released {
        heap: HeapId,
        key: u64,
    },
    /// Every block and region of the heap went at once.
    Cleared {
        heap: HeapId,
    },
    Failed(Failure),
    BadFree(BadFree),
    /// The end of a free that was recorded without a duration. With an `error` it freed nothing.
    Returned {
        heap: HeapId,
        requested: u64,
        error: u32,
        call: Call,
    },
    RegionAdded {
        heap: HeapId,
        region: Region,
    },
    /// May cut a piece out of a paged region.
    RegionRemoved {
        heap: HeapId,
        start: u64,
        size: u64,
    },
    /// The size of a heap that has no regions: a sample, or an arena's limit.
    Reserved {
        heap: HeapId,
        bytes: u64,
    },
    /// The bytes above which a stream-ordered pool gives memory back at a synchronization.
    ReleaseThreshold {
        heap: HeapId,
        bytes: u64,
    },
    /// The most that the heap may reserve, where the program set a cap.
    Cap {
        heap: HeapId,
        bytes: u64,
    },
    Mapped {
        heap: HeapId,
        mapping: Mapping,
    },
    Unmapped {
        heap: HeapId,
        address: u64,
    },
    Charged(Charge),
    Sampled(DeviceSample),
    Launched(Launches),
    Marked(Mark),
    /// A context or the interpreter of the process is about to go, with its blocks.
    Teardown {
        process: ProcessId,
    },
    /// The process exited, or became another program.
    Ended {
        process: ProcessId,
    },
    /// About here, `count` calls of the process could not be recorded.
    Lost {
        process: ProcessId,
        count: u64,
    },
    /// The command that was given to the tool exited.
    CommandExited(ExitStatus),
    /// The regions that the heap gives back next go to make room for a request, and not because
    /// the program emptied its cache.
    Squeezed {
        heap: HeapId,
    },
}

/// An allocation that was refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub heap: HeapId,
    pub requested: u64,
    pub stream: u64,
    /// The driver's error code.
    pub error: u32,
    /// What the driver called free on the device at that moment.
    pub device_free: Option<u64>,
    pub call: Call,
}

impl Failure {
    /// `CUDA_ERROR_OUT_OF_MEMORY`, which also stands for any other allocator's refusal.
    pub const OUT_OF_MEMORY: u32 = 2;

    pub fn is_out_of_memory(&self) -> bool {
        self.error == Self::OUT_OF_MEMORY
    }
}

/// A free that freed nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadFree {
    pub heap: HeapId,
    pub address: u64,
    /// The driver's error code, or zero from an allocator that reports none.
    pub error: u32,
    pub call: Call,
}

impl BadFree {
    /// The pointer was wrong, as against a call that a dead context or a stream capture refused.
    pub fn is_misuse(&self) -> bool {
        const INVALID_VALUE: u32 = 1;
        const INVALID_HANDLE: u32 = 400;
        const NOT_REGISTERED: u32 = 713;
        matches!(self.error, 0 | INVALID_VALUE | INVALID_HANDLE | NOT_REGISTERED)
    }
}

/// Memory that a heap took from below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    pub size: u64,
    /// The unit in which the region can be given back, or zero if only whole. Paged regions that
    /// touch become one.
    pub page: u64,
    pub stream: u64,
    /// Zero is the default pool; PyTorch gives each graph or private pool another.
    pub pool: u64,
    /// Serves only small requests, as PyTorch's small pool does.
    pub small: bool,
}

impl Region {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }
}

/// An address range that shows the block `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub key: u64,
    pub address: u64,
    pub size: u64,
}

/// Device memory that the driver took (or gave back, if negative) outside any heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub process: ProcessId,
    pub device: u32,
    pub row: LedgerRow,
    pub bytes: i64,
    pub stack: StackId,
    /// The kernel whose launch caused it.
    pub kernel: Option<KernelId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LedgerRow {
    Context,
    /// Code and globals.
    Modules,
    LocalMemory,
    /// What the in-kernel heap takes beyond its limit.
    KernelHeapOverhead,
    /// The profiler's own memory.
    Tool,
    /// Streams, events, executable graphs and the like.
    DriverObjects,
}

/// The driver's own figures for a device, as one process sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceSample {
    pub process: ProcessId,
    pub device: u32,
    /// By all processes.
    pub device_used: u64,
    /// Unknown where the driver's pids are not this machine's, as in a container.
    pub process_used: Option<u64>,
}

/// An annotation that the program made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub process: ProcessId,
    pub thread: u32,
    pub kind: MarkKind,
    /// Empty for the end of a range.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarkKind {
    Instant,
    /// Starts the range with this id, which is unique among the process's open ranges.
    Begin(u64),
    End(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitStatus {
    Code(i32),
    Signal(i32),
}

impl From<std::process::ExitStatus> for ExitStatus {
    fn from(status: std::process::ExitStatus) -> Self {
        status.signal().map_or(Self::Code(status.code().unwrap_or(0)), Self::Signal)
    }
}

impl Fact {
    pub fn heap(&self) -> Option<HeapId> {
        match self {
            Self::Present { block: Alloc { heap, .. }, .. }
            | Self::Released { heap, .. }
            | Self::Cleared { heap }
            | Self::Squeezed { heap }
            | Self::Failed(Failure { heap, .. })
            | Self::BadFree(BadFree { heap, .. })
            | Self::Returned { heap, .. }
            | Self::RegionAdded { heap, .. }
            | Self::RegionRemoved { heap, .. }
            | Self::Reserved { heap, .. }
            | Self::ReleaseThreshold { heap, .. }
            | Self::Cap { heap, .. }
            | Self::Mapped { heap, .. }
            | Self::Unmapped { heap, .. } => Some(*heap),
            _ => None,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Failed(Failure { call, .. })
            | Self::BadFree(BadFree { call, .. })
            | Self::Returned { call, .. } => Some(call),
            _ => None,
        }
    }
}
