"""Prints the median nanoseconds of `torch.empty` and of a small training step.

With --peer it also times both under PyTorch's own memory history, in turns.
"""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable

import torch


def nanos(operation: Callable[[], object], count: int) -> float:
    start = time.perf_counter_ns()
    for _ in range(count):
        operation()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - start) / count


def main() -> None:
    device = torch.device("cuda")
    layers = (layer for _ in range(6) for layer in (torch.nn.Linear(256, 256), torch.nn.GELU()))
    model = torch.nn.Sequential(*layers).to(device)
    batch = torch.randn(64, 256, device=device)

    def empty() -> None:
        torch.empty(1024, device=device)

    def step() -> None:
        model(batch).square().mean().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight.sub_(weight.grad, alpha=0.01)
                weight.grad = None

    times = defaultdict(list)
    for _ in range(15):
        for prefix in ["", "peer "] if "--peer" in sys.argv else [""]:
            torch.cuda.memory._record_memory_history("all" if prefix else None, stacks="python")
            times[prefix + "empty"].append(nanos(empty, 5000))
            times[prefix + "step"].append(nanos(step, 40))
    for name, values in times.items():
        print(f"{name}: {statistics.median(values)}")


main()
