//! Too long for every run: `cargo test --release --test cli -- --ignored --nocapture soak`

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Scratch, TRACE, assert_has, eventually, heaps, succeeded};

const PROCESSES: u64 = 8;
const PAIRS: u64 = 12_500_000;

fn resident_kib(pid: rustix::process::Pid) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    Some(sizes.split(' ').nth(1)?.parse::<u64>().ok()? * 4).filter(|&size| size > 0)
}

#[test]
#[ignore = "200 million events"]
fn totals_are_exact_and_memory_is_flat() {
    let (scratch, start) = (Scratch::new(), Instant::now());
    let mut record = scratch.recording("flood", &[&PROCESSES.to_string(), &PAIRS.to_string()]);
    let launcher = record.stdout(Stdio::piped()).spawn().unwrap();
    let (recorder, mut sizes) = (eventually(|| scratch.recorder()), Vec::new());
    while let Some(size) = resident_kib(recorder) {
        sizes.push(size);
        std::thread::sleep(Duration::from_millis(200));
    }
    let output = succeeded(launcher.wait_with_output().unwrap());
    let (first_half, second_half) = sizes.split_at(sizes.len() / 2);
    let [early, late] = [first_half, second_half].map(|half| *half.iter().max().unwrap());
    println!("{:?}; the recorder held {early} KiB, then {late} KiB", start.elapsed());
    assert!(late < early + early / 10);

    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let figures: Vec<u64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        assert!(figures[2] < figures[1] + 1024 && figures[2] < 32 << 10, "a program's KiB: {line}");
    }
    let report = scratch.report(TRACE, "end");
    assert_has(
        &report,
        json!({ "events": 2 * PROCESSES * PAIRS, "lost_events": 0, "complete": true }),
    );
    for heap in heaps(&report, "pool") {
        assert_has(heap, json!({ "allocs": PAIRS, "frees": PAIRS, "live_blocks": 0 }));
    }
}
