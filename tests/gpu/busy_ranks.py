"""One process takes and returns segments while another allocates without pause. Each prints its peak."""

import multiprocessing

import torch

MIB = 1 << 20


def tensor(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def churn(started, over):
    kept = tensor(64 * MIB)
    tensor(512)
    started.set()
    while not over.is_set():
        for _ in range(1000):
            tensor(512)
    print("busy:", torch.cuda.max_memory_allocated())
    return kept


if __name__ == "__main__":
    spawning = multiprocessing.get_context("spawn")
    started, over = spawning.Event(), spawning.Event()
    busy = spawning.Process(target=churn, args=(started, over))
    busy.start()
    torch.cuda.init()
    assert started.wait(90)
    for _ in range(200):
        tensor(2 * MIB)
        torch.cuda.empty_cache()
    over.set()
    busy.join()
    print("flushing:", torch.cuda.max_memory_allocated())
