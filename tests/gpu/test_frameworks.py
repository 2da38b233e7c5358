"""PyTorch's tensors, other frameworks' pools and NVTX, against what each says of itself."""

import importlib.util
import pickle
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


def allocations(snapshot):
    """Each block, with the lines of its Python stack."""

    def lines(entry):
        return [(frame["filename"], frame["line"]) for frame in entry["frames"] if frame["filename"].endswith(".py")]

    entries = pickle.loads(snapshot.read_bytes())["device_traces"][0]
    return [((entry["addr"], entry["size"]), lines(entry)) for entry in entries if entry["action"] == "alloc"]


@pytest.mark.parametrize("env", [None, EXPANDABLE], ids=["default", "expandable"])
def test_training_matches_pytorchs_own_figures(gpu, env):
    run = scenario(gpu, "training", env, keep="training-expandable" if env else "training")
    exported = gpu.folder / "exported.pickle"
    assert gpu.run(gpu.binary, "export", run.trace, "--format", "torch", "-o", exported).returncode == 0

    ours, theirs = allocations(exported), allocations(gpu.folder / "snapshot.pickle")
    assert len(ours) == len(theirs) == run.says()["allocation.all.allocated"]
    script = (gpu.root / "examples/frameworks/train.py").read_text().splitlines()
    for (block, lines), (their_block, their_lines) in zip(ours, theirs, strict=True):
        assert block == their_block
        if their_lines:
            assert lines == their_lines
        else:
            # PyTorch has no stack on autograd's threads.
            assert (
                next(script[line - 1] for file, line in lines if file.endswith("train.py")).strip() == "loss.backward()"
            )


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


def test_tensors_of_the_asynchronous_backend_are_in_the_drivers_pool(gpu):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    run = gpu.record(sys.executable, gpu.root / "examples/frameworks/train.py", "--steps", "2", env=env)
    report = run.report("peak")
    assert "torch" not in [heap["kind"] for heap in report["heaps"]]
    assert run.heap("pool")["allocs"] > 500
    assert all(site["site"].startswith("train.py:") for site in report["sites"])


def test_slabs_of_cupy_and_jax_are_pools(gpu):
    run = gpu.record(sys.executable, gpu.root / "examples/frameworks/pools.py", keep="pools")
    pools = {owner["library"]: owner["bytes"] for owner in run.report("peak")["libraries"] if owner["opaque_pool"]}
    assert pools["CuPy"] == 8 * MIB
    assert pools["XLA"] > 1024 * MIB


@pytest.mark.skipif(not importlib.util.find_spec("rmm"), reason="RMM is not installed")
def test_the_slab_of_rmm_is_a_pool(gpu):
    run = gpu.record(sys.executable, gpu.root / "examples/frameworks/rmm_pool.py", keep="rmm-pool")
    owners = run.report("peak")["libraries"]
    assert [(owner["library"], owner["bytes"], owner["opaque_pool"]) for owner in owners] == [("RMM", 256 * MIB, True)]


def test_a_plugin_owns_its_chunks(gpu):
    plugin = gpu.build("examples/frameworks/plugin.cu", "-g", "-shared", "-Xcompiler", "-fPIC", "-lcuda")
    run = gpu.record(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{plugin}').grow(3)", keep="plugin")
    assert run.heap("vmm")["reserved"] == 96 * MIB
    assert [(owner["library"], owner["bytes"]) for owner in run.report()["libraries"]] == [("plugin", 100 * MIB)]


def test_an_annotated_allocator_is_a_heap(gpu):
    run = gpu.record(gpu.build("examples/frameworks/buckets.cu", "-g"), keep="buckets")
    heap = run.heap("custom")
    assert {name: heap[name] for name in ["allocs", "live_blocks", "requested", "reserved"]} == run.says()
