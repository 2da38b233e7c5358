"""Times launches and malloc-bound kernels with and without the tool. Needs a GPU and nvcc.

Usage: python3 benches/kernels.py GPUHEAP_TOP [RUNS]
"""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

tool, runs = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 5
times: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
with tempfile.TemporaryDirectory() as folder:
    program = f"{folder}/kernels"
    subprocess.run(["nvcc", "-arch=native", Path(__file__).with_suffix(".cu"), "-o", program], check=True)
    for run in range(runs):
        for traced, prefix in enumerate([[], [tool, "record", "-o", f"{folder}/{run}.ghtrace", "--"]]):
            done = subprocess.run([*prefix, "taskset", "-c", "2", program], check=True, capture_output=True, text=True)
            for line in done.stdout.splitlines():
                name, _, nanoseconds = line.rpartition(": ")
                times[name][traced].append(int(nanoseconds))

for name, both in times.items():
    plain, recorded = statistics.median(both[0]), statistics.median(both[1])
    print(f"{name}: {plain:,.0f} ns alone, {recorded:,.0f} ns recorded ({recorded / plain - 1:+.1%})")
    print(f"  runs alone {sorted(both[0])}, recorded {sorted(both[1])}")
