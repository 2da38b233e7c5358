use super::*;

/// Leaks 8 MiB at line 2 in the first steps of a loop.
fn leaking(mut run: Run, leaky_steps: u32, steps: u32) -> (Run, Vec<u64>) {
    let (temporary, kept) = (run.line(1), run.line(2));
    let mut blocks = Vec::new();
    for step in 0..steps {
        run.work(temporary);
        blocks.extend((step < leaky_steps).then(|| run.alloc(kept, 8 * MIB)));
    }
    (run, blocks)
}

#[test]
fn a_site_that_keeps_growing_is_told_with_its_rate() {
    let leak = leaking(Run::new(), 50, 50).0.only(Kind::Leak);
    assert_eq!((leak.site.as_deref(), leak.bytes, leak.count), (Some("app.cu:2"), 400 * MIB, 50));
    says(&leak, "8 MiB per step and 400 MiB per second");
}

#[test]
fn a_leak_may_stop_before_the_end_but_warm_up_is_none() {
    assert_eq!(leaking(Run::new(), 40, 100).0.only(Kind::Leak).bytes, 320 * MIB);
    leaking(Run::new(), 12, 60).0.is_healthy();
    leaking(Run::new(), 30, 1000).0.is_healthy();
}

#[test]
fn an_interpreters_exit_hides_no_leak_but_a_programs_own_clean_up_does() {
    let [python, native] = [Run::torch(), Run::new()].map(|run| {
        let (mut run, blocks) = leaking(run, 50, 50);
        blocks.into_iter().for_each(|block| run.free(block));
        run
    });
    says(&python.only(Kind::Leak), "kept until");
    native.is_healthy();
}

#[test]
fn a_loop_that_only_leaks_is_told_from_weights_by_its_pace() {
    let paced = |pause, rest| {
        let mut run = Run::new();
        let line = run.line(2);
        for _ in 0..40 {
            run.alloc(line, 8 * MIB);
            run.time += pause;
        }
        run.time += rest;
        run.event(Fact::Ended { process: run.process });
        run
    };
    assert_eq!(paced(10 * MILLISECOND, 0).only(Kind::Leak).count, 40);
    paced(0, 0).is_healthy();
    paced(10 * MILLISECOND, 5000 * MILLISECOND).is_healthy();
}

#[test]
fn weights_that_are_loaded_through_a_staging_buffer_are_none() {
    let (mut run, _) = leaking(Run::new(), 48, 48);
    let inference = run.line(3);
    (0..80).for_each(|_| run.work(inference));
    run.is_healthy();
}

#[test]
fn a_sawtooth_and_a_queue_are_none() {
    for (steps, most, goes) in [(95, 30, 30), (59, 30, 30), (70, 50, 1), (99, 40, 30)] {
        let mut run = Run::new();
        let (temporary, kept) = (run.line(1), run.line(2));
        let mut blocks = Vec::new();
        for _ in 0..steps {
            run.work(temporary);
            blocks.push(run.alloc(kept, 8 * MIB));
            if blocks.len() == most {
                blocks.drain(..goes).for_each(|block| run.free(block));
            }
        }
        run.is_healthy();
    }
}

#[test]
fn random_lifetimes_are_none() {
    for seed in 0..50 {
        let (mut run, mut random) =
            (Run::with(HeapKind::Pool, Layout::Sampled), fastrand::Rng::with_seed(seed));
        let (line, mut blocks) = (run.line(1), Vec::new());
        for _ in 0..2000 {
            match random.bool() || blocks.is_empty() {
                true => blocks.push(run.alloc(line, MIB)),
                false => run.free(blocks.swap_remove(random.usize(..blocks.len()))),
            }
        }
        run.is_healthy();
    }
}

#[test]
fn the_layers_of_one_pass_are_no_steps_but_a_loop_around_the_model_is() {
    let through_the_model = |loop_outside: bool| {
        let mut run = Run::torch();
        let within = ["forward", "_call_impl", "forward", "<module>"];
        let (temporary, kept, batch) =
            (run.python(1, &within), run.python(2, &within), run.python(3, &["<module>"]));
        for _ in 0..48 {
            run.work(if loop_outside { batch } else { temporary });
            run.alloc(kept, 8 * MIB);
        }
        run
    };
    through_the_model(false).is_healthy();
    assert_eq!(through_the_model(true).only(Kind::Leak).site.unwrap(), "train.py:2");
}

#[test]
fn growth_inside_a_model_has_a_figure_per_step_only_if_its_steps_are_the_loops() {
    // Keeping every layer's output, as a stored graph does, and only the last one's.
    for (kept_layers, has_batch, per_step) in
        [(24, true, "by 384 MiB per second"), (1, false, " 8 MiB per step")]
    {
        let mut run = Run::torch();
        let (layer, batch) = (run.python(2, &["forward", "forward"]), run.python(3, &["<module>"]));
        let temporary = run.python(1, &["forward", "forward"]);
        for _ in 0..40 {
            if has_batch {
                run.work(batch);
            }
            for depth in 0..24 {
                run.work(temporary);
                let output = run.alloc(layer, 8 * MIB);
                if depth < 24 - kept_layers {
                    run.free(output);
                }
            }
        }
        says(&run.only(Kind::Leak), per_step);
    }
}

#[test]
fn state_for_each_of_a_models_tensors_is_none() {
    let mut run = Run::torch();
    let (temporary, state) = (run.python(1, &["update"]), run.python(2, &["update"]));
    for size in [8 * MIB, 4096].repeat(20) {
        run.work(temporary);
        run.alloc(state, size);
    }
    run.is_healthy();
}

#[test]
fn a_heaps_leak_is_not_told_again_for_its_segments() {
    let mut run = Run::torch();
    let (temporary, kept) = (run.python(1, &["<module>"]), run.python(2, &["<module>"]));
    for _ in 0..30 {
        run.work(temporary);
        let start = run.segment(kept, 64 * MIB);
        run.place(kept, start, 64 * MIB);
    }
    assert_eq!(run.only(Kind::Leak).heap, run.heap);
}

#[test]
fn blocks_that_each_reset_takes_along_are_none() {
    let mut run = Run::with(HeapKind::Custom, Layout::Exact);
    let (temporary, kept) = (run.line(1), run.line(2));
    for _ in 0..40 {
        run.work(temporary);
        run.alloc(kept, 8 * MIB);
        run.event(Fact::Cleared { heap: run.heap });
    }
    run.is_healthy();
}

#[test]
fn none_is_raised_after_a_gap() {
    let (mut run, _) = leaking(Run::new(), 50, 50);
    run.event(Fact::Lost { process: run.process, count: 1 });
    run.is_healthy();
}
