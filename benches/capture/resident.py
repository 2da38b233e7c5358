"""Prints the KiB that a training process holds, early and late. It needs a GPU."""

import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/frameworks"))
from train import Training

training = Training()
for step in range(1, 3001):
    training.step(2, 32)
    if step in (1000, 3000):
        status = Path("/proc/self/status").read_text().split()
        free, total = torch.cuda.mem_get_info()
        print(f"host memory after {step:,} training steps: {status[status.index('VmRSS:') + 1]}")
        print(f"device memory after {step:,} training steps: {(total - free) // 1024}")
