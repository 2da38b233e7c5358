"""Each step leaves a 64 MiB tensor in a reference cycle. The control collects them every tenth step."""

import gc
import sys

import torch

MIB = 1 << 20


class Record:
    def __init__(self) -> None:
        self.activations = torch.ones(64 * MIB, dtype=torch.uint8, device="cuda")
        self.owner = self


# Python collects by the count of objects and not by their size, so it would come late in any case.
gc.disable()
for step in range(1, 41):
    Record().activations[:1024].sum().item()
    if "control" in sys.argv and step % 10 == 0:
        gc.collect()
