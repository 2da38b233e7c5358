use super::*;
use crate::event::{
    Action, Alloc, Call, Definition, Event, Fact, Failure, Free, Layout, ProcessId, Region,
};

const MIB: u64 = 1 << 20;
const HEAP: HeapId = HeapId(0);

fn alloc(key: u64, requested: u64) -> Action {
    Action::Alloc(Alloc { key, requested, used: requested, ..Alloc::default() })
}

fn free(key: u64, pending: bool) -> Action {
    Action::Free(Free { heap: HEAP, key, pending, call: Call::default() })
}

fn region(start: u64, size: u64, pool: u64) -> Action {
    Fact::RegionAdded { heap: HEAP, region: Region { start, size, pool, ..Region::default() } }
        .into()
}

fn predict(config: &str, memory: Option<u64>, actions: &[Action]) -> Prediction {
    let mut catalog = Catalog::default();
    catalog.define(Definition::Heap(HeapInfo::new(
        ProcessId(0),
        0,
        HeapKind::Torch,
        Layout::Regions,
    )));
    let mut whatif = WhatIf::new(&catalog, Plan::Given(vec![config.parse().unwrap()]), memory);
    let mut model = Model::default();
    for action in actions {
        let event = Event { time: 0, action: action.clone() };
        model.play(&[event], &catalog, &mut whatif);
    }
    whatif.finish()[0].predictions[0]
}

fn peak(config: &str, actions: &[Action]) -> u64 {
    predict(config, None, actions).peak_reserved / MIB
}

#[test]
fn configs_are_written_as_they_are_read() {
    for text in [
        "default",
        "buckets:128MiB",
        "async-pool:max",
        "async-pool:0",
        "expandable_segments:True,max_split_size_mb:64,roundup_power2_divisions:4,garbage_collection_threshold:0.6",
    ] {
        let config: Config = text.parse().unwrap();
        assert_eq!(config.to_string(), text);
        assert!(!matches!(config, Config::Torch(_)) || config.advice().parse() == Ok(config));
    }
    for text in [
        "best",
        "buckets:big",
        "max_split_size_mb:8",
        "roundup_power2_divisions:3",
        "expandable:True",
    ] {
        assert!(text.parse::<Config>().is_err(), "{text}");
    }
}

#[test]
fn divisions_may_differ_by_size() {
    let config: TorchConfig = "roundup_power2_divisions:[64:2,>:8]".parse().unwrap();
    assert_eq!([5, 65, 129].map(|size| config.round(size * MIB) / MIB), [6, 96, 144]);
    assert_eq!([0, 513].map(|size| config.round(size)), [512, 1024]);
    assert_eq!(Config::Torch(config).advice().parse(), Ok(Config::Torch(config)));
}

#[test]
fn a_pending_block_is_waited_for_only_at_the_limit() {
    let actions = [alloc(1, 100 * MIB), free(1, true), alloc(2, 100 * MIB)];
    assert_eq!(peak("default", &actions), 200);
    let capped = predict("default", Some(150 * MIB), &actions);
    assert_eq!(
        (capped.peak_reserved, capped.driver_calls, capped.fits),
        (100 * MIB, 3, Some(true))
    );
    assert_eq!(predict("default", Some(90 * MIB), &actions).fits, Some(false));
}

#[test]
fn a_free_that_a_failure_waited_for_does_not_serve_it() {
    let failure =
        Failure { requested: 60 * MIB, error: Failure::OUT_OF_MEMORY, ..Failure::default() };
    let cached = [alloc(1, 100 * MIB), free(1, false), alloc(1, 30 * MIB), alloc(2, 70 * MIB)];
    let waited = [free(2, true), Action::Reusable { heap: HEAP, key: 2 }];
    let fits = |last: Action| {
        predict("default", Some(100 * MIB), &[&cached[..], &waited, &[last]].concat()).fits
    };
    assert_eq!(
        [fits(Fact::Failed(failure).into()), fits(alloc(2, 60 * MIB))],
        [Some(false), Some(true)]
    );
}

#[test]
fn a_private_pool_shares_nothing() {
    let size = 100 * MIB;
    let actions = [
        region(0, size, 7),
        alloc(0, size),
        free(0, false),
        region(size, size, 0),
        alloc(size, size),
    ];
    assert_eq!([peak("default", &actions), peak("expandable_segments:True", &actions)], [200, 200]);
}

#[test]
fn only_the_programs_own_flush_is_replayed() {
    let flush = Action::from(Fact::RegionRemoved { heap: HEAP, start: 0, size: 100 * MIB });
    let history = |before: Action| {
        let first = [before, region(0, 100 * MIB, 0), alloc(0, 100 * MIB), free(0, false)];
        [&first[..], &[flush.clone(), region(0, 120 * MIB, 0), alloc(0, 120 * MIB)]].concat()
    };
    let roomy = |cap| {
        let actions = history(Fact::Cap { heap: HEAP, bytes: cap * MIB }.into());
        predict("default", Some(1000 * MIB), &actions).peak_reserved / MIB
    };
    // Under the tight cap the recorded flush was forced, and with more memory there is none.
    assert_eq!([roomy(500), roomy(150)], [120, 220]);
}

#[test]
fn an_absurd_request_does_not_limit_the_rest_of_the_run() {
    let failure =
        Failure { requested: 1 << 40, error: Failure::OUT_OF_MEMORY, ..Failure::default() };
    let actions = [alloc(1, 512), Fact::Failed(failure).into(), alloc(2, 100 * MIB)];
    let prediction = predict("default", None, &actions);
    assert_eq!((prediction.peak_reserved, prediction.fits), (102 * MIB, Some(false)));
}

#[test]
fn the_bucket_cache_counts_what_bypasses_it() {
    let actions =
        [alloc(1, 900_000), free(1, false), alloc(1, 900_000), alloc(2, 70 * MIB), free(2, false)];
    let prediction = predict("buckets", None, &actions);
    assert_eq!((prediction.peak_reserved, prediction.driver_calls), (917_504 + 70 * MIB, 3));
}

#[test]
fn a_pool_keeps_what_its_threshold_allows() {
    let actions: Vec<_> = (0..10).flat_map(|_| [alloc(1, 256 * MIB), free(1, false)]).collect();
    let calls = |config| predict(config, None, &actions).driver_calls;
    assert_eq!(["async-pool", "async-pool:256MiB", "async-pool:max"].map(calls), [19, 1, 1]);
}

#[test]
fn every_allocator_holds_its_live_bytes_and_no_more_than_its_limit() {
    let limit = 700 * MIB;
    for seed in 0..6 {
        let (mut random, mut actions) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (mut live, mut most) = ([0; 24], 0);
        for _ in 0..600 {
            let key = random.usize(..live.len());
            let bits = random.u32(..26);
            actions.push(if live[key] > 0 {
                free(key as u64, false)
            } else {
                alloc(key as u64, 3 << bits)
            });
            live[key] = if live[key] > 0 { 0 } else { 3 << bits };
            most = most.max(live.iter().sum());
        }
        let kinds = [HeapKind::Torch, HeapKind::Driver];
        for config in
            kinds.into_iter().flat_map(|kind| Config::candidates(kind, TorchConfig::DEFAULT))
        {
            let prediction = predict(&config.to_string(), Some(limit), &actions);
            // An expandable segment is checked against the cap before it is rounded to pages.
            assert!(prediction.peak_reserved < limit + 20 * MIB, "{config}");
            assert!(prediction.peak_reserved >= most || prediction.fits == Some(false), "{config}");
        }
    }
}

#[test]
fn a_search_in_parts_gives_what_a_whole_one_does() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/traces/strand.ghtrace");
    let trace = crate::trace::Trace::open(path.as_ref()).unwrap();
    let search = || WhatIf::new(trace.catalog(), Plan::Search, None);
    let outcome = |mut search: WhatIf| {
        trace.replay(&mut search).unwrap();
        search.finish().pop().unwrap()
    };
    let parts = (0..9).map(|part| outcome(search().part(part, 9))).collect();
    let (joined, whole) = (Outcome::join(parts).unwrap(), outcome(search()));
    assert!(whole.predictions.len() > 9);
    assert_eq!(format!("{joined:?}"), format!("{whole:?}"));
}
