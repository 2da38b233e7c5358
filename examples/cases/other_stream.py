"""Asks on a side stream under a cap, while the free memory is the default stream's. The control asks on that."""

import sys

import torch

MIB = 1 << 20
torch.cuda.set_per_process_memory_fraction(1040 * MIB / torch.cuda.mem_get_info()[1])

torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")  # dropped at once, and so cached
weights = torch.empty(384 * MIB, dtype=torch.uint8, device="cuda")
try:
    with torch.cuda.stream(None if "control" in sys.argv else torch.cuda.Stream()):
        batch = torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    print("refused: 1")
