"""The first forward pass of a deep model outgrows a cap. Its activations pile up, but they are no leak."""

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction((2 << 30) / torch.cuda.mem_get_info()[1])
layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = nn.TransformerEncoder(layer, 48).cuda()
try:
    model(torch.ones(16, 256, 256, device="cuda"))
except torch.OutOfMemoryError:
    print("refused: 1")
