"""What capture costs on a real GPU, beside its peers: python3 benches/capture/run.py [NAME]...

It runs dist/gpuheap-top (see tests/gpu/prepare). Variants take turns, pinned to the same cores, and each figure is a
median. A run that loses an event is an error.
"""

import glob
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
BINARY = str(HERE.parents[1] / "dist/gpuheap-top")
BUNDLED_NSYS = glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys")
NSYS = shutil.which("nsys") or max(BUNDLED_NSYS, default="nsys")
TRACE = "bench.ghtrace"
TOOL = [BINARY, "record", "--force", "-o", TRACE]
PIN = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[-2:]))]

Figures = dict[str, float]
Samples = dict[str, list[float]]


def run(command: list[str]) -> Figures:
    """The `NAME: NUMBER` lines of the output; `clock` becomes the time since the start."""
    start = time.monotonic_ns()
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    pairs = (line.partition(": ") for line in output.splitlines())
    figures = {name: float(value) for name, _, value in pairs if value.replace(".", "", 1).isdigit()}
    if "clock" in figures:
        figures["start-up"] = figures.pop("clock") - start
    if command[0] == BINARY:
        report = json.loads(subprocess.check_output([BINARY, "report", TRACE, "--format", "json"]))
        if not report["complete"]:
            sys.exit(f"{command} lost events: {report['warnings']}")
    return figures


def compare(rounds: int, **variants: list[str]) -> dict[str, Samples]:
    seen: dict[str, Samples] = {variant: defaultdict(list) for variant in variants}
    for _ in range(rounds):
        for variant, command in variants.items():
            for name, value in run(command).items():
                seen[variant][name].append(value)
    return seen


def medians(samples: Samples) -> Figures:
    return {name: statistics.median(values) for name, values in samples.items()}


def show(what: str, base: float, **others: float) -> None:
    added = ", ".join(f"{name} {value - base:+,.0f} ns ({value / base - 1:+.1%})" for name, value in others.items())
    print(f"{what}: {base:,.0f} ns untraced; {added}", flush=True)


def native(program: list[str], rounds: int, **others: list[str]) -> None:
    seen = compare(rounds, base=program, default=[*TOOL, "--", *program], **others)
    for what, base in seen.pop("base").items():
        # On a busy host this spread exceeds what a tool adds, and the figures mean nothing.
        print(f"{what}: untraced runs took {min(base):,.0f} to {max(base):,.0f} ns")
        show(what, statistics.median(base), **{name: medians(samples)[what] for name, samples in seen.items()})


def kernels() -> None:
    figures = medians(compare(3, both=[*TOOL, "--", *PIN, "./kernels"])["both"])
    for what, traced in figures.items():
        if base := figures.get(f"untraced {what}"):
            show(what, base, default=traced)


def memory() -> None:
    for program in ["./resident"], [sys.executable, f"{HERE}/resident.py"]:
        seen = compare(1, base=program, default=[*TOOL, "--", *program])
        for what, base in medians(seen["base"]).items():
            added = medians(seen["default"])[what] - base
            print(f"{what}: {base / 1024:,.1f} MiB untraced; default {added / 1024:+,.1f} MiB", flush=True)


def main() -> None:
    outputs = {name: ["-lcuda", "-o", name] for name in ("kernels", "resident")}
    outputs |= {"calls": ["-o", "calls"], "churn": ["-cubin"]}
    builds = [["nvcc", "-O2", "-arch=native", f"{HERE}/{name}.cu", *flags] for name, flags in outputs.items()]
    if any([compiler.wait() for compiler in [subprocess.Popen(build) for build in builds]]):
        sys.exit("the benchmarks did not compile")
    nsys = [NSYS, "profile", "-t", "cuda", "--cuda-memory-usage=true", "--force-overwrite=true", "-o", "peer"]
    one, sixteen = [*PIN, "./calls", "1"], ["./calls", "16"]
    benchmarks = {
        "pair": lambda: native(one, 7, no_stacks=[*TOOL, "--stacks", "none", "--", *one], nsys=[*nsys, *one]),
        "kernels": kernels,
        "start": lambda: native(["./calls"], 11),
        "threads": lambda: native(sixteen, 5, spinning_300_ns=[*sixteen, "300"]),
        "tensors": lambda: subprocess.run([sys.executable, HERE / "tensors.py", BINARY], check=True),
        "memory": memory,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
