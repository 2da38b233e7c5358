"""Unmodified programs, built with no flags."""

import signal

import pytest

MIB = 1 << 20


def test_churn(gpu):
    run = gpu.record(gpu.build("examples/basics/churn.cu"), keep="churn")
    heap, report = run.heap("driver"), run.report()
    assert run.says() == {"wrong": 0}
    assert (heap["allocs"], heap["frees"], heap["peak"]["used"], heap["live_blocks"]) == (14, 14, 32768, 0)
    assert (report["events"], report["complete"], report["warnings"]) == (28, True, [])


def test_strand(gpu):
    heap = gpu.record(gpu.build("examples/basics/strand.cu"), keep="strand").heap("driver")
    assert (heap["used"], heap["stranded"], heap["reserved"]) == (16 * MIB, 496 * MIB, 512 * MIB)


@pytest.mark.alone
@pytest.mark.parametrize("seed", [1, 2])
def test_reserved_is_the_drop_in_free_memory(gpu, seed):
    run = gpu.record(gpu.build("examples/basics/random_sizes.cu"), seed, keep=f"random-sizes-{seed}")
    heap = run.heap("driver")
    assert {"live": heap["live_blocks"], "drop": heap["reserved"]} == run.says()


def test_threads_that_reuse_addresses(gpu):
    run = gpu.record(gpu.build("examples/basics/threads.cu"), keep="threads")
    heap = run.heap("driver")
    assert run.says()["handed over"] > 100
    assert (heap["allocs"], heap["frees"], heap["bad_frees"], heap["live_blocks"]) == (16000, 16000, 0, 0)
    assert heap["latency"]["free"]["count"] == 16000


def test_a_killed_program_keeps_every_call(gpu):
    run = gpu.record(gpu.build("examples/processes/killed.cu"), status=-signal.SIGKILL, keep="killed")
    assert (run.heap("driver")["live_blocks"], run.report()["complete"]) == (1000, True)
