//! What ids stand for, and what is known of a trace as a whole.

use serde::{Deserialize, Serialize};

use super::{FrameId, KernelId, KernelInfo, ProcessId, StackId};

/// Processes, heaps, frames, kernels and kernel sets take their ids from the order in which they
/// are defined: from zero, and from one for kernel sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    Recording(Recording),
    Process(ProcessInfo),
    Device(DeviceInfo),
    Heap(HeapInfo),
    Frame(Frame),
    /// Innermost frame first.
    Stack(StackId, Vec<FrameId>),
    Kernel(KernelInfo),
    KernelSet(Vec<KernelId>),
    Setting(Setting),
    /// Something that the reader of the figures must know.
    Warning(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    pub source: Source,
    /// The command that was run, or the file that was imported.
    pub title: String,
    /// Time zero, in nanoseconds since the Unix epoch.
    pub started: Option<u64>,
    /// False where the source has no clock, and times only give the order of events.
    pub timed: bool,
    /// The history starts after the program did.
    pub starts_midway: bool,
    /// It was made from a file that was cut short or damaged.
    pub incomplete: bool,
}

impl Recording {
    /// Where it is not `timed`, the source's entries are this far apart.
    pub const TICK: super::Nanos = 1000;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    Hooks,
    Cupti,
    TorchSnapshot,
    RmmLog,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessInfo {
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// The program's name.
    pub name: String,
    pub rank: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub process: ProcessId,
    /// The process's own CUDA ordinal.
    pub ordinal: u32,
    /// As nvidia-smi prints it.
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub total: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeapInfo {
    pub process: ProcessId,
    pub device: u32,
    pub kind: HeapKind,
    /// Tells several pools or custom heaps apart; otherwise empty.
    pub label: String,
    pub layout: Layout,
    /// Its regions are blocks of another heap in the trace.
    pub nested: bool,
    pub requested: Certainty,
    pub used: Certainty,
}

impl HeapInfo {
    /// An outermost heap whose sizes are measured.
    pub fn new(process: ProcessId, device: u32, kind: HeapKind, layout: Layout) -> Self {
        Self {
            process,
            device,
            kind,
            label: String::new(),
            layout,
            nested: false,
            requested: Certainty::Measured,
            used: Certainty::Measured,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeapKind {
    Driver,
    Pool,
    Vmm,
    Graph,
    Managed,
    Pinned,
    Kernel,
    Torch,
    Rmm,
    Custom,
}

impl HeapKind {
    /// Whether a nested heap can take its regions from such a heap.
    pub fn can_lend(self) -> bool {
        matches!(self, Self::Driver | Self::Vmm | Self::Pool)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Pool => "pool",
            Self::Vmm => "vmm",
            Self::Graph => "graph",
            Self::Managed => "managed",
            Self::Pinned => "pinned",
            Self::Kernel => "kernel",
            Self::Torch => "torch",
            Self::Rmm => "rmm",
            Self::Custom => "custom",
        }
    }
}

/// How a heap's `reserved` comes about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// It holds the aligned pages of this size that live blocks touch.
    Pages(u64),
    /// It holds the regions that events add and remove.
    Regions,
    /// It is one fixed area, whose size `Fact::Reserved` gives.
    Arena,
    /// Only its total is known, from `Fact::Reserved`.
    Sampled,
    /// It holds its blocks and nothing more.
    Exact,
    /// The source does not say.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Certainty {
    Measured,
    Inferred,
    /// Events carry a stand-in, which is never shown.
    Unknown,
}

impl Certainty {
    /// The figure, unless it is unknown.
    pub fn of(self, bytes: u64) -> Option<u64> {
        (self != Self::Unknown).then_some(bytes)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub language: Language,
    /// Demangled; an offset in `library` where there is no symbol.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The path of the executable or shared library.
    pub library: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    #[default]
    Native,
    Python,
    /// GPU code.
    Device,
}

/// An allocator setting in force, such as `PYTORCH_CUDA_ALLOC_CONF`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub process: ProcessId,
    pub name: String,
    pub value: String,
}
