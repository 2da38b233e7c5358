"""Takes a new stream in each step, so no cached block is ever reused. The control keeps one stream."""

import sys

import torch

MIB = 1 << 20
stream = torch.cuda.Stream()
for _ in range(16):
    if "control" not in sys.argv:
        stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        scratch = torch.zeros(256 * MIB, dtype=torch.uint8, device="cuda")
        del scratch
torch.cuda.synchronize()
