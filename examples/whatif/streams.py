"""Three streams make batches of changing sizes for a fourth, under a memory cap of 1,280 MiB.

usage: python streams.py [SNAPSHOT]
"""

import random
from collections import deque

import torch
from measure import measured

CAP, STEPS = 1280 << 20, 30


def main() -> None:
    sizes = random.Random(2)
    torch.cuda.set_per_process_memory_fraction(CAP / torch.cuda.mem_get_info()[1])
    loaders = [torch.cuda.Stream() for _ in range(3)]
    kept: deque[torch.Tensor] = deque(maxlen=6)
    for step in range(STEPS):
        # The consumer is still busy when a batch is dropped, so the batch's free has to wait.
        torch.cuda._sleep(20_000_000)
        for loader in loaders:
            with torch.cuda.stream(loader):
                raw = torch.ones(int(2 ** sizes.uniform(17, 24.5 + step / 20)), device="cuda")
                batch = raw[: raw.numel() * 3 // 4] * 2
            torch.cuda.current_stream().wait_stream(loader)
            batch.record_stream(torch.cuda.current_stream())
            kept.append((batch + 1)[::7].clone())
            del raw, batch
        torch.cuda.synchronize()


with measured():
    main()
