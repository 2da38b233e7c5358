//! The model against references that are too plain to be wrong.

mod nested;

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::buckets::{self, SIZES};
use super::*;
use crate::event::*;

const HEAP: HeapId = HeapId(0);
const PROCESS: ProcessId = ProcessId(0);
const PAGE: u64 = 16;
const SPACE: u64 = 12 * PAGE;

#[derive(Default)]
struct Bench {
    catalog: Catalog,
    model: Model,
    summary: Summary,
}

impl Bench {
    fn new(layouts: &[Layout]) -> Self {
        let mut bench = Self::default();
        bench.catalog.heaps = layouts
            .iter()
            .map(|&layout| HeapInfo::new(PROCESS, 0, HeapKind::Driver, layout))
            .collect();
        bench.model.adopt(&bench.catalog);
        bench
    }

    fn apply(&mut self, action: impl Into<Action>) {
        let event = Event { time: self.model.time() + 1000, action: action.into() };
        self.model.play(&[event], &self.catalog, &mut self.summary);
    }

    fn alloc(&mut self, heap: HeapId, key: u64, used: u64) {
        self.apply(Action::Alloc(Alloc {
            heap,
            key,
            requested: used.div_ceil(2),
            used,
            ..Alloc::default()
        }));
    }

    fn free(&mut self, heap: HeapId, key: u64, pending: bool) {
        self.apply(Action::Free(Free { heap, key, pending, ..Free::default() }));
    }

    fn region(&mut self, heap: HeapId, start: u64, size: u64, page: u64) {
        self.apply(Fact::RegionAdded {
            heap,
            region: Region { start, size, page, ..Region::default() },
        });
    }
}

/// Knows only which bytes are held, in which units, and which blocks lie on them.
#[derive(Default)]
struct Bytes {
    /// What can only be given back whole, by start: its size.
    units: BTreeMap<u64, u64>,
    /// Neighbouring units are one region.
    joined: bool,
    /// By start: size, and whether pending.
    blocks: BTreeMap<u64, (u64, bool)>,
}

impl Bytes {
    fn is_taken(&self, byte: u64) -> bool {
        self.blocks.iter().any(|(&start, &(size, _))| (start..start + size).contains(&byte))
    }

    fn unit_of(&self, byte: u64) -> Option<u64> {
        self.units
            .iter()
            .find(|&(&start, &size)| (start..start + size).contains(&byte))
            .map(|(&start, _)| start)
    }

    fn is_idle(&self, unit: u64) -> bool {
        !(unit..unit + self.units[&unit]).any(|byte| self.is_taken(byte))
    }

    fn figures(&self) -> Figures {
        let sizes = |pending| {
            self.blocks.values().filter(move |block| block.1 == pending).map(|block| block.0)
        };
        let (mut stranded, mut idle, mut run, mut largest) = (0, 0, 0, 0);
        for byte in 0..2 * SPACE {
            let free = self.unit_of(byte).filter(|_| !self.is_taken(byte));
            run = if free.is_none() {
                0
            } else if free == Some(byte) && !self.joined {
                1
            } else {
                run + 1
            };
            largest = largest.max(run);
            idle += u64::from(free.is_some_and(|unit| self.is_idle(unit)));
            stranded += u64::from(free.is_some_and(|unit| !self.is_idle(unit)));
        }
        Figures {
            live_blocks: sizes(false).count() as u64,
            requested: Some(sizes(false).map(|size| size.div_ceil(2)).sum()),
            used: Some(sizes(false).sum()),
            pending: sizes(true).sum(),
            stranded: Some(stranded),
            idle: Some(idle),
            reserved: Some(self.units.values().sum()),
            largest_hole: Some(largest),
            inferred: false,
        }
    }

    /// Frees some block, at once or in two steps.
    fn free(&mut self, bench: &mut Bench, choice: u64, pending: bool) {
        let Some((&key, block)) = self.blocks.iter_mut().nth(choice as usize % 4) else { return };
        if block.1 {
            bench.apply(Action::Reusable { heap: HEAP, key })
        } else {
            bench.free(HEAP, key, pending)
        }
        if std::mem::replace(&mut block.1, true) || !pending {
            self.blocks.remove(&key);
        }
    }
}

fn moves() -> impl Strategy<Value = Vec<(u8, u64, u64)>> {
    prop::collection::vec((0..10u8, 0..SPACE, 1..3 * PAGE), 0..80)
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn driver_pages_agree_with_a_count_of_bytes(moves in moves()) {
        let (mut bench, mut bytes) = (Bench::new(&[Layout::Pages(PAGE)]), Bytes::default());
        for (kind, start, size) in moves {
            let (start, size) = match size.checked_sub(PAGE + 1) {
                Some(_) => (start / PAGE * PAGE, size.next_multiple_of(PAGE)),
                None => (start, size.min(PAGE - start % PAGE)),
            };
            if kind < 4 {
                bytes.free(&mut bench, start, kind == 0);
            } else if !(start..start + size).any(|byte| bytes.is_taken(byte)) {
                bench.alloc(HEAP, start, size);
                bytes.blocks.insert(start, (size, false));
            }
            bytes.units = bytes.blocks.iter().map(|(start, block)| (start / PAGE * PAGE, block.0.max(PAGE))).collect();
            prop_assert_eq!(bench.model.heaps()[0].survey().figures, bytes.figures());
            prop_assert_eq!(bench.model.check(), Ok(()));
        }
    }

    #[test]
    fn regions_agree_with_a_count_of_bytes(moves in moves(), paged: bool) {
        let (mut bench, mut bytes) = (Bench::new(&[Layout::Regions]), Bytes { joined: paged, ..Bytes::default() });
        let mut peak = 0;
        for (kind, start, size) in moves {
            let (first, span) = (start / PAGE * PAGE, size.next_multiple_of(PAGE));
            let units: BTreeSet<_> = (start..start + size).map(|byte| bytes.unit_of(byte)).collect();
            match kind {
                0..2 => bytes.free(&mut bench, start, kind == 0),
                2..5 if (first..first + span).all(|byte| bytes.unit_of(byte).is_none()) => {
                    bench.region(HEAP, first, span, if paged { PAGE } else { 0 });
                    let unit = if paged { PAGE } else { span };
                    bytes.units.extend((first..first + span).step_by(unit as usize).map(|start| (start, unit)));
                }
                5 => if let Some(start) = bytes.unit_of(start).filter(|&unit| bytes.is_idle(unit)) {
                    bench.apply(Fact::RegionRemoved { heap: HEAP, start, size: bytes.units.remove(&start).unwrap() });
                },
                _ if !units.contains(&None) && (paged || units.len() == 1) && !(start..start + size).any(|byte| bytes.is_taken(byte)) => {
                    bench.alloc(HEAP, start, size);
                    bytes.blocks.insert(start, (size, false));
                }
                _ => {}
            }
            let (heap, expected) = (&bench.model.heaps()[0], bytes.figures());
            peak = peak.max(expected.used.unwrap());
            prop_assert_eq!((heap.survey().figures, heap.peak().used), (expected, Some(peak)));
            prop_assert_eq!(bench.summary.peak_used(), peak);
            prop_assert_eq!(bench.model.check(), Ok(()));
        }
    }

    /// As from a damaged source: overlaps, unknown blocks and sizes near the end of the address space.
    #[test]
    fn no_events_make_it_panic(events in prop::collection::vec((0..9u8, 0..7u32, extreme(), extreme(), extreme()), 0..200)) {
        let layouts = [Layout::Pages(PAGE), Layout::Regions, Layout::Arena, Layout::Sampled, Layout::Exact, Layout::Unknown];
        let (mut bench, mut allocs) = (Bench::new(&layouts), 0);
        for (kind, heap, a, b, c) in events {
            let heap = HeapId(heap);
            allocs += u64::from(kind < 2 && heap.index() < layouts.len());
            match kind {
                0 | 1 => bench.alloc(heap, a, b),
                2 => bench.free(heap, a, b % 2 == 0),
                3 => bench.apply(Action::Reusable { heap, key: a }),
                4 => bench.region(heap, a, b, c),
                5 => bench.apply(Fact::RegionRemoved { heap, start: a, size: b }),
                6 => bench.apply(Fact::Reserved { heap, bytes: a }),
                7 => bench.apply(Fact::Returned { heap, requested: a, error: 1, call: Call { duration: Some(b), ..Call::default() } }),
                _ => bench.apply(Fact::Teardown { process: PROCESS }),
            }
        }
        let model = bench.model.before_teardown();
        model.heaps().iter().for_each(|heap| drop(heap.survey().pinned()));
        model.ledgers();
        prop_assert_eq!(model.heaps().iter().map(|heap| heap.counts.allocs).sum::<u64>(), allocs);
    }

    #[test]
    fn the_bucket_cache_agrees_with_a_list_of_blocks(requests in prop::collection::vec((any::<bool>(), 1..40_000u64), 0..300)) {
        let config = CacheConfig { capacity: 100_000, largest_object: 32_768 };
        let (mut cache, mut expected) = (BucketCache::new(config), CacheFigures { capacity: config.capacity, ..CacheFigures::default() });
        // The idle blocks are `(key, bucket)`, in the order in which they were freed.
        let (mut live, mut idle, mut frees) = (Vec::new(), Vec::<(i64, usize)>::new(), 0);
        let evict = |idle: &mut Vec<(i64, usize)>, figures: &mut CacheFigures, miss| {
            while figures.allocated + miss > config.capacity && !idle.is_empty() {
                let lowest = (0..idle.len()).min_by_key(|&place| idle[place].0).unwrap();
                figures.allocated -= SIZES[idle.remove(lowest).1];
                figures.evictions += 1;
            }
        };
        for (allocates, size) in requests {
            let size = if allocates || live.is_empty() { live.push(size); Ok(size) } else { Err(live.swap_remove(size as usize % live.len())) };
            match size {
                Ok(size) => cache.alloc(size),
                Err(size) => cache.free(size),
            }
            let bucket = buckets::index(size.unwrap_or_else(|size| size));
            match size {
                Ok(32_769..) => expected.bypassed += 1,
                Err(32_769..) => {}
                Ok(_) => {
                    if let Some(latest) = idle.iter().rposition(|block| block.1 == bucket) {
                        idle.remove(latest);
                        expected.hits += 1;
                    } else {
                        evict(&mut idle, &mut expected, SIZES[bucket]);
                        expected.allocated += SIZES[bucket];
                        expected.misses += 1;
                    }
                    expected.committed += SIZES[bucket];
                }
                Err(_) => {
                    idle.push((frees - bucket as i64, bucket));
                    frees += 1;
                    expected.committed -= SIZES[bucket];
                    evict(&mut idle, &mut expected, 0);
                }
            }
            expected.peak_allocated = expected.peak_allocated.max(expected.allocated);
            prop_assert_eq!((cache.figures(), cache.check()), (expected, true));
        }
    }
}

fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![4 => (0..8u64).prop_map(|pages| pages * PAGE), 2 => 0..SPACE, 1 => u64::MAX - SPACE..=u64::MAX, 1 => any::<u64>()]
}

#[test]
fn the_check_finds_a_total_that_has_drifted() {
    let mut bench = Bench::new(&[Layout::Regions]);
    bench.region(HEAP, 0, PAGE, 0);
    bench.alloc(HEAP, 0, 8);
    bench.alloc(HEAP, 4, 8);
    assert_eq!(bench.model.check(), Err("heap 0: stranded is 0, but adds up to 4".into()));
}

#[test]
fn the_end_is_before_the_final_teardown_only() {
    let mut bench = Bench::new(&[Layout::Exact]);
    for (key, size) in [(0, 100), (200, 30)] {
        bench.alloc(HEAP, key, size);
        bench.apply(Fact::Teardown { process: PROCESS });
        bench.apply(Fact::Released { heap: HEAP, key });
    }
    bench.apply(Fact::Ended { process: PROCESS });
    assert_eq!(bench.model.heaps()[0].level().used, 0);
    let end = bench.model.before_teardown();
    assert_eq!((end.heaps()[0].level().used, end.check()), (30, Ok(())));
}

#[test]
fn at_the_end_only_processes_that_ran_together_are_each_others_others() {
    let mut bench = Bench::default();
    let processes = [0, 1, 2].map(ProcessId);
    for process in processes {
        let uuid = Some("card".into());
        bench.catalog.define(Definition::Device(DeviceInfo { process, uuid, ..<_>::default() }));
        bench.catalog.heaps.push(HeapInfo::new(process, 0, HeapKind::Driver, Layout::Exact));
    }
    let sample = |process, own, device_used| {
        Fact::Sampled(DeviceSample { process, device: 0, device_used, process_used: Some(own) })
    };
    // A stranger holds 5 bytes throughout.
    bench.alloc(HeapId(0), 0, 100);
    bench.apply(sample(processes[0], 100, 105));
    bench.apply(Fact::Ended { process: processes[0] });
    bench.alloc(HeapId(1), 0, 200);
    bench.alloc(HeapId(2), 0, 400);
    bench.apply(sample(processes[1], 200, 605));
    bench.apply(Fact::Ended { process: processes[1] });
    bench.apply(sample(processes[2], 400, 405));
    let ledgers = bench.model.before_teardown().ledgers();
    let figures = Vec::from_iter(ledgers.iter().map(|own| (own.total(), own.other_processes)));
    assert_eq!(figures, [(100, Some(5)), (200, Some(405)), (400, Some(5))]);
}

#[test]
fn what_ended_processes_held_spaces_checkpoints_as_live_blocks_do() {
    let mut bench = Bench::new(&[Layout::Exact]);
    (0..1000).for_each(|key| bench.alloc(HEAP, key, 1));
    let weight = bench.model.weight();
    bench.apply(Fact::Ended { process: PROCESS });
    assert_eq!((bench.model.block_count(), bench.model.weight()), (0, weight));
}

#[test]
fn a_long_timeline_stays_short_and_keeps_its_spike() {
    let mut timeline = Timeline::default();
    for time in 0..100_000 {
        timeline
            .push(time * 7, Level { used: if time == 4321 { 999 } else { 1 }, ..Level::default() });
    }
    assert!((1024..=2048).contains(&timeline.points().len()));
    assert_eq!(timeline.points().iter().filter(|point| point.high.used == 999).count(), 1);
}
