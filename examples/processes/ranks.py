"""Each rank trains on batches from two data loader workers: torchrun --standalone --nproc-per-node 2 ranks.py"""

import os

import torch
from torch.utils.data import DataLoader, TensorDataset


def main() -> None:
    rank = int(os.environ["RANK"])
    model = torch.nn.Linear(1024, 1024 * (rank + 1)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for (batch,) in DataLoader(TensorDataset(torch.randn(512, 1024)), batch_size=64, num_workers=2, pin_memory=True):
        model(batch.cuda()).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"{os.getpid()}: {torch.cuda.memory_stats()['allocation.all.allocated']}\n", end="")


if __name__ == "__main__":
    main()
