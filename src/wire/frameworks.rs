//! What the agent tells of allocators and annotations above the driver.

use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// The `code` of an `Op::Framework` record. Those of PyTorch have the device in `result`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Kind { $($(#[$doc])* $kind,)* }

        impl Kind {
            pub fn from_code(code: u8) -> Option<Self> {
                [$(Self::$kind,)*].get(usize::from(code)).copied()
            }
        }
    };
}

kinds! {
    /// `address`, `size` of the block, `owner` as the stream, `detail` as the request, and `stack`.
    Tensor,
    /// All that the scalar hook tells: `address`, `size`, `detail` as the reserved bytes, and `stack`.
    BareTensor,
    /// As `BareTensor`, but the allocator's own events start with the next call.
    FirstTensor,
    /// `address`, and `detail` as the reserved bytes.
    Free,
    /// As `Free`, but another stream may still use the block.
    PendingFree,
    /// `address`.
    Reusable,
    /// `address`, `size`, `owner` as the stream, and the pool's two ids in `detail` and `duration`.
    Segment,
    /// As `Segment`, for pages of an expandable one.
    Pages,
    /// `address` and `size` of a segment or of pages.
    Returned,
    /// As `Returned`, to make room for a request.
    Evicted,
    /// `size`, `owner` as the stream, `address` as the device's free bytes or all ones, and `stack`.
    OutOfMemory,
    /// `size`, `detail` as the reserved bytes, and `stack`.
    BareOutOfMemory,
    /// `size`.
    Cap,
    /// A block of a custom allocator: `address`, `size`, `stack`, and `owner` as its slab; or
    /// zero there, and the device in `result`.
    Block,
    /// `address`, the new `size`, and `stack`.
    BlockResized,
    /// `address`.
    BlockFreed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameworkNote {
    /// The options of PyTorch's allocator, as they are from now on.
    TorchSettings(String),
    /// What NVTX calls a heap.
    Slab {
        id: u64,
        name: String,
        device: u32,
        start: u64,
        size: u64,
    },
    /// Its blocks go, and without `keep` the slab too. Zero stands for the blocks outside any slab.
    SlabCleared {
        id: u64,
        keep: bool,
    },
    Annotation {
        thread: u32,
        annotation: Annotation,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Annotation {
    Mark(String),
    /// Pushed ranges nest within one thread and domain.
    Push {
        domain: u64,
        name: String,
    },
    Pop {
        domain: u64,
    },
    Start {
        id: u64,
        name: String,
    },
    End {
        id: u64,
    },
}
