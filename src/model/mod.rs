//! The virtual heap: process → device → heap → region → block, at one moment ([`Model`]) and over a
//! whole history ([`Summary`]). It does no I/O, and no sequence of events makes it panic.

mod arena;
mod block;

mod bucket_cache;
pub mod buckets;
mod by_address;
mod check;
mod contents;
mod figures;
mod fullest;
mod heap;
mod highest;
mod kernels;
mod latency;
mod ledger;
pub mod names;
mod pages;
mod prefetch;
mod roster;
mod scale;
mod segments;
pub mod site;
pub mod sites;
mod state;
mod summary;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod timeline;
mod timings;
mod torch_config;

pub use arena::{ArenaAdvice, ArenaDemand, FirstNull, footprint as arena_footprint};
pub use block::Block;
pub use bucket_cache::{BucketCache, BucketCaches, CacheConfig, CacheFigures};
pub use buckets::BucketUse;
pub use figures::{Counts, Figures, Peak};
pub use heap::Heap;
pub use kernels::{HeapCalls, KernelUse, Kernels};
pub use latency::Latency;
pub use ledger::{Ledger, LedgerEntry, LedgerItem};
pub use prefetch::prefetch;
pub use state::{Located, Model, Observer, Step};
pub use summary::{HeapSummary, Moment, Outlier, Summary};
pub use survey::{Hole, RegionSurvey, Survey};
pub use table::{Keyed, Table};
pub use timeline::{Level, Point, Timeline};
pub use timings::{Timing, Timings};
pub use torch_config::TorchConfig;
