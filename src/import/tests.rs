//! Mutation fuzzing of the importers, and of what reads their traces. `PROPTEST_CASES` makes it longer.

use clap::ValueEnum;

use super::convert;
use crate::export::{Format, Source};
use crate::whatif::{Plan, WhatIf};

const SNAPSHOT: &[u8] = include_bytes!("../../tests/data/h100-oom.default.pickle");
const LOG: &[u8] = include_bytes!("../../tests/data/h100-rmm.dev0.csv");

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len());
    let from = random.usize(..bytes.len());
    let piece = bytes[from..bytes.len().min(from + random.usize(1..60))].to_vec();
    match random.u8(..8) {
        0 => drop(bytes.splice(at..at, piece)),
        1 => drop(bytes.drain(at..(at + piece.len()).min(bytes.len() - 1))),
        2 => bytes[at] = piece[0],
        3 => bytes[at] = [0, 0x7f, 0xff][random.usize(..3)],
        _ => bytes[at] ^= 1 << random.u8(..8),
    }
}

fn fuzz(sample: &[u8]) {
    let rounds = std::env::var("PROPTEST_CASES").map_or(400, |text| text.parse().unwrap());
    let mut opened = 0;
    for seed in 0..rounds {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), sample.to_vec());
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let Ok(trace) = convert(&bytes[..], "mutant") else { continue };
        let mut whatif = WhatIf::new(trace.catalog(), Plan::Search, None);
        let model = trace.replay(&mut whatif).unwrap();
        assert!(trace.saved_summary().is_some(), "the model gave up on seed {seed}");
        assert_eq!(model.check(), Ok(()), "seed {seed}");
        whatif.finish();
        let (source, formats) =
            (Source { trace: &trace, reached: &|_| {} }, Format::value_variants());
        let format = formats[seed as usize % formats.len()];
        let cut = source.between(trace.end().time / 2, u64::MAX).unwrap();
        Source { trace: &cut, ..source }
            .export(format, None, tempfile::tempfile().unwrap())
            .unwrap();
        opened += 1;
    }
    assert!((rounds / 20..rounds).contains(&opened), "{opened} of {rounds} mutants opened");
}

#[test]
fn a_mutated_snapshot_opens_or_is_refused() {
    fuzz(SNAPSHOT);
}

#[test]
fn a_mutated_log_opens_or_is_refused() {
    fuzz(&LOG[..2000]);
}

#[test]
fn a_snapshot_that_is_cut_anywhere_is_refused() {
    for length in (0..SNAPSHOT.len()).step_by(41) {
        assert!(convert(&SNAPSHOT[..length], "cut").is_err(), "{length}");
    }
}
