use super::*;
use crate::event::{Definition, FrameId, HeapId, HeapInfo, HeapKind, Language, Layout, Setting};

const PACKAGES: &str = "/venv/lib/python3.12/site-packages";
const STACK: StackId = StackId(1);

fn python(file: &str, line: u32) -> Frame {
    let file = Some(file.replace('@', PACKAGES));
    Frame {
        language: Language::Python,
        function: "f".into(),
        file,
        line: Some(line),
        library: None,
    }
}

fn native(function: &str, library: &str) -> Frame {
    let library = (!library.is_empty()).then(|| library.replace('@', PACKAGES));
    Frame { function: function.into(), library, ..Frame::default() }
}

fn compiled(function: &str, file: &str, line: u32) -> Frame {
    Frame { file: Some(file.into()), line: Some(line), ..native(function, "/home/a/app") }
}

fn catalog(frames: &[Frame]) -> Catalog {
    let mut catalog = Catalog { frames: frames.to_vec(), ..Catalog::default() };
    catalog.define(Definition::Stack(STACK, (0..frames.len() as u32).map(FrameId).collect()));
    catalog
}

fn site_of(frames: &[Frame]) -> String {
    label(site(&catalog(frames), STACK).unwrap())
}

fn owner_of(frames: &[Frame]) -> (String, bool) {
    let owner = owner(&catalog(frames), STACK).unwrap();
    (owner.name, owner.opaque_pool)
}

#[test]
fn a_python_site_is_the_innermost_line_of_the_user() {
    let stack = [
        native("c10::cuda::CUDACachingAllocator::Native::malloc", "@/torch/lib/libc10_cuda.so"),
        python("@/torch/nn/modules/linear.py", 125),
        python("/tmp/torchinductor_a/xy/cxyz.py", 80),
        python("<eval_with_key>.3", 5),
        python("@/transformers/models/llama.py", 300),
        python("/usr/lib/python3.12/contextlib.py", 81),
        python("/home/a/torch/model.py", 40),
        python("/home/a/torch/train.py", 12),
    ];
    assert_eq!(site_of(&stack), "model.py:40");
    assert_eq!(site_of(&stack[..6]), "llama.py:300");
    assert_eq!(site_of(&stack[..4]), "cxyz.py:80");
}

#[test]
fn launchers_and_checkouts_of_pytorch_are_passed_over() {
    let stack = [
        python("/src/pytorch/torch/nn/functional.py", 9),
        python("@/vllm/worker.py", 70),
        python("<frozen runpy>", 88),
        python("/venv/bin/vllm", 8),
    ];
    assert_eq!(site_of(&stack), "worker.py:70");
    assert_eq!(site_of(&[python("@/torch/functional.py", 9), python("<string>", 1)]), "<string>:1");
}

#[test]
fn a_static_runtime_and_headers_are_passed_over() {
    let stack = [
        native("app+0x1234", "/home/a/app"),
        native("inner", "/home/a/app"),
        native("cudaMalloc", "/home/a/app"),
        compiled("cudaMalloc<float>", "/opt/cuda/include/cuda_runtime.h", 749),
        compiled("void thrust::detail::vector_base<int>::resize(long)", "vector_base.inl", 2),
        compiled("cudaSetup", "/home/a/app.cu", 31),
        compiled("main", "/home/a/app.cu", 50),
    ];
    assert_eq!(site_of(&stack), "app.cu:31");
    assert_eq!(owner_of(&stack), ("app".into(), false));

    let launch = ["inner", "__cudaLaunchKernel", "__cudaLaunchKernel_helper", "main"];
    assert_eq!(site_of(&launch.map(|function| native(function, "/home/a/app"))), "main");
}

#[test]
fn an_extension_is_the_site_if_it_has_symbols_and_is_not_installed() {
    let called = |frame| site_of(&[frame, python("/home/a/train.py", 7)]);
    assert_eq!(called(native("forget", "/home/a/ext.so")), "forget");
    assert_eq!(called(native("ext.so+0x10", "/home/a/ext.so")), "train.py:7");
    assert_eq!(called(native("attend", "@/flash_attn_2_cuda.so")), "train.py:7");
    assert_eq!(called(native("method_vectorcall", "")), "train.py:7");
}

#[test]
fn a_backward_step_names_a_stack_without_python() {
    let step = "torch::autograd::generated::AddmmBackward0::apply";
    let stack = ["torch::unwind::unwind()", "at::native::mm", "wrapper_mm", step, "start_thread"];
    assert_eq!(site_of(&stack.map(|function| native(function, ""))), step);
}

#[test]
fn slabs_of_pools_are_marked() {
    let runtime = native("cudaMalloc", "@/nvidia/cu13/lib/libcudart.so.13");
    let cupy = [
        runtime.clone(),
        native("runtime.so+0x10", "@/cupy_backends/cuda/api/runtime.so"),
        native("memory.so+0x10", "@/cupy/cuda/memory.cpython-312.so"),
    ];
    assert_eq!(owner_of(&cupy), ("CuPy".into(), true));
    assert_eq!(owner_of(&cupy[..2]), ("CuPy".into(), false));
    let rmm = [
        runtime.clone(),
        compiled("rmm::mr::cuda_memory_resource::do_allocate", "cuda_memory_resource.hpp", 6),
        compiled("rmm::mr::pool_memory_resource<>::expand_pool", "pool_memory_resource.hpp", 9),
    ];
    assert_eq!(owner_of(&rmm), ("RMM".into(), true));
    let handle = [runtime, native("cublasCreate_v2", "@/nvidia/cu13/lib/libcublas.so.13")];
    assert_eq!(owner_of(&handle), ("cuBLAS".into(), false));
}

#[test]
fn xla_has_no_pool_with_the_platform_allocator() {
    let mut catalog = catalog(&[native("x+0x1", "@/jax_plugins/xla_cuda13/xla_cuda_plugin.so")]);
    assert!(owner(&catalog, STACK).unwrap().opaque_pool);
    let (name, value) = ("XLA_PYTHON_CLIENT_ALLOCATOR".into(), "platform".into());
    catalog.define(Definition::Setting(Setting { process: Default::default(), name, value }));
    assert!(!owner(&catalog, STACK).unwrap().opaque_pool);
}

#[test]
fn a_tensor_is_pytorchs_unless_it_is_a_workspace() {
    let in_torch = |frames: &[Frame]| {
        let mut catalog = catalog(frames);
        catalog.heaps.push(HeapInfo::new(Default::default(), 0, HeapKind::Torch, Layout::Regions));
        let owner = owner_in(&catalog, HeapId(0), STACK).unwrap();
        (owner.name, owner.workspace)
    };
    let stack = [
        native("c10::cuda::CUDACachingAllocator::allocate", "@/torch/lib/libc10_cuda.so"),
        native("at::cuda::getCurrentCUDABlasHandle", "@/torch/lib/libtorch_cuda.so"),
        python("/home/a/train.py", 7),
    ];
    assert_eq!(in_torch(&stack), ("cuBLAS".into(), true));
    assert_eq!(in_torch(&stack[2..]), ("PyTorch".into(), false));
}

#[test]
fn a_name_loses_its_return_type_and_parameters() {
    for (demangled, name) in [
        ("std::vector<int, A<int> > mine::make<int>(int) const", "mine::make<int>"),
        ("at::Tensor (anonymous namespace)::run<float>(long)", "(anonymous namespace)::run<float>"),
        ("void Less::operator< <int>(int)", "Less::operator< <int>(int)"),
        ("<A as core::Clone>::clone", "<A as core::Clone>::clone"),
        ("my lib.so+0x10", "my lib.so+0x10"),
    ] {
        assert_eq!(qualified_name(demangled), name);
    }
}

#[test]
fn cudas_python_bindings_own_nothing() {
    let stack = [
        native("cydriver.so+0x3d6a9", "@/cuda/bindings/_bindings/cydriver.so"),
        python("@/cuda/core/_memory.py", 40),
        python("@/numba_cuda/numba/cuda/api.py", 290),
    ];
    assert_eq!(owner_of(&stack), ("Numba".into(), false));
}
