"""Ever larger tensors near the card's capacity: each forces a flush of the cache, and the last is too large.

With `capped` the limit is a cap of 1 GiB in place of the card. The control goes from large to small.
"""

import sys

import torch

limit, total = torch.cuda.mem_get_info()
if "capped" in sys.argv:
    limit = 1 << 30
    torch.cuda.set_per_process_memory_fraction(limit / total)

percents = range(95, 55, -5) if "control" in sys.argv else [*range(60, 100, 5), 120]
try:
    for percent in percents:
        batch = torch.empty(limit * percent // 100, dtype=torch.uint8, device="cuda")
        del batch
except torch.OutOfMemoryError:
    print("refused: 1")
