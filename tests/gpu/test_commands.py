"""The commands that use the GPU themselves, and the live view in a real terminal."""

import os
import time
from pathlib import Path

import pytest


def test_doctor(gpu):
    done = gpu.run(gpu.binary, "doctor")
    assert (done.returncode, [line.split()[0] for line in done.stdout.splitlines()]) == (0, ["ok"] * 5), done.stdout


@pytest.mark.alone
def test_the_demo_runs_under_the_live_view(gpu):
    tmux = ["tmux", "-u", "-S", gpu.folder / "tmux"]
    screens = []

    def screen_with(text):
        deadline = time.monotonic() + 60
        while text not in (screen := gpu.run(*tmux, "capture-pane", "-p").stdout):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)
        screens.append(screen)

    command = f"{gpu.binary} demo -o demo.ghtrace; echo status $?; sleep 60"
    gpu.run(*tmux, "new-session", "-d", "-x", 120, "-y", 40, command)
    try:
        screen_with("stranded")
        gpu.run(*tmux, "send-keys", "8")
        screen_with("wave 4")
        for key, text in ("2", "Map"), ("6", "grow_nodes"), ("8", "wave 8"), ("1", "exit"), ("q", "status 0"):
            gpu.run(*tmux, "send-keys", key)
            time.sleep(0.3)
            screen_with(text)
    finally:
        gpu.run(*tmux, "kill-server")
        if kept := os.environ.get("GPUHEAP_TOP_KEEP"):
            Path(kept, "demo-screens.txt").write_text("\n".join(screens))

    run = gpu.recording(gpu.folder / "demo.ghtrace", keep="demo")
    driver, kernel = run.heap("driver"), run.heap("kernel")
    assert driver["stranded"] > 0.25 * driver["reserved"]
    assert (kernel["failed"], run.report()["complete"]) == (0, True)
    assert kernel["allocs"] > kernel["frees"] > 1024
