//! PyTorch's allocator has no stable interface, so it is recognised by its library's symbol table:
//! mangled names spell out the types that its functions take.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, ReadCache};

use crate::agent::guard::Uncancellable;
use crate::agent::memory::peek;
use crate::agent::stacks::is_called_from;

const NAMESPACE: &str = "_ZN3c104cuda20CUDACachingAllocator6Native";
/// It is `static` in later releases.
const INSTANCE: [&str; 2] = ["L9allocatorE", "9allocatorE"];
const MALLOC: [&str; 2] = ["22DeviceCachingAllocator6mallocE", "22NativeCachingAllocator6mallocE"];
const FRACTION: &str = "22NativeCachingAllocator17getMemoryFractionEa";

/// A family of releases, by the functions that take and make an [`Entry`].
struct Family {
    attach: &'static str,
    record: &'static str,
    has_pools: bool,
    /// Asking for the memory fraction makes no CUDA call.
    plain_fraction: bool,
}

const FAMILIES: [Family; 3] = [
    // 2.11
    Family {
        attach: "22NativeCachingAllocator27attachAllocatorTraceTrackerESt8functionIFvRKNS_22CachingDeviceAllocator10TraceEntryEEE",
        record: "22DeviceCachingAllocator12record_traceENS_22CachingDeviceAllocator10TraceEntry6ActionEmmP11CUstream_staSt4pairIyyESt10shared_ptrINS_15GatheredContextEE",
        has_pools: true,
        plain_fraction: true,
    },
    // 2.8 to 2.10
    Family {
        attach: "22NativeCachingAllocator27attachAllocatorTraceTrackerESt8functionIFvRKNS1_10TraceEntryEEE",
        record: "22DeviceCachingAllocator12record_traceENS1_10TraceEntry6ActionEmmP11CUstream_staSt4pairIyyESt10shared_ptrINS_15GatheredContextEE",
        has_pools: true,
        plain_fraction: false,
    },
    // 2.4 to 2.7
    Family {
        attach: "22NativeCachingAllocator27attachAllocatorTraceTrackerESt8functionIFvRKNS1_10TraceEntryEEE",
        record: "22DeviceCachingAllocator12record_traceENS1_10TraceEntry6ActionEmmP11CUstream_staSt10shared_ptrINS_15GatheredContextEE",
        has_pools: false,
        plain_fraction: false,
    },
];

/// The start of a `TraceEntry`.
#[repr(C)]
pub struct Entry {
    pub action: u32,
    pub device: i8,
    pub address: u64,
    context: [usize; 2],
    pub stream: u64,
    pub size: u64,
}

pub mod action {
    pub const ALLOC: u32 = 0;
    pub const FREE_REQUESTED: u32 = 1;
    pub const FREE_COMPLETED: u32 = 2;
    pub const SEGMENT_ALLOC: u32 = 3;
    pub const SEGMENT_FREE: u32 = 4;
    pub const SEGMENT_MAP: u32 = 5;
    pub const SEGMENT_UNMAP: u32 = 6;
    pub const OUT_OF_MEMORY: u32 = 8;
}

/// Takes the closure's storage, and a whole `TraceEntry`.
pub type Tracker = unsafe extern "C" fn(*const c_void, *const Entry);

/// libstdc++'s `std::function`.
#[repr(C)]
struct Function {
    storage: [usize; 2],
    manager: extern "C" fn(*mut c_void, *const c_void, u32) -> bool,
    invoker: Tracker,
}

pub struct Allocator {
    instance: u64,
    attach: u64,
    fraction: Option<u64>,
    malloc: Vec<Range<u64>>,
    pub has_pools: bool,
    pub plain_fraction: bool,
}

impl Allocator {
    pub fn recognise(library: &Path, bias: u64) -> Option<Self> {
        const MAX_VIRTUALS: u64 = 128;
        let _uncancellable = Uncancellable::begin();
        let file = ReadCache::new(File::open(library).ok()?);
        let elf = ElfFile64::<Endianness, _>::parse(&file).ok()?;
        let symbols: Vec<(&str, Range<u64>)> = (elf.symbols())
            .filter_map(|symbol| {
                let start = bias.wrapping_add(symbol.address());
                Some((symbol.name().ok()?.strip_prefix(NAMESPACE)?, start..start + symbol.size()))
            })
            .collect();
        let find =
            |wanted| symbols.iter().find(|(name, _)| *name == wanted).map(|found| found.1.start);
        let family = FAMILIES
            .iter()
            .find(|family| find(family.attach).and(find(family.record)).is_some())?;

        // The file on disk may be newer than the one in memory.
        let instance = INSTANCE.into_iter().find_map(find)?;
        let vtable: u64 = peek(instance)?;
        let virtuals =
            || (0..MAX_VIRTUALS).map_while(|slot| peek::<u64>(vtable.wrapping_add(slot * 8)));
        let method = |name| find(name).filter(|&address| virtuals().any(|slot| slot == address));
        let is_malloc = |name: &str| MALLOC.iter().any(|start| name.starts_with(start));
        Some(Self {
            instance,
            attach: method(family.attach)?,
            fraction: method(FRACTION),
            malloc: symbols
                .iter()
                .filter(|(name, _)| is_malloc(name))
                .map(|found| found.1.clone())
                .collect(),
            has_pools: family.has_pools,
            plain_fraction: family.plain_fraction,
        })
    }

    /// Whether the calling thread is in its `malloc`.
    pub fn is_allocating(&self) -> bool {
        const DEPTH: usize = 48;
        is_called_from(&self.malloc, DEPTH)
    }

    /// # Safety
    /// The allocator must have been set up.
    pub unsafe fn attach(&self, invoker: Tracker) {
        /// There is nothing to copy or destroy.
        extern "C" fn manager(_: *mut c_void, _: *const c_void, _: u32) -> bool {
            false
        }
        type Attach = unsafe extern "C" fn(u64, *mut Function);
        let mut function = Function { storage: [0; 2], manager, invoker };
        // SAFETY: its name gives its type, and a `std::function` is passed by its address.
        unsafe { std::mem::transmute::<u64, Attach>(self.attach)(self.instance, &mut function) };
    }

    /// The part of the device that the program allows it.
    ///
    /// # Safety
    /// The allocator must have been set up for the device.
    pub unsafe fn fraction(&self, device: u8) -> Option<f64> {
        type Fraction = unsafe extern "C" fn(u64, i8) -> f64;
        // SAFETY: its name gives its type, and it throws only for a device that it does not have.
        Some(unsafe {
            std::mem::transmute::<u64, Fraction>(self.fraction?)(self.instance, device as i8)
        })
    }

    /// # Safety
    /// `entry` must be a whole `TraceEntry`.
    pub unsafe fn pool(&self, entry: *const Entry) -> [u64; 2] {
        // SAFETY: where there is a pool's id, it comes next.
        if self.has_pools { unsafe { entry.add(1).cast::<[u64; 2]>().read() } } else { [0; 2] }
    }

    /// The processor's counter when the entry was made.
    ///
    /// # Safety
    /// `entry` must be a whole `TraceEntry`.
    #[inline]
    pub unsafe fn ticks(&self, entry: *const Entry) -> u64 {
        // SAFETY: it comes after the pool's id, or in its place.
        unsafe { entry.add(1).cast::<u64>().add(if self.has_pools { 2 } else { 0 }).read() }
    }
}
