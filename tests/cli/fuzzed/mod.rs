//! The targets of `fuzz/`, on a few seeded inputs, and traces that were made to do harm.

mod limits;
mod targets;
mod unsealed;

use std::fs;

use gpuheap_top::trace::Trace;

use crate::support::{Scratch, source};

/// As LEB128.
const HUGE: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\x7f";
const LARGEST: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";

#[test]
fn a_trace_with_sound_checksums_and_any_number_changed_gets_a_report_or_a_refusal() {
    let rounds = std::env::var("PROPTEST_CASES").map_or(40, |rounds| rounds.parse().unwrap());
    let (mut random, mut reported) = (fastrand::Rng::with_seed(3), [0, 0]);
    for name in ["workers", "cases/pinned-segment", "cases/graph-leak", "cases/bad-frees"] {
        let trace = Trace::open(&source(&format!("traces/{name}.ghtrace"))).unwrap();
        let sound = unsealed::with_caches(&trace);
        assert!(targets::trace(&sound));
        for _ in 0..rounds {
            let mut changed = sound.clone();
            for _ in 0..random.usize(1..4) {
                let numbers =
                    [HUGE, LARGEST, b"\xff\xff\xff\xff\x0f", &[0], &[1], &[random.u8(..128)]];
                let at = random.usize(..changed.len());
                changed.splice(at..=at, random.choice(numbers).unwrap().iter().copied());
            }
            reported[usize::from(targets::trace(&changed))] += 1;
        }
    }
    assert!(reported[0] > 0 && reported[1] > 0, "{reported:?}");
}

#[test]
fn the_targets_for_images_reach_the_end() {
    assert!(targets::fatbin(targets::FATBIN) && targets::cubin(targets::LINKED));
    assert!(!targets::fatbin(&targets::FATBIN[..99]) && !targets::cubin(&targets::LINKED[..99]));
}

/// Or the fuzzer would never get past the first checksum.
#[test]
fn a_trace_that_is_unsealed_and_sealed_again_is_the_same() {
    let (scratch, file) = (Scratch::new(), source("traces/workers.ghtrace"));
    let resealed = unsealed::seal(&unsealed::unseal(&fs::read(&file).unwrap()));
    fs::write(scratch.path("resealed"), resealed).unwrap();
    assert_eq!(scratch.report("resealed", "end"), scratch.report(file.to_str().unwrap(), "end"));
}
