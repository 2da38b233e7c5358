"""What recording adds to PyTorch, beside PyTorch's own memory history. It needs a GPU.

python benches/capture/tensors.py [BINARY...]

Processes differ by more than a tool adds, so each contender has several. They wait on the same core and take turns.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS, COPIES = 9, 7
PEER = "_record_memory_history"
WORKLOADS = {"torch.empty": 5_000, "torch.empty, 20 frames deep": 5_000, "training step": 5}


def serve(with_history: bool) -> None:
    import torch

    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/frameworks"))
    from train import Training

    if with_history:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
    training, device = Training(), torch.device("cuda")

    def empty(count: int, depth: int = 0) -> None:
        if depth:
            return empty(count, depth - 1)
        for _ in range(count):
            torch.empty(1024, device=device)

    def steps(count: int) -> None:
        for _ in range(count):
            training.step(2, 32)

    functions: list[Callable[[int], None]] = [empty, lambda count: empty(count, 16), steps]
    workloads = dict(zip(WORKLOADS, functions, strict=True))
    steps(3)
    core = {max(os.sched_getaffinity(0))}
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), core)
    for line in sys.stdin:
        name = line.strip()
        start = time.perf_counter_ns()
        workloads[name](WORKLOADS[name])
        torch.cuda.synchronize()
        print((time.perf_counter_ns() - start) / WORKLOADS[name], flush=True)


def measure(process: subprocess.Popen[str], workload: str) -> float:
    assert process.stdin and process.stdout
    print(workload, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def compare(binaries: list[str], folder: str) -> None:
    def start(contender: str, number: int) -> subprocess.Popen[str]:
        tool = [contender, "record", "-o", f"{folder}/{number}.ghtrace", "--"] if contender in binaries else []
        mode = "--serve-with-history" if contender == PEER else "--serve"
        command, pipe = [*tool, sys.executable, __file__, mode], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)

    contenders = ["plain", PEER, *binaries]
    processes = [start(contender, number) for number, contender in enumerate(contenders * COPIES)]
    for workload in WORKLOADS:
        rounds = [[measure(process, workload) for process in processes] for _ in range(ROUNDS)]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        plain = statistics.median(medians[:: len(contenders)])
        print(f"{workload}: {plain:,.0f} ns")
        for place, contender in enumerate(contenders):
            copies = [median - plain for median in medians[place :: len(contenders)]]
            added, spread = statistics.median(copies), f"{min(copies):+,.0f} to {max(copies):+,.0f}"
            print(f"  {contender}: {added:+,.0f} ns ({added / plain:+.1%}); its processes: {spread}", flush=True)
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()


def weigh(binary: str, folder: str) -> None:
    trace = Path(folder, "training.ghtrace")
    command = [binary, "record", "-o", str(trace), "--", sys.executable, __file__, "--serve"]
    subprocess.run(command, input=b"training step\n" * 100, capture_output=True, check=True)
    report = json.loads(subprocess.check_output([binary, "report", str(trace), "--format", "json"]))
    allocs = sum(heap["allocs"] for heap in report["heaps"])
    print(f"trace of a training loop: {trace.stat().st_size / allocs:.1f} bytes for each of {allocs:,} allocations")


if __name__ == "__main__":
    arguments = sys.argv[1:] or ["dist/gpuheap-top"]
    if arguments[0].startswith("--serve"):
        serve(arguments[0] == "--serve-with-history")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments, scratch)
            weigh(arguments[0], scratch)
