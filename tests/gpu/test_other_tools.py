"""Other profilers keep working in the same process, and both record everything."""

import glob
import shutil
import sys

import pytest


def nsys():
    found = shutil.which("nsys") or max(
        glob.glob("/opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys"), default=None
    )
    return found or pytest.skip("Nsight Systems is not installed")


def test_compute_sanitizer(gpu):
    run = gpu.record("compute-sanitizer", gpu.build("examples/basics/churn.cu"))
    assert "ERROR SUMMARY: 0 errors" in run.process.stdout
    assert (run.report()["events"], run.report()["warnings"]) == (28, [])


def test_nsight_systems(gpu):
    run = gpu.record(nsys(), "profile", "-t", "cuda", "-o", "profile", gpu.build("examples/basics/churn.cu"))
    assert run.says()["wrong"] == 0
    assert any(profile.stat().st_size > 0 for profile in gpu.folder.glob("profile.*"))
    # Its helper process outlives it a little, and so does the recorder, which holds this lock.
    assert gpu.run("flock", "--shared", run.trace, "true").returncode == 0
    assert (run.report()["events"], run.report()["warnings"]) == (28, [])


PROFILED = """
import torch
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
    torch.ones(1 << 24, device="cuda")
kept = [torch.ones(1 << 25, device="cuda") for _ in range(5)]
print("segments:", torch.cuda.memory_stats()["segment.all.allocated"])
"""


def test_the_cupti_route_is_never_silently_short_beside_torch_profiler(gpu):
    run = gpu.record(sys.executable, "-c", PROFILED, options=["--capture", "cupti"])
    report, missing = run.report(), run.says()["segments"] - run.heap("driver")["allocs"]
    assert 0 <= missing <= report["lost_events"]
    assert report["complete"] or any("CUPTI" in warning for warning in report["warnings"])
