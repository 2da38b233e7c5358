"""Trains a mixture of experts whose shares of each batch change, and empties the cache halfway.

usage: python experts.py [SNAPSHOT]
"""

import random

import torch
from measure import measured

WIDTH, EXPERTS, STEPS = 1024, 4, 16


def main() -> None:
    sizes = random.Random(1)
    up = [torch.randn(WIDTH, 4 * WIDTH, device="cuda", requires_grad=True) for _ in range(EXPERTS)]
    down = [torch.randn(4 * WIDTH, WIDTH, device="cuda", requires_grad=True) for _ in range(EXPERTS)]
    for step in range(STEPS):
        shares = [int(2 ** sizes.uniform(5, 13.5)) for _ in range(EXPERTS)]
        batch = torch.randn(sum(shares), WIDTH, device="cuda")
        parts = [torch.relu(part @ a) @ b for part, a, b in zip(batch.split(shares), up, down, strict=True)]
        (torch.cat(parts) - batch).square().mean().backward()
        for weight in up + down:
            weight.data -= 1e-6 * weight.grad
            weight.grad = None
        if step == STEPS // 2:
            torch.cuda.empty_cache()


with measured():
    main()
