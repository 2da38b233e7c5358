"""Run under the tool by test_frameworks.py. Each scenario ends by printing PyTorch's own figures, and
exits with its tensors alive, so that the end of the trace is that same moment."""

import contextlib
import os
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/frameworks"))
from train import Training

MIB = 1 << 20


def tensor(mebibytes):
    return torch.empty(int(mebibytes * MIB), dtype=torch.uint8, device="cuda")


def training():
    torch.cuda.memory._record_memory_history(stacks="python")
    run = Training()
    run.run(12)
    torch.cuda.empty_cache()
    logits = run.model(torch.zeros(4, 100, dtype=torch.long, device="cuda"))
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    return run, logits


def profiled():
    run = Training()
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        run.step(2, 32).item()
    events = profile.events()
    print("kernels:", sum(event.device_type == torch.autograd.DeviceType.CUDA for event in events))
    print("allocating_operations:", sum(event.self_device_memory_usage > 0 for event in events))
    return run


def compiled():
    def function(x):
        return (x.sin() * 2).sum(0)

    x = torch.randn(512, 512, device="cuda")
    fast = torch.compile(function, mode="reduce-overhead")
    for _ in range(4):
        torch.testing.assert_close(fast(x), function(x), atol=1e-3, rtol=1e-3)
    return x, fast


def graph():
    x, captured = tensor(8), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        y = (x + 1) * 2
    x.fill_(3)
    captured.replay()
    assert y[0].item() == 8
    return x, y, captured


def pending():
    torch.cuda.set_per_process_memory_fraction(0.01)
    stream, used, kept = torch.cuda.Stream(), tensor(4), tensor(3)
    with contextlib.suppress(torch.OutOfMemoryError):
        tensor(4096)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1 << 28)
    used.record_stream(stream)
    del used
    return kept


def workspace():
    torch.nn.Linear(8, 8).cuda()(torch.ones(2, 8, device="cuda"))
    torch.cuda.empty_cache()


alive = globals()[sys.argv[1]]()
for name, value in torch.cuda.memory_stats().items():
    print(f"{name}: {value}")
sys.stdout.flush()
os._exit(0)
