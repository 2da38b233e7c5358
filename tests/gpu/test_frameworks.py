"""PyTorch's tensors, other frameworks' pools and NVTX, against what each says of itself."""

import sys

import pytest

MIB = 1 << 20
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def scenario(gpu, name, env=None, keep=None):
    """Records a scenario, and checks the heap against `torch.cuda.memory_stats()`."""
    run = gpu.record(sys.executable, gpu.root / "tests/gpu/torch_scenarios.py", name, env=env, keep=keep or name)
    says, heap, report = run.says(), run.heap("torch"), run.report()
    assert (report["complete"], report["warnings"]) == (True, [])
    expected = {
        "allocs": says["allocation.all.allocated"],
        "frees": says["allocation.all.freed"],
        "failed": says["num_ooms"],
        "requested": says["requested_bytes.all.current"],
        "used": says["allocated_bytes.all.current"],
        "pending": says["active_bytes.all.current"] - says["allocated_bytes.all.current"],
        "reserved": says["reserved_bytes.all.current"],
    }
    if expected["pending"]:
        # PyTorch counts a request until its block is reusable.
        del expected["requested"]
    if env != EXPANDABLE:
        expected["stranded"] = says["inactive_split_bytes.all.current"]
    assert {name: heap[name] for name in expected} == expected
    assert heap["peak"]["used"] == says["allocated_bytes.all.peak"]
    assert heap["peak"]["reserved"] == says["reserved_bytes.all.peak"]
    return run


@pytest.mark.parametrize("env", [None, EXPANDABLE], ids=["default", "expandable"])
def test_training_matches_pytorchs_own_figures(gpu, env):
    scenario(gpu, "training", env, keep="training-expandable" if env else "training")


def test_the_profiler_keeps_its_kernels_and_its_memory_events(gpu):
    says = scenario(gpu, "profiled").says()
    assert says["kernels"] > 100
    assert says["allocating_operations"] > 50


def test_compiled_code_gives_the_same_results(gpu):
    scenario(gpu, "compiled")


@pytest.mark.parametrize("env", [None, EXPANDABLE], ids=["default", "expandable"])
def test_a_graph_has_a_pool(gpu, env):
    scenario(gpu, "graph", env, keep="graph-expandable" if env else "graph")


def test_a_refusal_under_a_cap_and_a_pending_free(gpu):
    heap = scenario(gpu, "pending").heap("torch")
    assert (heap["failed"], heap["pending"]) == (1, 4 * MIB)


def test_the_survivor_of_an_emptied_cache_is_a_workspace(gpu):
    run = scenario(gpu, "workspace")
    kept = [(owner["library"], owner["bytes"]) for owner in run.report()["libraries"] if owner["workspace"]]
    assert kept == [("cuBLAS", run.heap("torch")["used"])]


def test_slabs_of_cupy_and_jax_are_pools(gpu):
    run = gpu.record(sys.executable, gpu.root / "examples/frameworks/pools.py", keep="pools")
    pools = {owner["library"]: owner["bytes"] for owner in run.report("peak")["libraries"] if owner["opaque_pool"]}
    assert pools["CuPy"] == 8 * MIB
    assert pools["XLA"] > 1024 * MIB


def test_a_plugin_owns_its_chunks(gpu):
    plugin = gpu.build("examples/frameworks/plugin.cu", "-g", "-shared", "-Xcompiler", "-fPIC", "-lcuda")
    run = gpu.record(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{plugin}').grow(3)", keep="plugin")
    assert run.heap("vmm")["reserved"] == 96 * MIB
    assert [(owner["library"], owner["bytes"]) for owner in run.report()["libraries"]] == [("plugin", 100 * MIB)]


def test_an_annotated_allocator_is_a_heap(gpu):
    run = gpu.record(gpu.build("examples/frameworks/buckets.cu", "-g"), keep="buckets")
    heap = run.heap("custom")
    assert {name: heap[name] for name in ["allocs", "live_blocks", "requested", "reserved"]} == run.says()
