"""Several processes in one trace, each with a ledger that adds up."""

import sys

import pytest

MIB = 1 << 20


def assert_reconciled(report, processes):
    assert len({ledger["pid"] for ledger in report["ledgers"]}) == processes
    for ledger in report["ledgers"]:
        (context,) = (row for row in ledger["rows"] if row["name"] == "context")
        assert context["bytes"] > 100 * MIB
        assert context["site"]
        assert abs(ledger["unexplained"]) < 0.02 * ledger["total"], ledger


def test_each_worker_pays_for_a_context(gpu):
    assert_reconciled(gpu.record(gpu.build("examples/processes/workers.cu", "-g"), keep="workers").report(), 5)


@pytest.mark.alone
def test_processes_that_follow_each_other_never_share_the_card(gpu):
    program = gpu.build("examples/basics/strand.cu", "-g")
    report = gpu.record("sh", "-c", '"$0" && "$0" && "$0"', program).report()
    assert_reconciled(report, 3)
    for ledger in report["ledgers"]:
        assert ledger["other_processes"] < ledger["total"], ledger


@pytest.mark.alone
def test_torchrun_with_data_loaders(gpu):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--nproc-per-node", 2]
    run = gpu.record(*torchrun, gpu.root / "examples/processes/ranks.py", keep="ranks")
    report = run.report()
    assert {str(heap["pid"]): heap["allocs"] for heap in report["heaps"] if heap["kind"] == "torch"} == run.says()
    assert_reconciled(report, 2)


@pytest.mark.parametrize("settings", ["", "expandable_segments:True"], ids=["default", "expandable"])
def test_the_peak_of_two_ranks_holds_no_segment(gpu, settings):
    program = gpu.root / "tests/gpu/busy_ranks.py"
    run = gpu.record(sys.executable, program, env={"PYTORCH_CUDA_ALLOC_CONF": settings})
    says = run.says()
    # The busy rank's small tensor need not be live at the same instant.
    assert says["busy"] + says["flushing"] - run.report()["peak_used"] in (0, 512)
