"""Other profilers keep working in the same process, and both record everything."""

import glob
import shutil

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
