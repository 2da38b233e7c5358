//! One heap's part of a report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Place;
use crate::event::{Catalog, HeapKind, Layout, Nanos};
use crate::model::sites::{ByStack, OwnerUse};
use crate::model::{
    BucketCache, BucketCaches, CacheFigures, Counts, Heap, HeapSummary, Latency, Model, Peak,
    Survey, Timing, buckets, site,
};

#[derive(Serialize)]
pub struct HeapReport {
    pub kind: HeapKind,
    pub label: String,
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub counts: Counts,
    pub live_blocks: u64,
    pub requested: Option<u64>,
    pub used: Option<u64>,
    pub pending: u64,
    pub stranded: Option<u64>,
    pub idle: Option<u64>,
    pub reserved: Option<u64>,
    pub largest_hole: Option<u64>,
    /// `stranded / reserved`
    pub fragmentation: Option<f64>,
    /// `1 - largest_hole / free`
    pub scatter: Option<f64>,
    pub inferred: bool,
    /// The part of `used` that nested heaps have as their regions.
    pub lent: u64,
    /// The part of `used` that is slabs of pools whose inside is not visible.
    pub opaque_pools: Vec<OwnerUse>,
    pub cap: Option<u64>,
    /// For `cudaLimitMallocHeapSize`; a lower bound if calls failed.
    pub recommended_limit: Option<u64>,
    pub peak: Peak,
    /// Most idle first.
    pub streams: Vec<StreamReport>,
    pub buckets: Vec<BucketReport>,
    pub bucket_cache: Option<CacheReport>,
    pub latency: Latencies,
    /// By function.
    pub calls: BTreeMap<&'static str, Quantiles>,
}

#[derive(Default, Serialize)]
pub struct StreamReport {
    pub stream: u64,
    pub pool: u64,
    pub regions: u64,
    pub reserved: u64,
    pub stranded: u64,
    pub idle: u64,
}

#[derive(Serialize)]
pub struct BucketReport {
    /// None for the oversize bucket.
    pub size: Option<u64>,
    pub allocs: u64,
    pub frees: u64,
    pub failed: u64,
    pub live_blocks: u64,
    pub requested: Option<u64>,
    pub used: Option<u64>,
    pub peak_blocks: u64,
    /// Idle in the bucket cache.
    pub cached_blocks: usize,
    /// Left out of a bucket without calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<Box<Latencies>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<Box<Quantiles>>,
}

#[derive(Serialize)]
pub struct CacheReport {
    #[serde(flatten)]
    pub figures: CacheFigures,
    pub hit_rate: Option<f64>,
}

#[derive(Serialize)]
pub struct Latencies {
    pub alloc: Quantiles,
    pub free: Quantiles,
}

#[derive(Serialize)]
pub struct Quantiles {
    pub count: u64,
    pub p50: Option<Nanos>,
    pub p99: Option<Nanos>,
    pub max: Option<Nanos>,
    pub total: Option<Nanos>,
}

impl Latencies {
    pub fn new(alloc: &Latency, free: &Latency) -> Self {
        Self { alloc: alloc.into(), free: free.into() }
    }
}

impl From<&Latency> for Quantiles {
    fn from(latency: &Latency) -> Self {
        let (count, max) = (latency.count(), latency.max());
        Self {
            count,
            p50: latency.quantile(0.5),
            p99: latency.quantile(0.99),
            max,
            total: max.map(|_| latency.total()),
        }
    }
}

impl HeapReport {
    pub fn new(
        heap: &Heap,
        whole: &HeapSummary,
        caches: &BucketCaches,
        model: &Model,
        catalog: &Catalog,
    ) -> Self {
        let (survey, cache) = (heap.survey(), caches.of(heap.id));
        let (figures, own) = (survey.figures, ByStack::innermost(model, [heap]));
        let mut opaque_pools =
            if site::may_hold_slabs(catalog, heap.id) { own.by_owner(catalog) } else { Vec::new() };
        opaque_pools.retain(|owner| owner.opaque_pool);
        Self {
            kind: heap.info.kind,
            label: heap.info.label.clone(),
            place: Place::new(catalog, heap.info.process, heap.info.device),
            counts: whole.counts,
            live_blocks: figures.live_blocks,
            requested: figures.requested,
            used: figures.used,
            pending: figures.pending,
            stranded: figures.stranded,
            idle: figures.idle,
            reserved: figures.reserved,
            largest_hole: figures.largest_hole,
            fragmentation: figures.fragmentation(),
            scatter: figures.scatter(),
            inferred: figures.inferred,
            lent: heap.level().used.saturating_sub(own.bytes()),
            opaque_pools,
            cap: heap.cap,
            recommended_limit: None,
            peak: whole.peak,
            streams: if heap.info.layout == Layout::Regions {
                streams(&survey)
            } else {
                Vec::new()
            },
            buckets: bucket_reports(heap, whole, cache, catalog.recording.timed),
            bucket_cache: cache
                .map(BucketCache::figures)
                .map(|figures| CacheReport { figures, hit_rate: figures.hit_rate() }),
            latency: Latencies::new(&whole.timings.merged(false), &whole.timings.merged(true)),
            calls: whole
                .timings
                .calls()
                .map(|(api, latency)| (api.name(), latency.into()))
                .collect(),
        }
    }

    pub fn opaque(&self) -> u64 {
        self.opaque_pools.iter().fold(0, |sum, pool| sum.saturating_add(pool.bytes))
    }
}

fn streams(survey: &Survey) -> Vec<StreamReport> {
    let mut streams = BTreeMap::new();
    for part in &survey.regions {
        let (stream, pool) = (part.region.stream, part.region.pool);
        let sum = streams.entry((stream, pool)).or_insert(StreamReport {
            stream,
            pool,
            ..StreamReport::default()
        });
        sum.regions += 1;
        sum.reserved = sum.reserved.saturating_add(part.region.size);
        for hole in &survey.holes[part.holes.clone()] {
            sum.stranded = sum.stranded.saturating_add(hole.stranded);
            sum.idle = sum.idle.saturating_add(hole.size - hole.stranded);
        }
    }
    let mut streams: Vec<_> = streams.into_values().collect();
    streams.sort_by_key(|stream| Reverse(stream.idle));
    streams
}

fn bucket_reports(
    heap: &Heap,
    whole: &HeapSummary,
    cache: Option<&BucketCache>,
    timed: bool,
) -> Vec<BucketReport> {
    let timings = &whole.timings;
    let both = heap.buckets().iter().zip(&*whole.buckets).enumerate();
    let reports = both.map(|(index, (now, whole))| {
        let called = whole.allocs > 0 || whole.frees > 0 || whole.failed > 0;
        BucketReport {
            size: buckets::size(index),
            allocs: whole.allocs,
            frees: whole.frees,
            failed: whole.failed,
            live_blocks: now.live_blocks,
            requested: heap.info.requested.of(now.requested),
            used: heap.info.used.of(now.used),
            peak_blocks: whole.peak_blocks,
            cached_blocks: cache.map_or(0, |cache| cache.idle_blocks(index)),
            latency: called.then(|| {
                Latencies::new(timings.of(Timing::Alloc(index)), timings.of(Timing::Free(index)))
                    .into()
            }),
            lifetime: (called && timed)
                .then(|| Box::new(timings.of(Timing::Lifetime(index)).into())),
        }
    });
    reports.collect()
}
