"""Asks for 64 MiB while 512 MiB are free, in holes of 16 MiB. The control frees neighbours instead."""

import sys

import torch

MIB = 1 << 20
torch.cuda.set_per_process_memory_fraction(1040 * MIB / torch.cuda.mem_get_info()[1])

torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")  # dropped at once, and so cached
tiles = [torch.empty(16 * MIB, dtype=torch.uint8, device="cuda") for _ in range(64)]
tiles = tiles[:32] if "control" in sys.argv else tiles[::2]
try:
    batch = torch.empty(64 * MIB, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    print("refused: 1")
