//! Who made a call, through which function, and how long it took.

use serde::{Deserialize, Serialize};

use super::{KernelSetId, Nanos, StackId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub api: Api,
    pub caller: Caller,
    pub stack: StackId,
    pub duration: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caller {
    #[default]
    Unknown,
    /// A host thread, by the operating system's id.
    Host(u32),
    Gpu(GpuThread),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuThread {
    /// `%gridid`, which tells launches apart.
    pub grid: u64,
    /// The block's index in its grid, with x running fastest.
    pub block: u64,
    /// The thread's index in its block, with x running fastest.
    pub thread: u16,
    pub kernels: KernelSetId,
}

macro_rules! apis {
    ($($variant:ident $name:literal,)*) => {
        /// The function called, under the name that users know it by.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum Api { #[default] $($variant,)* }

        impl Api {
            /// Indexed by `api as usize`.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

apis! {
    Alloc "alloc",
    Free "free",
    CudaMalloc "cudaMalloc",
    CudaFree "cudaFree",
    MallocPitch "cudaMallocPitch",
    MallocManaged "cudaMallocManaged",
    HostAlloc "cudaHostAlloc",
    FreeHost "cudaFreeHost",
    HostRegister "cudaHostRegister",
    HostUnregister "cudaHostUnregister",
    MallocArray "cudaMallocArray",
    FreeArray "cudaFreeArray",
    MallocAsync "cudaMallocAsync",
    FreeAsync "cudaFreeAsync",
    MemCreate "cuMemCreate",
    MemRelease "cuMemRelease",
    MemUnmap "cuMemUnmap",
    GraphLaunch "cudaGraphLaunch",
    KernelMalloc "malloc",
    KernelAlignedMalloc "aligned malloc",
    KernelFree "free",
}

impl Api {
    /// Whether it gives memory back. A graph's launch may do both, and counts as allocating.
    pub fn frees(self) -> bool {
        use Api::*;
        matches!(
            self,
            Free | CudaFree
                | FreeHost
                | HostUnregister
                | FreeArray
                | FreeAsync
                | MemRelease
                | MemUnmap
                | KernelFree
        )
    }

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }
}
