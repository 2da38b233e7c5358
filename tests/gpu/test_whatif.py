"""What-if's predictions from one recording, against real reruns under each setting."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

SETTINGS = [
    "default",
    "max_split_size_mb:64",
    "roundup_power2_divisions:4",
    "expandable_segments:True",
    "garbage_collection_threshold:0.6",
    "max_split_size_mb:128,roundup_power2_divisions:[64:2,>:8],garbage_collection_threshold:0.8",
]


def figures(process):
    assert process.returncode == 0, process.stderr
    return {name: int(value) for name, value in (line.split(": ") for line in process.stdout.splitlines())}


def predict(gpu, recording, config, *options):
    done = gpu.run(gpu.binary, "whatif", recording, "--config", config, "--format", "json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["results"][0]


def check(pairs):
    print(json.dumps(pairs))
    for real, predicted in pairs:
        assert predicted["fits"] is not False
        assert predicted["peak_reserved"] == pytest.approx(real["peak_reserved"], rel=0.01), predicted["config"]
        assert predicted["driver_calls"] == pytest.approx(real["driver_calls"], rel=0.25, abs=2), predicted["config"]


@pytest.mark.parametrize(("workload", "options"), [("experts", []), ("streams", ["--memory", "1280MiB"])])
def test_pytorch_settings(gpu, workload, options):
    def rerun(number):
        script = gpu.root / f"examples/whatif/{workload}.py"
        setting = SETTINGS[number].removeprefix("default")
        env = {"PYTORCH_CUDA_ALLOC_CONF": setting}
        return figures(gpu.run(sys.executable, script, f"{workload}.{number}.pickle", env=env))

    gpu.run("true")  # takes this test's turn at the card before its threads ask for it
    with ThreadPoolExecutor(len(SETTINGS)) as threads:
        reruns = list(threads.map(rerun, range(len(SETTINGS))))
    predictions = [predict(gpu, f"{workload}.0.pickle", setting, *options) for setting in SETTINGS]
    check(list(zip(reruns, predictions, strict=True)))


@pytest.mark.parametrize(("seed", "largest_mib", "live_blocks"), [(11, 4, 300), (12, 64, 50), (13, 1024, 16)])
def test_stream_ordered_pool(gpu, seed, largest_mib, live_blocks):
    program = gpu.build("examples/whatif/pool.cu")
    thresholds = [0, 256 << 20, 2**64 - 1]
    reruns = [
        figures(gpu.run(program, f"pool.{seed}.csv", each, seed, largest_mib, live_blocks)) for each in thresholds
    ]
    predictions = [predict(gpu, f"pool.{seed}.csv", f"async-pool:{each}") for each in thresholds]
    check(list(zip(reruns, predictions, strict=True)))
