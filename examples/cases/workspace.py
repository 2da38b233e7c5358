"""After one tiny linear layer, emptying the cache leaves something behind: cuBLAS's workspace."""

import torch

layer = torch.nn.Linear(8, 8, device="cuda")
layer(torch.ones(4, 8, device="cuda"))
del layer
torch.cuda.empty_cache()
print(f"survives: {torch.cuda.memory_allocated()}")
