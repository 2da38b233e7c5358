"""Drops a tensor that a busy stream still uses, and asks again under a cap. The control waits first."""

import sys

import torch

MIB = 1 << 20
torch.cuda.set_per_process_memory_fraction(1040 * MIB / torch.cuda.mem_get_info()[1])

torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")  # dropped at once, and so cached
weights = torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")
batch = torch.empty(768 * MIB, dtype=torch.uint8, device="cuda")
side = torch.cuda.Stream()
with torch.cuda.stream(side):
    torch.cuda._sleep(1_000_000_000)
batch.record_stream(side)
del batch
if "control" in sys.argv:
    torch.cuda.synchronize()
try:
    batch = torch.empty(768 * MIB, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    print("refused: 1")
