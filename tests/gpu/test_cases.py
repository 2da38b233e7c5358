"""Each program of examples/cases gets the answer in answers.json. `cargo test` checks the same on their traces."""

import json
import shutil
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[2] / "examples/cases"
ANSWERS = json.loads((CASES / "answers.json").read_text())


def command(gpu, program, *args):
    """Its files are named from the folder that it runs in, so that a trace's title is short."""

    def here(path, name):
        shutil.copy(path, gpu.folder / name)
        return f"./{name}"

    if program.endswith(".cu"):
        return [gpu.build(CASES / program, "-g"), *args]
    library = ("-g", "-shared", "-Xcompiler", "-fPIC")
    built = [here(gpu.build(CASES / arg, *library), "extension.so") if arg.endswith(".cu") else arg for arg in args]
    return [sys.executable, here(CASES / program, program), *built]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.alone] * case.get("alone", 0)) for name, case in ANSWERS.items()]
)
def test_case(gpu, name):
    case = ANSWERS[name]
    report = gpu.record(*command(gpu, *case["command"]), keep=name).report(at=None)
    assert report["complete"], report["warnings"]
    # Tests that share the card do hold up each other's driver calls.
    findings = [
        found for found in report["findings"] if gpu.alone or (found["kind"], found["heap"]) != ("stall", "driver")
    ]
    assert len(findings) == len(case["findings"]), findings
    for found, answer in zip(findings, case["findings"], strict=True):
        assert {field: found[field] for field in answer["fields"]} == answer["fields"], found
        for phrase in answer["says"]:
            assert phrase in f"{found['message']} {found['remedy']}"


def test_a_leak_still_shows_at_the_end(gpu):
    run = gpu.record(*command(gpu, *ANSWERS["reference-cycle"]["command"]))
    assert run.heap("torch", "end")["used"] > 1 << 30
