"""Nothing is wrong here: a deep model is trained, evaluated and sampled from, and must raise no finding."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
model = nn.Sequential(nn.Embedding(4096, 256), nn.TransformerEncoder(layer, 16), nn.Linear(256, 4096)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
losses = []
for _ in range(8):
    tokens = torch.randint(4096, (8, 257), device="cuda")
    loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.detach())

model.eval()
with torch.no_grad():
    text = torch.zeros(1, 1, dtype=torch.long, device="cuda")
    for _ in range(12):
        text = torch.cat([text, model(text)[:, -1:].argmax(-1)], 1)
print(f"loss {torch.stack(losses).mean():.3f}")
