"""The tier that needs a GPU. It runs the prebuilt binary in dist/, which `prepare` puts there."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("GPUHEAP_TOP", ROOT / "dist/gpuheap-top"))
HEADERS = sorted([*ROOT.glob("examples/**/*.h"), *ROOT.glob("tests/**/*.h")])
WORK = Path(tempfile.gettempdir()) / f"gpuheap-top-tests-{os.getuid()}"
WORK.mkdir(exist_ok=True)
KEEP = os.environ.get("GPUHEAP_TOP_KEEP") and Path(os.environ["GPUHEAP_TOP_KEEP"])
if KEEP:
    KEEP.mkdir(parents=True, exist_ok=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: reads the whole card's figures, so no other test may run beside it")


def run(*command, timeout=120, env=None, **options):
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        check=False,
        **options,
    )


@dataclass
class Recording:
    trace: Path
    process: subprocess.CompletedProcess

    def report(self, at="end"):
        done = run(BINARY, "report", self.trace, "--format", "json", *(["--at", at] if at else []))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def heap(self, kind, at="end"):
        (heap,) = (heap for heap in self.report(at)["heaps"] if heap["kind"] == kind)
        return heap

    def says(self):
        """The program's own figures: its output lines of the form `NAME: INTEGER`."""
        pairs = (line.rpartition(": ") for line in self.process.stdout.splitlines())
        return {name: int(value) for name, _, value in pairs if value.lstrip("-").isdigit()}


class Gpu:
    root = ROOT
    binary = BINARY

    def __init__(self, folder, alone):
        self.folder, self.alone, self.lock = folder, alone, None

    def build(self, source, *flags):
        """Compiles a file of the repository with nvcc, once for all tests."""
        source = ROOT / source
        # A header may change under the same name, be it the repository's or one that a flag names.
        inputs = [source, *HEADERS, *(flag for flag in flags if isinstance(flag, Path) and flag.is_file())]
        key = hashlib.sha256(repr((flags, [path.read_bytes() for path in inputs])).encode()).hexdigest()[:16]
        program = WORK / key / source.stem
        program.parent.mkdir(exist_ok=True)
        with open(program.parent / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                done = run("nvcc", source.relative_to(ROOT), "-o", program, *flags, timeout=300, cwd=ROOT)
                assert done.returncode == 0, done.stderr
        return program

    def run(self, *command, **options):
        """Runs anything that uses the card. The first use takes this test's turn at it."""
        if not self.lock:
            self.lock = open(WORK / "card", "w")  # noqa: SIM115 (held until the test ends)
            fcntl.flock(self.lock, fcntl.LOCK_EX if self.alone else fcntl.LOCK_SH)
        return run(*command, **{"cwd": self.folder, **options})

    def record(self, *command, options=(), status=0, keep=None, **run_options):
        """Records a command. With `keep`, the trace is copied to that name in $GPUHEAP_TOP_KEEP, if set."""
        trace = self.folder / f"{len(list(self.folder.glob('*.ghtrace')))}.ghtrace"
        process = self.run(BINARY, "record", "-o", trace, *options, "--", *command, **run_options)
        recording = self.recording(trace, process, keep)
        assert process.returncode == status, process.stdout + process.stderr
        return recording

    def recording(self, trace, process=None, keep=None):
        if keep and KEEP and trace.exists():
            shutil.copy(trace, KEEP / f"{keep}.ghtrace")
        return Recording(trace, process)


@pytest.fixture
def gpu(request, tmp_path):
    gpu = Gpu(tmp_path, alone=bool(request.node.get_closest_marker("alone")))
    yield gpu
    if gpu.lock:
        gpu.lock.close()
