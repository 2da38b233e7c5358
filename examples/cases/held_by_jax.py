"""One tiny JAX array takes three quarters of the card, and then PyTorch asks for half of it."""

import os
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false" if "control" in sys.argv else "true"

import jax
import torch

tiny = jax.device_put(1.0).block_until_ready()
try:
    half = torch.empty(torch.cuda.mem_get_info()[1] // 2, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    print("refused: 1")
