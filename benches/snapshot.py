"""Times `report` on a large PyTorch snapshot beside Python's `pickle.load`, which only reads it.

usage: python benches/snapshot.py BINARY FILE [GIGABYTES [FRAMES]]

FILE is made unless it exists: random sizes and lifetimes from 5,000 stacks of FRAMES frames, laid out as PyTorch 2.11
does it. Making a gigabyte takes about 8 GB of memory.
"""

import os
import pickle
import random
import sys
import time
from pathlib import Path
from typing import Any

MIB = 1 << 20
BASE = 0x7F00_0000_0000
SLOTS = 20_000


def make(path: Path, size: float, depth: int) -> None:
    rng = random.Random(1)
    frames = [{"name": f"function_{n}", "filename": f"model/file_{n % 300}.py", "line": n} for n in range(1, 4000)]
    stacks = [rng.choices(frames, k=depth) for _ in range(5000)]
    sizes = [2 * MIB if slot % 2 else 20 * MIB for slot in range(SLOTS)]
    history: list[dict[str, Any]] = []
    live: dict[int, tuple[int, list[Any]]] = {}

    def note(action: str, slot: int, size: int, stack: list[Any]) -> None:
        entry = {"action": action, "addr": BASE + slot * 20 * MIB, "size": size, "stream": 0}
        # PyTorch makes a new string and a new list for each entry.
        context = {"compile_context": "".join(["N/", "A"]), "user_metadata": "", "frames": list(stack)}
        history.append(entry | {"time_us": 1_800_000_000_000_000 + 7 * len(history)} | context)

    while len(history) < size / (82 + 5 * depth) or live:
        slot = rng.randrange(SLOTS)
        if slot in live:
            note("free_requested", slot, *live[slot])
            note("free_completed", slot, *live.pop(slot))
        elif len(history) < size / (82 + 5 * depth):
            live[slot] = (rng.randrange(1, MIB) if slot % 2 else rng.randrange(2 * MIB, 20 * MIB), rng.choice(stacks))
            note("alloc", slot, *live[slot])
    segments = [
        {"device": 0, "address": BASE + slot * 20 * MIB, "total_size": size, "stream": 0}
        | {"segment_type": "small" if slot % 2 else "large", "blocks": [{"size": size, "state": "inactive"}]}
        for slot, size in enumerate(sizes)
    ]
    with path.open("wb") as file:
        pickle.dump({"segments": segments, "device_traces": [history]}, file)


def measure(name: str, *command: str) -> None:
    start = time.monotonic()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0)
    assert status == 0, f"{name} failed"
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    print(f"{name:12} {wall:6.1f} s wall {cpu:6.1f} s CPU {usage.ru_maxrss / 1024:7.0f} MiB")


def main(binary: str, file: str, gigabytes: str = "1", depth: str = "10") -> None:
    path = Path(file)
    if not path.exists():
        # In a process of its own, whose memory would otherwise count in the others' peaks.
        if os.fork() == 0:
            make(path, float(gigabytes) * 1e9, int(depth))
            os._exit(0)
        os.wait()
    print(f"{path.stat().st_size / 1e9:.2f} GB")
    load = "import os, pickle, sys; snapshot = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"
    measure("pickle.load", sys.executable, "-c", load, file)
    measure("report", binary, "report", file)


main(*sys.argv[1:])
