//! Whose code a frame is, judged by its names alone: a trace is often read on another machine.

use super::{file_name, qualified_name};
use crate::event::{Frame, Language};

/// The better a site a frame makes, the lower it sorts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    User,
    /// Given to `python -c` or `exec`.
    Typed,
    /// An installed package that is no GPU framework, such as a model library.
    Package,
    /// The user's binary, without symbols.
    Unnamed,
    /// Written by a compiler such as `torch.compile`.
    Generated,
    /// A step of a backward pass, which names the operation at least.
    Backward,
    /// Native code of which nothing tells whose it is, as in a snapshot.
    Unplaced,
    Framework,
    /// The interpreter, the standard libraries and CUDA itself.
    Runtime,
}

const FRAMEWORK_PACKAGES: &[&str] = &[
    "torch",
    "functorch",
    "triton",
    "jax",
    "jaxlib",
    "jax_plugins",
    "cupy",
    "cupyx",
    "cupy_backends",
    "rmm",
    "librmm",
    "numba",
    "numba_cuda",
    "cuda",
    "pycuda",
    "nvidia",
    "tensorflow",
];
const GENERATED_FILES: &[&str] = &["<eval_with_key>", "torchinductor", "<ast>", "/.triton/"];
const RUNTIME_LIBRARIES: &[&str] = &[
    "libcuda.",
    "libcudart",
    "libcupti",
    "libc.",
    "libc-",
    "libpthread",
    "libdl",
    "ld-linux",
    "libstdc++",
    "libgcc_s",
    "libgomp",
    "libffi",
    "libpython",
    "python2",
    "python3",
    "_ctypes.",
];
const RUNTIME_FUNCTIONS: &[&str] = &[
    "std::",
    "__gnu_cxx::",
    "core::",
    "alloc::",
    "__libc_",
    "__cuda",
    "libcudart_static_",
    "cudart::",
    "__device_stub__",
    "__wrapper__device_stub",
    "pybind11::",
    "nanobind::",
    "_Py",
    "PyEval_",
    "PyObject_",
    "PyRun_",
    "Py_",
    "operator new",
    "torch::unwind::",
    "nvtxMem",
    "nvtx3::",
];
const THREAD_STARTS: &[&str] =
    &["_start", "start_thread", "clone", "clone3", "execute_native_thread_routine", "??", ""];
const FRAMEWORK_FUNCTIONS: &[&str] = &[
    "c10::",
    "c10d::",
    "at::",
    "torch::",
    "thrust::",
    "cub::",
    "cuda::",
    "rmm::",
    "xla::",
    "tsl::",
    "stream_executor::",
    "Kokkos::",
    "cudarc::",
    "cust::",
];
const SYSTEM_SOURCES: &[&str] = &["/usr/include/", "/include/c++/", "/rustc/", "/include/crt/"];
const SYSTEM_FOLDERS: &[&str] = &["/usr/lib", "/lib/", "/lib64/", "/usr/local/cuda"];

impl Origin {
    pub fn of(frame: &Frame) -> Self {
        let file = frame.file.as_deref().unwrap_or_default();
        match frame.language {
            Language::Python => Self::of_script(file),
            Language::Native | Language::Device => Self::of_compiled(frame, file),
        }
    }

    fn of_script(file: &str) -> Self {
        let name = file_name(file);
        if let Some(package) = package(file) {
            Self::of_package(package)
        } else if GENERATED_FILES.iter().any(|mark| file.contains(mark)) {
            Self::Generated
        } else if file.starts_with("<frozen ") || is_standard_library(file) {
            Self::Runtime
        } else if file == "<string>" {
            Self::Typed
        } else if is_torch_checkout(file) {
            Self::Framework
        } else if !name.contains('.') && file[..file.len() - name.len()].ends_with("/bin/") {
            // The launcher that pip writes for an installed command.
            Self::Runtime
        } else {
            Self::User
        }
    }

    fn of_package(package: &str) -> Self {
        if FRAMEWORK_PACKAGES.contains(&package) { Self::Framework } else { Self::Package }
    }

    fn of_compiled(frame: &Frame, file: &str) -> Self {
        let function = qualified_name(&frame.function);
        let library = frame.library.as_deref();
        if is_runtime(frame) {
            Self::Runtime
        } else if function.starts_with("torch::autograd::generated::") {
            Self::Backward
        } else if starts_with_any(function, FRAMEWORK_FUNCTIONS)
            || library.and_then(super::owner::known_library).is_some()
        {
            Self::Framework
        } else if let Some(package) = library.and_then(package).or_else(|| package(file)) {
            Self::of_package(package).max(Self::Unnamed)
        } else if frame.language == Language::Device {
            Self::User
        } else {
            match library {
                None => Self::Unplaced,
                Some(library) if starts_with_any(library, SYSTEM_FOLDERS) => Self::Unplaced,
                Some(_) if function.contains("+0x") => Self::Unnamed,
                Some(_) => Self::User,
            }
        }
    }
}

/// Whether a compiled frame belongs to the interpreter, a standard library or CUDA itself.
pub fn is_runtime(frame: &Frame) -> bool {
    let (function, file) = (qualified_name(&frame.function), frame.file.as_deref().unwrap_or(""));
    let library = frame.library.as_deref().map(file_name);
    library.is_some_and(|name| starts_with_any(name, RUNTIME_LIBRARIES))
        || starts_with_any(function, RUNTIME_FUNCTIONS)
        || THREAD_STARTS.contains(&function)
        || SYSTEM_SOURCES.iter().any(|folder| file.contains(folder))
        || matches!(file_name(file), "cuda_runtime.h" | "cuda_device_runtime_api.h")
        || (frame.line.is_none() && is_runtime_call(function))
}

/// `cudaMalloc`, `__cudaLaunchKernel` and the like.
pub(super) fn is_runtime_call(function: &str) -> bool {
    let rest = function.trim_start_matches('_').strip_prefix("cuda").unwrap_or_default();
    rest.starts_with(|first: char| first.is_ascii_uppercase())
}

/// The top-level package of an installed file.
pub(super) fn package(path: &str) -> Option<&str> {
    // Setting up a backward search takes far longer than ruling most paths out.
    let (_, installed) = Some(path)
        .filter(|path| path.contains('-'))?
        .rsplit_once("-packages/")
        .filter(|(folder, _)| matches!(file_name(folder), "site" | "dist"))?;
    installed.split(['/', '.']).next()
}

fn is_standard_library(file: &str) -> bool {
    ["/lib/python3", "/lib64/python3", "/lib/python2"].iter().any(|folder| file.contains(folder))
}

/// PyTorch run from its sources. A folder of the user's may be called `torch` too.
fn is_torch_checkout(file: &str) -> bool {
    const PARTS: &[&str] =
        &["_", "nn/", "autograd/", "optim/", "cuda/", "amp/", "distributed/", "utils/", "fx/"];
    file.rsplit_once("/torch/").is_some_and(|(_, rest)| starts_with_any(rest, PARTS))
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
