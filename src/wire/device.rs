//! What the agent and GPU code tell of kernels and their heap.
//!
//! Each context whose kernels use the heap has a ring, in host memory that the GPU writes and the
//! recorder reads. A GPU thread claims a slot with one atomic addition in device memory, fills it,
//! and only then waits if the slot lay beyond the ring's *limit*. The limit keeps a slot in hand for
//! every thread that the GPU can run at once, so that no unread slot is ever overwritten.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::SharedMemory;
use crate::event::{Api, KernelInfo, Launches, Nanos};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeviceNote {
    /// `id` indexes the launch counters. The name is still mangled.
    Kernel { id: u32, context: u32, info: KernelInfo, place: Option<KernelPlace> },
    /// The shapes and refusals so far of the kernel with this id.
    Shapes { id: u32, launches: Launches },
    /// A function of an instrumented image lies at `address` in the context.
    Function { context: u32, image: u32, address: u64, function: HeapFunction },
    /// Every note that the context's calls depend on has been sent, while this is its [`Ring::serial`].
    Ready { context: u32, serial: u64, heap_limit: u64 },
    /// The driver has taken the memory for the context's heap.
    HeapTaken { context: u32, limit: u64 },
}

/// Comes with shared memory that GPU code or launches write to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeviceMemory {
    /// `room` is how far the limit may run ahead of the reader.
    Ring { context: u32, room: u64 },
    /// The launch counts of [`COUNTERS`] kernels, from id `table * COUNTERS`.
    Counters { table: u32 },
}

pub const COUNTERS: usize = 8192;
pub const COUNTERS_SIZE: usize = COUNTERS * size_of::<u64>();

/// A kernel that may call the heap, among those of an instrumented image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelPlace {
    pub image: u32,
    pub index: u32,
}

/// A piece of machine code with calls of the heap in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeapFunction {
    /// Mangled.
    pub name: String,
    /// The kernels that can reach it, as [`KernelPlace::index`].
    pub kernels: Vec<u32>,
    pub sites: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Of the return address, in the function.
    pub offset: u32,
    pub line: Option<(String, u32)>,
}

/// The words of the variable that ties an instrumented module to its context's ring.
pub mod link {
    pub const SYMBOL: &std::ffi::CStr = c"gpuheap_link";
    /// The device addresses of the control block and of the ring; zero until the agent sets them.
    pub const CONTROL: usize = 0;
    pub const RING: usize = 1;
    /// An [`Origin`](super::Origin), which the wrapper copies into each record.
    pub const ORIGIN: usize = 2;
    pub const IMAGE: usize = 3;
    /// From here on, the address of each of the image's heap functions.
    pub const PLACES: usize = 4;
}

/// The words of the control block, in device memory. The first counts the slots claimed.
pub mod control {
    /// The GPU's copy of the ring's limit.
    pub const LIMIT: usize = 16;
    /// The last slot whose thread gave up waiting. Until the limit passes it, calls are dropped.
    pub const RESUME: usize = 17;
    pub const WORDS: usize = 18;
}

/// The low bits of an image's id, and the kernel that the host says is running, if it knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(pub u32);

impl Origin {
    const KERNELS: u32 = 1 << 12;
    const IMAGES: u32 = 1 << 11;

    pub fn new(image: u32, kernel: Option<u32>) -> Self {
        let kernel = kernel.filter(|&index| index < Self::KERNELS - 1).map_or(0, |index| index + 1);
        Self(image % Self::IMAGES * Self::KERNELS + kernel)
    }

    /// Without the kernel.
    pub fn image(self) -> Self {
        Self(self.0 - self.0 % Self::KERNELS)
    }

    pub fn kernel(self) -> Option<u32> {
        (self.0 % Self::KERNELS).checked_sub(1)
    }
}

/// One in-kernel call. The top bit of each word of its slot is set in even laps of the ring and clear
/// in odd ones, so the reader can tell a whole slot without any fence on the GPU.
///
/// ```text
/// 0  address                                  3  block in its grid:53 | thread in its block:10
/// 1  size                                     4  duration:32 | grid id:31
/// 2  origin:23 | log2 alignment:6 | kind:2    5  time, by the GPU's clock
///    | return address:32
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuCall(pub [u64; Ring::SLOT_WORDS]);

impl GpuCall {
    /// Indexed by the kind.
    pub const KINDS: [Api; 3] = [Api::KernelMalloc, Api::KernelAlignedMalloc, Api::KernelFree];
    /// A free writes this many words before the real call, and the rest after it.
    pub const EARLY_WORDS: usize = 4;

    pub fn api(&self) -> Option<Api> {
        Self::KINDS.get((self.0[2] >> 32) as usize & 3).copied()
    }

    pub fn address(&self) -> u64 {
        self.0[0]
    }

    pub fn size(&self) -> u64 {
        self.0[1]
    }

    pub fn alignment(&self) -> u64 {
        1 << (self.0[2] >> 34 & 63)
    }

    /// Its low half.
    pub fn return_address(&self) -> u32 {
        self.0[2] as u32
    }

    pub fn origin(&self) -> Origin {
        Origin((self.0[2] >> 40) as u32)
    }

    pub fn forget_kernel(&mut self) {
        self.0[2] -= u64::from(self.origin().0 - self.origin().image().0) << 40;
    }

    pub fn block(&self) -> u64 {
        self.0[3] >> 10
    }

    pub fn thread(&self) -> u16 {
        self.0[3] as u16 & 1023
    }

    pub fn grid(&self) -> u64 {
        self.0[4] & 0x7fff_ffff
    }

    /// Zero for a free that never returned.
    pub fn time(&self) -> Nanos {
        self.0[5]
    }

    pub fn duration(&self) -> Option<Nanos> {
        (self.time() != 0).then_some(self.0[4] >> 31)
    }
}

/// A view of a ring's memory.
#[derive(Debug)]
pub struct Ring(pub SharedMemory);

impl Ring {
    pub const SLOT_BITS: u32 = 19;
    pub const SLOTS: u64 = 1 << Self::SLOT_BITS;
    pub const SLOT_WORDS: usize = 6;

    // Words of the header. What the GPU writes has a cache line of its own.
    pub const LIMIT: usize = 0;
    pub const LOST: usize = 16;
    const SERIAL: usize = 32;
    const OVERLAPPING: usize = 33;
    pub const FIRST_SLOT: usize = 512;
    /// A slot's words lie in pairs, this far apart, so that a warp's stores fill whole cache lines.
    pub const PAIR_DISTANCE: usize = 2 * Self::SLOTS as usize;
    pub const SIZE: usize =
        (Self::FIRST_SLOT + Self::SLOTS as usize * Self::SLOT_WORDS) * size_of::<u64>();

    /// A thread waits while its slot's index is not below this.
    pub fn limit(&self) -> &AtomicU64 {
        &self.0.words()[Self::LIMIT]
    }

    pub fn lost(&self) -> &AtomicU64 {
        &self.0.words()[Self::LOST]
    }

    /// That of the last [`DeviceNote::Ready`], which may still be on its way.
    pub fn serial(&self) -> &AtomicU64 {
        &self.0.words()[Self::SERIAL]
    }

    /// Once kernels may overlap, one more than the first slot whose [`Origin::kernel`] is void.
    pub fn overlapping(&self) -> &AtomicU64 {
        &self.0.words()[Self::OVERLAPPING]
    }

    #[inline]
    pub fn slot(&self, index: u64) -> [&AtomicU64; Self::SLOT_WORDS] {
        let words = &self.0.words()[Self::FIRST_SLOT + (index % Self::SLOTS) as usize * 2..];
        std::array::from_fn(|word| &words[word / 2 * Self::PAIR_DISTANCE + word % 2])
    }

    /// The first slot from `start` on whose origin has yet to be written.
    pub fn first_unwritten(&self, start: u64) -> u64 {
        let is_written =
            |&index: &u64| (self.slot(index)[2].load(Relaxed) ^ Self::lap_bit(index)) >> 63 == 0;
        start + (start..start + Self::SLOTS).take_while(is_written).count() as u64
    }

    /// The top bit of the words of the slot with this index, once they are written.
    pub fn lap_bit(index: u64) -> u64 {
        !index >> Self::SLOT_BITS << 63
    }
}
