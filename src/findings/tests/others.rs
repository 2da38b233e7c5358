use super::*;

fn stranded() -> (Run, Vec<u64>) {
    let mut run = Run::new();
    let line = run.line(1);
    let blocks: Vec<_> = (0..1024).map(|_| run.alloc(line, 64 << 10)).collect();
    let (kept, gone): (Vec<_>, Vec<_>) =
        blocks.iter().partition(|&&block| block.is_multiple_of(2 * MIB));
    gone.into_iter().for_each(|block| run.free(block));
    (run, kept)
}

#[test]
fn pinned_at_the_end_also_after_the_teardown() {
    let (mut run, kept) = stranded();
    let live = run.only(Kind::Pinned);
    assert_eq!((live.bytes, live.count, live.site.as_deref()), (62 * MIB, 32, Some("app.cu:1")));
    run.event(Fact::Teardown { process: run.process });
    kept.into_iter().for_each(|key| run.event(Fact::Released { heap: run.heap, key }));
    run.event(Fact::Ended { process: run.process });
    assert_eq!(run.only(Kind::Pinned), live);
}

#[test]
fn pinned_at_a_rest_but_not_in_passing() {
    let [rested, passed] = [200 * MILLISECOND, 0].map(|rest| {
        let (mut run, kept) = stranded();
        run.time += rest;
        kept.into_iter().for_each(|block| run.free(block));
        run
    });
    assert_eq!(rested.only(Kind::Pinned).bytes, 62 * MIB);
    passed.is_healthy();
}

#[test]
fn a_segment_that_each_step_fills_again_is_not_pinned() {
    let mut run = Run::torch();
    let line = run.python(1, &["<module>"]);
    let start = run.segment(line, 512 * MIB);
    for _ in 0..5 {
        let small = run.place(line, start, 2 * MIB);
        run.time += 2000 * MILLISECOND;
        let large = run.place(line, start + 2 * MIB, 500 * MIB);
        run.free(large);
        run.time += 2000 * MILLISECOND;
        run.free(small);
    }
    run.is_healthy();
}

#[test]
fn a_free_that_waits_is_a_stall_also_when_it_was_overtaken() {
    for overtaken in [false, true] {
        let mut run = Run::new();
        let line = run.line(7);
        let block = run.alloc(StackId::NONE, MIB);
        let call = Call { duration: Some(202 * MILLISECOND), ..run.call(Api::CudaFree, line) };
        run.free_by(block, Call { duration: call.duration.filter(|_| !overtaken), ..call });
        if overtaken {
            run.event(Fact::Returned { heap: run.heap, requested: MIB, error: 0, call });
        }
        says(
            &run.only(Kind::Stall),
            "cudaFree of 1 MiB at app.cu:7 took 202 ms: it was waiting for the device",
        );
    }
}

#[test]
fn first_calls_and_huge_ones_are_slow_without_being_stalls() {
    let mut run = Run::new();
    let call = |api, milliseconds| Call {
        api,
        duration: Some(milliseconds * MILLISECOND),
        ..Call::default()
    };
    let (heap, used) = (run.heap, 70 * GIB);
    run.event(Action::Alloc(Alloc {
        heap,
        key: 1 << 40,
        requested: used,
        used,
        call: call(Api::CudaMalloc, 3000),
        ..Alloc::default()
    }));
    run.free_by(1 << 40, call(Api::CudaFree, 200));
    run.is_healthy();
}

#[test]
fn churn_counts_the_calls_that_a_cache_would_save() {
    let repeated = |rounds| {
        let mut run = Run::new();
        let line = run.line(3);
        for _ in 0..rounds {
            let block = run.alloc(line, MIB);
            run.free(block);
        }
        run
    };
    let churn = repeated(500).only(Kind::Churn);
    assert_eq!(
        (churn.count, churn.time, churn.site.as_deref()),
        (499, Some(998 * 500), Some("app.cu:3"))
    );
    repeated(14).is_healthy();
}

#[test]
fn bad_frees_are_misuses_before_any_gap() {
    let with = |error, lost: bool| {
        let mut run = Run::new();
        let block = run.alloc(StackId::NONE, MIB);
        let later: Vec<_> = (0..40).map(|_| run.alloc(StackId::NONE, 512)).collect();
        run.free(block);
        later.into_iter().for_each(|later| run.free(later));
        if lost {
            run.event(Fact::Lost { process: run.process, count: 3 });
        }
        let call = run.call(Api::CudaFree, StackId::NONE);
        (0..3).for_each(|_| {
            run.event(Fact::BadFree(BadFree { heap: run.heap, address: block, error, call }))
        });
        run
    };
    says(&with(1, false).only(Kind::BadFree), "a double free. It happened 3 times.");
    with(1, true).is_healthy();
    with(709, false).is_healthy();
}

#[test]
fn a_null_in_a_kernel_is_told_with_the_fill_and_a_limit_although_the_context_died() {
    let mut run = Run::with(HeapKind::Kernel, Layout::Arena);
    let heap = run.heap;
    let kernel = run.history.kernel(KernelInfo { name: "grow".into(), ..KernelInfo::default() });
    let kernels = run.history.kernel_set(vec![kernel]);
    run.event(Fact::Reserved { heap, bytes: 8 * MIB });
    (0..6).for_each(|_| _ = run.alloc(StackId::NONE, MIB));
    run.is_healthy();

    let call = Call {
        caller: Caller::Gpu(GpuThread { grid: 1, block: 3, thread: 7, kernels }),
        ..Call::default()
    };
    (0..4).for_each(|_| {
        run.event(Fact::Failed(Failure {
            heap,
            requested: MIB,
            error: 2,
            call,
            ..Failure::default()
        }))
    });
    run.event(Fact::Cleared { heap });
    let found = run.only(Kind::KernelHeap);
    says(
        &found,
        "NULL in kernel grow (block 3, thread 7). In that launch blocks filled 6 MiB of its 8 MiB (75.0%). 4 of 10",
    );
    says(&found, "a lower bound");
    let limit: u64 = found.setting.unwrap().rsplit('=').next().unwrap().parse().unwrap();
    assert!((10 * MIB..20 * MIB).contains(&limit));
}

#[test]
fn failures_come_first_and_the_rest_by_their_share() {
    let (mut run, _) = stranded();
    let block = run.alloc(StackId::NONE, 2 * MIB);
    run.time += 10_000 * MILLISECOND;
    run.free_by(
        block,
        Call { duration: Some(100 * MILLISECOND), ..run.call(Api::CudaFree, StackId::NONE) },
    );
    run.fail(StackId::NONE, 2 * CARD);
    let kinds: Vec<_> = run.findings().iter().map(|finding| finding.kind).collect();
    assert_eq!(kinds, [Kind::Oom, Kind::Pinned, Kind::Stall]);
}

#[test]
fn the_fill_at_a_null_is_the_highest_of_its_own_launch() {
    let mut run = Run::with(HeapKind::Kernel, Layout::Arena);
    let heap = run.heap;
    let of = |grid| Call {
        caller: Caller::Gpu(GpuThread { grid, ..GpuThread::default() }),
        ..Call::default()
    };
    let alloc = |run: &mut Run, grid, key, used| {
        let (requested, call) = (used, of(grid));
        run.event(Action::Alloc(Alloc {
            heap,
            key,
            handle: false,
            requested,
            used,
            stream: 0,
            call,
        }));
    };
    run.event(Fact::Reserved { heap, bytes: 8 * MIB });
    alloc(&mut run, 1, GIB, 7 * MIB);
    run.free_by(GIB, of(1));
    let call = of(2);
    run.event(Fact::Failed(Failure { heap, requested: MIB, error: 2, call, ..Failure::default() }));
    alloc(&mut run, 2, GIB, 6 * MIB);
    let fullest = run.time;
    run.free_by(GIB, of(2));
    alloc(&mut run, 3, GIB, 7 * MIB);
    run.event(Fact::Cleared { heap });
    alloc(&mut run, 2, GIB, 7 * MIB);
    let found = run.only(Kind::KernelHeap);
    says(&found, "filled 6 MiB of its 8 MiB");
    assert_eq!(found.moment.time, fullest);
    assert_eq!(run.history.sink.summary.default_moment(), found.moment, "where the view opens");
}
