//! Typed indexes into the [`Catalog`](super::Catalog).

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    ProcessId,
    HeapId,
    FrameId,
    /// Zero is the empty stack.
    StackId,
    KernelId,
    /// The kernels that may have made an in-kernel call. Zero is the empty set.
    KernelSetId,
}

impl StackId {
    pub const NONE: Self = Self(0);
}

impl KernelSetId {
    pub const UNKNOWN: Self = Self(0);
}
