"""What the two PyTorch workloads share: a snapshot of the run, and the allocator's own figures."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def measured() -> Iterator[None]:
    """Writes a snapshot to the file that the command line names, if it names one."""
    torch.cuda.memory._record_memory_history(stacks="python")
    yield
    stats = torch.cuda.memory_stats()
    print("peak_reserved:", stats["reserved_bytes.all.peak"])
    print("driver_calls:", stats["num_device_alloc"] + stats["num_device_free"])
    print("retries:", stats["num_alloc_retries"])
    for path in sys.argv[1:]:
        torch.cuda.memory._dump_snapshot(path)
