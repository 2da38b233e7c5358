"""A 2 MiB tensor lands in a freed 512 MiB segment, which can then not be given back. The control makes it first."""

import sys

import torch

MIB = 1 << 20
early = torch.empty(2 * MIB, dtype=torch.uint8, device="cuda") if "control" in sys.argv else None
large = torch.empty(512 * MIB, dtype=torch.uint8, device="cuda")
del large
small = torch.empty(2 * MIB, dtype=torch.uint8, device="cuda")
torch.cuda.empty_cache()
print(f"reserved: {torch.cuda.memory_reserved()}")
