use super::*;
use crate::findings::Verdict;

/// A capped heap of one 1 GiB segment, full of 16 MiB blocks from line 1.
fn tiled() -> (Run, Vec<u64>) {
    let mut run = Run::torch();
    let tile = run.python(1, &["<module>"]);
    run.event(Fact::Cap { heap: run.heap, bytes: GIB });
    let start = run.segment(tile, GIB);
    let tiles = (0..64).map(|at| run.place(tile, start + at * 16 * MIB, 16 * MIB)).collect();
    (run, tiles)
}

#[track_caller]
fn refused(mut run: Run, size: u64, verdict: Verdict) -> Finding {
    let line = run.python(9, &["<module>"]);
    run.fail(line, size);
    let oom = run.only(Kind::Oom);
    assert_eq!(
        (oom.verdict, oom.bytes, oom.site.as_deref()),
        (Some(verdict), size, Some("train.py:9")),
        "{oom:#?}"
    );
    oom
}

fn sample(run: &mut Run, process_used: Option<u64>, device_used: u64) {
    run.event(Fact::Sampled(DeviceSample {
        process: run.process,
        device: 0,
        device_used,
        process_used,
    }));
}

#[test]
fn fragmented_names_the_blocks_in_the_way() {
    let (mut run, tiles) = tiled();
    tiles.into_iter().step_by(2).for_each(|tile| run.free(tile));
    let oom = refused(run, 64 * MIB, Verdict::Fragmented);
    says(
        &oom,
        "512 MiB free of the 1 GiB that it held under a cap of 1 GiB, but its largest hole was 16 MiB",
    );
    assert_eq!((oom.culprits[0].label(), oom.culprits[0].bytes), ("train.py:1", 512 * MIB));
}

#[test]
fn pending_whether_or_not_the_allocator_waited_before_it_gave_up() {
    for waited in [false, true] {
        let (mut run, tiles) = tiled();
        let heap = run.heap;
        for &key in &tiles[..4] {
            run.event(Action::Free(Free { heap, key, pending: true, call: Call::default() }));
        }
        tiles[..4]
            .iter()
            .filter(|_| waited)
            .for_each(|&key| run.event(Action::Reusable { heap, key }));
        says(&refused(run, 64 * MIB, Verdict::Pending), "64 MiB was already freed");
    }
}

#[test]
fn pending_bytes_that_would_not_have_helped_are_not_blamed() {
    let (mut run, tiles) = tiled();
    run.event(Action::Free(Free {
        heap: run.heap,
        key: tiles[3],
        pending: true,
        call: Call::default(),
    }));
    refused(run, 64 * MIB, Verdict::Full);
}

#[test]
fn other_stream() {
    let (mut run, tiles) = tiled();
    tiles[..8].iter().for_each(|&tile| run.free(tile));
    run.stream = 0x70;
    says(
        &refused(run, 64 * MIB, Verdict::OtherStream),
        "128 MiB that fits, but it belongs to the default stream",
    );
}

#[test]
fn full_is_judged_at_the_failure_and_not_at_the_end() {
    let (mut run, tiles) = tiled();
    sample(&mut run, Some(GIB), 40 * GIB);
    run.fail(StackId::NONE, 64 * MIB);
    tiles.into_iter().for_each(|tile| run.free(tile));
    let oom = run.only(Kind::Oom);
    assert_eq!(oom.verdict, Some(Verdict::Full));
    says(&oom, "Largest: train.py:1 (1 GiB)");
}

#[test]
fn held_by_another_process_also_where_pids_cannot_be_matched() {
    for process_used in [Some(0), None] {
        let mut run = Run::new();
        sample(&mut run, process_used, 70 * GIB);
        says(&refused(run, 20 * GIB, Verdict::HeldElsewhere), "70 GiB by other processes");
    }
}

#[test]
fn held_by_another_process_that_is_recorded_too() {
    for process_used in [Some(0), None] {
        let mut run = Run::new();
        let process = run.history.process(ProcessInfo::default());
        let uuid = Some("card".into());
        run.history.define(Definition::Device(DeviceInfo {
            process,
            uuid,
            ..DeviceInfo::default()
        }));
        run.heap =
            run.history.heap(HeapInfo::new(process, 0, HeapKind::Driver, Layout::Pages(2 * MIB)));
        run.alloc(StackId::NONE, 70 * GIB);
        run.heap = run.driver;
        sample(&mut run, process_used, 70 * GIB);
        says(&refused(run, 20 * GIB, Verdict::HeldElsewhere), "70 GiB by other processes");
    }
}

#[test]
fn held_by_a_pool_whose_inside_is_not_visible() {
    let mut run = Run::torch();
    let (function, library) =
        ("tsl::BFCAllocator::Extend".into(), Some("/opt/xla_cuda_plugin.so".into()));
    let slab = run.stack([Frame { function, library, ..Frame::default() }]);
    run.on_driver(|run| run.alloc(slab, 60 * GIB));
    says(&refused(run, 40 * GIB, Verdict::HeldElsewhere), "60 GiB by XLA's pool");
}

#[test]
fn a_context_is_not_elsewhere() {
    let mut run = Run::new();
    let (process, row, stack) = (run.process, LedgerRow::Context, StackId::NONE);
    run.event(Fact::Charged(Charge {
        process,
        device: 0,
        row,
        bytes: 600 << 20,
        stack,
        kernel: None,
    }));
    run.alloc(stack, 79 * GIB);
    sample(&mut run, Some(79 * GIB + 600 * MIB), 79 * GIB + 600 * MIB);
    refused(run, GIB, Verdict::Full);
}

#[test]
fn unknown_where_the_source_has_no_size() {
    refused(Run::with(HeapKind::Rmm, Layout::Unknown), GIB, Verdict::Unknown);
}

#[test]
fn a_retry_that_recovers_is_a_stall_and_one_that_fails_is_one_oom() {
    let mut run = Run::torch();
    let line = run.python(9, &["<module>"]);
    let mut cached = (run.segment(line, 50 * GIB), 50 * GIB);
    for size in [60 * GIB, 70 * GIB] {
        run.on_driver(|run| run.fail(line, size));
        run.release(cached.0, cached.1);
        cached = (run.segment(line, size), size);
        run.place(line, cached.0, size);
        run.free(cached.0);
    }
    let stall = run.only(Kind::Stall);
    assert_eq!((stall.count, stall.bytes, stall.time), (2, 110 * GIB, Some(3000)));

    run.on_driver(|run| run.fail(line, 90 * GIB));
    run.release(cached.0, cached.1);
    run.on_driver(|run| run.fail(line, 90 * GIB));
    run.fail(line, 90 * GIB - 100);
    let found: Vec<_> =
        run.findings().iter().map(|found| (found.kind, found.heap, found.count)).collect();
    assert_eq!(found, [(Kind::Oom, run.heap, 1), (Kind::Stall, run.heap, 2)]);
}

#[test]
fn the_programs_own_call_below_a_nested_heap_is_an_oom() {
    let mut run = Run::torch();
    let (tensor, own) = (run.python(1, &["<module>"]), run.line(5));
    run.segment(tensor, 70 * GIB);
    run.on_driver(|run| run.fail(own, 20 * GIB));
    let start = run.segment(tensor, 2 * MIB);
    run.place(tensor, start, 512);
    let oom = run.only(Kind::Oom);
    assert_eq!((oom.heap, oom.verdict), (run.driver, Some(Verdict::HeldElsewhere)));
    says(&oom, "torch.cuda.empty_cache()");
}

#[test]
fn a_flood_of_failures_is_counted_in_few_findings() {
    let mut run = Run::new();
    let lines: Vec<_> = (1..=100).map(|line| run.line(line)).collect();
    for at in 0..20_000 {
        run.fail(lines[at % 100], CARD + at as u64 + 1);
    }
    let findings = run.findings();
    assert!(findings.len() < 40);
    assert_eq!(findings.iter().map(|oom| oom.count).sum::<u64>(), 20_000);
}
