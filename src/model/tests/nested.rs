//! The peak, where a heap's regions are another heap's blocks.

use std::collections::VecDeque;

use super::*;

fn nesting() -> (Bench, HeapId) {
    let mut bench = Bench::new(&[Layout::Pages(PAGE)]);
    bench.catalog.heaps.push(HeapInfo {
        nested: true,
        ..HeapInfo::new(PROCESS, 0, HeapKind::Torch, Layout::Regions)
    });
    (bench, HeapId(1))
}

#[test]
fn a_block_beside_a_nested_heap_can_make_the_peak() {
    let endings: [fn(&mut Bench); 3] = [
        |bench| bench.free(HEAP, 8 * PAGE, false),
        |bench| bench.alloc(HeapId(1), 0, 5),
        |bench| bench.apply(Fact::Ended { process: PROCESS }),
    ];
    for ending in endings {
        let (mut bench, inner) = nesting();
        bench.alloc(HEAP, 0, 4 * PAGE);
        bench.region(inner, 0, 4 * PAGE, 0);
        bench.alloc(inner, 0, 10);
        bench.alloc(HEAP, 8 * PAGE, PAGE);
        bench.free(inner, 0, false);
        ending(&mut bench);
        assert_eq!((bench.summary.peak_used(), bench.summary.peak().events), (PAGE + 10, 4));
    }
}

#[test]
fn a_nested_heap_counts_once_and_holds_the_innermost_block() {
    let (mut bench, inner) = nesting();
    bench.alloc(HEAP, 0, 4 * PAGE);
    bench.region(inner, 0, 4 * PAGE, 0);
    bench.alloc(inner, PAGE, 10);
    assert_eq!((bench.summary.peak_used(), bench.summary.peak().events), (10, 3));
    assert_eq!(bench.model.ledger(PROCESS, 0).explained(), 4 * PAGE);
    let locate =
        |address| bench.model.locate(PROCESS, address).map(|found| (found.heap, found.offset));
    assert_eq!([PAGE + 3, 3, 4 * PAGE].map(locate), [Some((inner, 3)), Some((HEAP, 3)), None]);
}

/// The events of a PyTorch process on one device, each with what it truly adds to the used bytes.
#[derive(Default)]
struct Rank {
    driver: HeapId,
    vmm: HeapId,
    torch: HeapId,
    expandable: bool,
    keys: u64,
    /// Each with its pages, and one tensor of a byte for each page.
    segments: Vec<(u64, u64)>,
    idle: Vec<(u64, u64)>,
    own: Vec<(HeapId, u64, u64)>,
    events: VecDeque<(Action, i64)>,
}

#[derive(Clone, Copy, Debug)]
enum Deed {
    Grow(u64),
    FreeTensor,
    Shrink,
    RunOut(u64),
    AllocOwn { pages: u64, vmm: bool },
    FreeOwn,
}

impl Rank {
    fn new(catalog: &mut Catalog, process: u32, device: u32, expandable: bool) -> Self {
        let [driver, vmm, torch] = [HeapKind::Driver, HeapKind::Vmm, HeapKind::Torch].map(|kind| {
            let nested = kind == HeapKind::Torch;
            let layout = if nested { Layout::Regions } else { Layout::Exact };
            let info = HeapInfo::new(ProcessId(process), device, kind, layout);
            catalog.heaps.push(HeapInfo { nested, ..info });
            HeapId(catalog.heaps.len() as u32 - 1)
        });
        Self { driver, vmm, torch, expandable, ..Self::default() }
    }

    fn note(&mut self, fact: Fact) {
        self.events.push_back((fact.into(), 0));
    }

    fn alloc(&mut self, heap: HeapId, key: u64, used: u64, adds: u64) {
        let alloc = Alloc { heap, key, requested: used, used, ..Alloc::default() };
        self.events.push_back((Action::Alloc(alloc), adds as i64));
    }

    fn free(&mut self, heap: HeapId, key: u64, takes: u64) {
        let free = Free { heap, key, ..Free::default() };
        self.events.push_back((Action::Free(free), -(takes as i64)));
    }

    fn perform(&mut self, deed: Deed) {
        self.keys += 10 * PAGE;
        let Self { driver, vmm, torch, keys: start, expandable, .. } = *self;
        let keys = |start: u64, pages| (0..pages).map(move |page| start + page * PAGE);
        match deed {
            Deed::Grow(pages) => {
                let (size, page) = (pages * PAGE, if expandable { PAGE } else { 0 });
                match expandable {
                    true => keys(start, pages).for_each(|key| self.alloc(vmm, key, PAGE, 0)),
                    false => self.alloc(driver, start, size, 0),
                }
                let region = Region { start, size, page, ..Region::default() };
                self.note(Fact::RegionAdded { heap: torch, region });
                self.alloc(torch, start, pages, pages);
                self.segments.push((start, pages));
            }
            Deed::FreeTensor => {
                let Some((start, pages)) = self.segments.pop() else { return };
                self.free(torch, start, pages);
                self.idle.push((start, pages));
            }
            Deed::Shrink => {
                let Some((start, pages)) = self.idle.pop() else { return };
                for key in keys(start, pages).filter(|_| expandable) {
                    self.note(Fact::Unmapped { heap: vmm, address: key });
                    self.free(vmm, key, 0);
                }
                self.note(Fact::RegionRemoved { heap: torch, start, size: pages * PAGE });
                if !expandable {
                    self.free(driver, start, 0);
                }
            }
            Deed::RunOut(pages) => {
                let (lender, pages) = if expandable { (vmm, pages) } else { (driver, 0) };
                keys(start, pages).for_each(|key| self.alloc(vmm, key, PAGE, 0));
                self.note(Fact::Failed(Failure { heap: lender, ..Failure::default() }));
                keys(start, pages).for_each(|key| self.free(vmm, key, 0));
                self.perform(Deed::Shrink);
                self.note(Fact::Failed(Failure { heap: torch, ..Failure::default() }));
            }
            Deed::AllocOwn { pages, vmm: by_vmm } => {
                let (heap, size) = (if by_vmm { vmm } else { driver }, pages * PAGE);
                self.alloc(heap, start, size, size);
                self.own.push((heap, start, size));
            }
            Deed::FreeOwn => {
                let Some((heap, key, size)) = self.own.pop() else { return };
                self.free(heap, key, size);
            }
        }
    }
}

fn deed() -> impl Strategy<Value = Deed> {
    prop_oneof![
        3 => (1..6u64).prop_map(Deed::Grow),
        2 => Just(Deed::FreeTensor),
        2 => Just(Deed::Shrink),
        1 => (0..4u64).prop_map(Deed::RunOut),
        1 => (1..3u64, any::<bool>()).prop_map(|(pages, vmm)| Deed::AllocOwn { pages, vmm }),
        1 => Just(Deed::FreeOwn),
    ]
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_peak_of_ranks_is_exact_however_their_events_interleave(
        scripts in prop::array::uniform3((any::<bool>(), prop::collection::vec(deed(), 0..12))),
        turns in prop::collection::vec(0..3usize, 0..200),
    ) {
        let mut bench = Bench::default();
        let mut ranks = Vec::new();
        for ((expandable, deeds), (process, device)) in scripts.into_iter().zip([(0, 0), (0, 1), (1, 0)]) {
            let mut rank = Rank::new(&mut bench.catalog, process, device, expandable);
            deeds.into_iter().for_each(|deed| rank.perform(deed));
            ranks.push(rank.events);
        }
        let (mut used, mut peak) = (0, (0, 0));
        for turn in turns.into_iter().chain((0..3).cycle().take(1000)) {
            let Some((action, adds)) = ranks[turn].pop_front() else { continue };
            bench.apply(action);
            used += adds;
            if used as u64 > peak.0 {
                peak = (used as u64, bench.model.moment().events);
            }
        }
        prop_assert_eq!(bench.summary.peak_used(), peak.0);
        prop_assert!(peak.0 == 0 || bench.summary.peak().events == peak.1);
    }
}
