"""Each family of driver calls, on both capture routes, against what the program and the driver say."""

import csv
import sys

import pytest

KIB, MIB = 1 << 10, 1 << 20
COLUMNS = ["action", "heap", "api", "requested", "size", "heap_used", "heap_reserved"]
routes = pytest.mark.parametrize("route", ["hooks", "cupti"])


def record(gpu, route, name, *flags, args=()):
    program = gpu.build(f"examples/calls/{name}.cu", *flags)
    run = gpu.record(program, *args, options=["--capture", route], keep=f"{name}-{route}")
    report = run.report()
    assert (report["complete"], report["warnings"]) == (True, [])
    if gpu.alone:
        for ledger in report["ledgers"]:
            assert abs(ledger["unexplained"]) < 0.02 * ledger["total"], ledger
    return run


def counts(heap):
    return heap["allocs"], heap["frees"], heap["requested"]


@routes
@pytest.mark.alone
def test_plain(gpu, route):
    run = record(gpu, route, "plain")
    assert counts(run.heap("driver")) == (8, 4, 1000 * 8192 + (16 + 8 + 20) * MIB)
    assert counts(run.heap("managed")) == (2, 1, MIB)
    assert counts(run.heap("pinned")) == (4, 2, 8 * MIB)
    assert run.heap("driver")["reserved"] == run.says()["drop"]


@routes
def test_pools(gpu, route):
    run = record(gpu, route, "pools")
    pools = {heap["label"]: heap for heap in run.report()["heaps"] if heap["kind"] == "pool"}
    assert [counts(pools[name])[:2] for name in ("default", "#1", "#2")] == [(2, 1), (8, 6), (1, 1)]
    # The driver's count of used bytes does not fall after a plain cudaFree, so only this is compared.
    assert pools.pop("#2")["reserved"] == run.says()["#2 reserved"] == 0
    for name, pool in pools.items():
        driver = [run.says()[f"{name} {figure}"] for figure in ("used", "reserved", "peak")]
        assert [pool["requested"], pool["reserved"], pool["peak"]["reserved"]] == driver


@routes
@pytest.mark.alone
def test_vmm(gpu, route):
    run = record(gpu, route, "vmm", "-lcuda")
    assert counts(run.heap("vmm")) == (4, 2, 16 * MIB)
    assert run.heap("vmm")["reserved"] == run.says()["drop"]


def test_a_loaded_library_with_its_own_runtime(gpu):
    library = gpu.build("examples/calls/vmm.cu", "-lcuda", "-shared", "-Xcompiler", "-fPIC")
    run = gpu.record(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}').map_chunks()", keep="plugin")
    assert counts(run.heap("vmm")) == (4, 2, 16 * MIB)


@routes
def test_graphs(gpu, route):
    run = record(gpu, route, "graphs")
    heap = run.heap("graph")
    assert (*counts(heap), heap["peak"]["requested"]) == (14, 13, 48 * MIB, 48 * MIB)
    assert run.says() == {"sum": 10, "reserved": heap["reserved"]}


@routes
def test_ipc(gpu, route):
    heaps = record(gpu, route, "ipc").report()["heaps"]
    assert sorted(heap["used"] for heap in heaps) == [4 * MIB, 64 * MIB]


@routes
@pytest.mark.alone
def test_contexts(gpu, route):
    run = record(gpu, route, "contexts", "-lcuda")
    assert counts(run.heap("driver")) == (4, 0, 6 * MIB)
    assert [run.heap(kind)["used"] for kind in ("pinned", "pool", "vmm")] == [0, 32 * MIB, 16 * MIB]


@routes
def test_ways_in(gpu, route):
    runtimes = sorted((gpu.root / "dist").glob("libcudart.so.*"))
    assert len(runtimes) == 2, "tests/gpu/prepare fetches the CUDA 12 and 13 runtimes"
    run = record(gpu, route, "ways_in", "-lcuda", args=runtimes)
    heaps, calls = run.report()["heaps"], run.says()["calls"]
    assert sum(heap["allocs"] for heap in heaps) == calls
    assert sum(heap["requested"] for heap in heaps) == (KIB << calls) - KIB


@pytest.mark.parametrize("name", ["plain", "pools", "graphs"])
def test_both_routes_give_the_same_events(gpu, name):
    def events(route):
        run = gpu.record(gpu.build(f"examples/calls/{name}.cu"), options=["--capture", route])
        assert run.report()["warnings"] == []
        table = gpu.run(gpu.binary, "export", run.trace, "--format", "csv", "-o", "/dev/stdout").stdout
        rows = csv.DictReader(table.splitlines())
        return [[row[column] for column in COLUMNS] for row in rows if row["action"] in ("alloc", "free")]

    assert len(by_hooks := events("hooks")) > 15
    assert by_hooks == events("cupti")
