//! The library that asked for a block.

use super::origin::{is_runtime, package};
use super::{file_name, own_frames};
use crate::event::{Catalog, Frame, HeapId, HeapKind, Language, StackId};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub name: String,
    /// The block is a slab of a pool whose inside is not visible, so it must not be shown as used.
    pub opaque_pool: bool,
    /// The library keeps the block as scratch space for as long as it runs, so it is no leak.
    pub workspace: bool,
}

/// By the start of a file's name, or by its Python package.
const LIBRARIES: &[(&str, &[&str], &[&str])] = &[
    ("cuBLAS", &["libcublas"], &[]),
    ("cuDNN", &["libcudnn"], &[]),
    ("cuFFT", &["libcufft"], &[]),
    ("cuRAND", &["libcurand"], &[]),
    ("cuSOLVER", &["libcusolver"], &[]),
    ("cuSPARSE", &["libcusparse"], &[]),
    ("cuTENSOR", &["libcutensor"], &[]),
    ("NCCL", &["libnccl"], &[]),
    ("NVSHMEM", &["libnvshmem"], &[]),
    ("TensorRT", &["libnvinfer"], &[]),
    ("ONNX Runtime", &["libonnxruntime"], &["onnxruntime"]),
    ("PyTorch", &["libc10", "libtorch"], &["torch"]),
    ("XLA", &["xla_cuda_plugin", "xla_extension", "libjax"], &["jax", "jaxlib", "jax_plugins"]),
    ("TensorFlow", &["libtensorflow"], &["tensorflow"]),
    ("CuPy", &[], &["cupy", "cupyx", "cupy_backends"]),
    ("RMM", &["librmm"], &["rmm", "librmm"]),
    ("Numba", &[], &["numba", "numba_cuda"]),
    ("Triton", &["libtriton"], &["triton"]),
];
/// Libraries that are often linked statically, or are all headers.
const FUNCTIONS: &[(&str, &str)] = &[
    ("cublas", "cuBLAS"),
    ("cudnn", "cuDNN"),
    ("cufft", "cuFFT"),
    ("nccl", "NCCL"),
    ("rmm::", "RMM"),
    ("c10::", "PyTorch"),
];
/// Parts of the names of functions that take slabs.
const POOLS: &[&str] = &[
    "BFCAllocator",
    "BFCArena",
    "pool_memory_resource",
    "arena_memory_resource",
    "fixed_size_memory_resource",
    "CachingHostAllocator",
    "CachingDeviceAllocator::DeviceAllocate",
];
const WORKSPACES: &[&str] = &["getCurrentCUDABlasHandle", "getCUDABlasLtWorkspace"];

/// The owner of a block of a heap. A tensor's stack may hold nothing but the user's own frames.
pub fn owner_in(catalog: &Catalog, heap: HeapId, stack: StackId) -> Option<Owner> {
    let named = |name: &str| Some(Owner { name: name.into(), ..Owner::default() });
    let found = || owner(catalog, stack);
    match catalog.heap(heap).map(|heap| heap.kind) {
        Some(HeapKind::Torch) => {
            let workspace = calls_any(catalog.stack(stack), WORKSPACES).then(found).flatten();
            workspace.filter(|owner| owner.workspace).or_else(|| named("PyTorch"))
        }
        Some(HeapKind::Rmm) => named("RMM"),
        // Whatever library holds them, these are single requests, and the pool is the heap itself.
        Some(HeapKind::Custom | HeapKind::Kernel) => {
            found().map(|owner| Owner { opaque_pool: false, ..owner })
        }
        // These two use the driver's pool in place of their own.
        Some(HeapKind::Pool) => found().map(|owner| {
            let opaque_pool = owner.opaque_pool && !matches!(&*owner.name, "CuPy" | "XLA");
            Owner { opaque_pool, ..owner }
        }),
        _ => found(),
    }
}

/// The other heaps' blocks are single requests, and their stacks are too many to read for nothing.
pub fn may_hold_slabs(catalog: &Catalog, heap: HeapId) -> bool {
    use HeapKind::{Custom, Kernel, Rmm, Torch};
    !catalog.heap(heap).is_some_and(|heap| matches!(heap.kind, Torch | Rmm | Custom | Kernel))
}

/// Whether a stack's blocks in a heap belong to a pool whose inside is not visible.
pub fn is_slab(catalog: &Catalog, heap: HeapId, stack: StackId) -> bool {
    may_hold_slabs(catalog, heap)
        && owner_in(catalog, heap, stack).is_some_and(|owner| owner.opaque_pool)
}

/// The innermost library on the stack, CUDA's own and the standard ones aside.
pub fn owner(catalog: &Catalog, stack: StackId) -> Option<Owner> {
    let frames = || own_frames(catalog, stack);
    let calls_any = |names| calls_any(frames(), names);
    let name = frames().find_map(library_of)?;
    if name == "PyTorch" && calls_any(&["DeviceCachingAllocator::alloc_block", "::map_block"]) {
        // A segment, whose blocks have owners of their own.
        return Some(Owner { name: name.into(), ..Owner::default() });
    }
    if name == "PyTorch" && calls_any(WORKSPACES) {
        return Some(Owner { name: "cuBLAS".into(), opaque_pool: false, workspace: true });
    }
    // These two are shipped without the symbols that would name their pools.
    let opaque_pool = match name {
        "XLA" => xla_has_pool(catalog),
        "CuPy" => frames().filter_map(|frame| frame.library.as_deref()).any(is_cupy_pool),
        _ => calls_any(POOLS),
    };
    Some(Owner { name: name.into(), opaque_pool, workspace: false })
}

fn calls_any<'a>(frames: impl Iterator<Item = &'a Frame>, names: &[&str]) -> bool {
    let mut native = frames.filter(|frame| frame.language == Language::Native);
    native.any(|frame| names.iter().any(|name| frame.function.contains(name)))
}

fn library_of(frame: &Frame) -> Option<&str> {
    // CUDA's own Python bindings, which Numba and others call the driver through.
    if frame.library.as_deref().or(frame.file.as_deref()).and_then(package) == Some("cuda") {
        return None;
    }
    if frame.language == Language::Python {
        let package = package(frame.file.as_deref()?)?;
        return Some(known_package(package).unwrap_or(package));
    }
    let by_function = || {
        let known = FUNCTIONS.iter().find(|(prefix, _)| frame.function.starts_with(prefix))?;
        // A function of the user's may start so too, but then it comes with its source line.
        (frame.line.is_none() || known.0.ends_with("::")).then_some(known.1)
    };
    let library = frame.library.as_deref();
    if is_runtime(frame) {
        return None;
    }
    library.and_then(known_library).or_else(by_function).or(library.map(file_name))
}

pub(super) fn known_library(path: &str) -> Option<&'static str> {
    let name = file_name(path);
    let known = LIBRARIES.iter().find(|known| known.1.iter().any(|start| name.starts_with(start)));
    known.map(|known| known.0).or_else(|| known_package(package(path)?))
}

fn known_package(package: &str) -> Option<&'static str> {
    LIBRARIES.iter().find(|known| known.2.contains(&package)).map(|known| known.0)
}

fn xla_has_pool(catalog: &Catalog) -> bool {
    !catalog.settings.iter().any(|setting| {
        setting.name == "XLA_PYTHON_CLIENT_ALLOCATOR"
            && matches!(setting.value.as_str(), "platform" | "cuda_async")
    })
}

fn is_cupy_pool(library: &str) -> bool {
    library.contains("/cupy/cuda/memory.") || library.contains("/cupy/cuda/pinned_memory.")
}
