"""Trains a small transformer on random tokens, with an NVTX range around each phase of a step.

gpuheap-top -- python examples/frameworks/train.py
"""

import argparse
import random

import torch
from torch import Tensor, nn
from torch.cuda import nvtx
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, LAYERS = 8192, 512, 8, 4


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.feed_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.project(self.attention_norm(x))
        query, key, value = projected.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.up(self.feed_norm(x)))
        return x + self.down(hidden)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        x = self.layers(x)
        return self.head(x)


class Training:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.model = Transformer().cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    def step(self, batch: int, length: int) -> Tensor:
        tokens = torch.randint(VOCABULARY, (batch, length + 1), device="cuda")
        with nvtx.range("forward"):
            logits = self.model(tokens[:, :-1])
            loss = functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        with nvtx.range("backward"):
            loss.backward()
        with nvtx.range("optimizer"):
            self.optimizer.step()
            self.optimizer.zero_grad()
        return loss.detach()

    def run(self, steps: int) -> None:
        """Batches differ in length, as real ones do, and that is what fragments the cache."""
        lengths = random.Random(0)
        for number in range(steps):
            with nvtx.range(f"step {number}"):
                loss = self.step(16, lengths.randrange(128, 1024, 8)).item()
        print(f"loss after {steps} steps: {loss:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    Training().run(parser.parse_args().steps)
