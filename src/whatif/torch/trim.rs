//! The three ways in which PyTorch gives memory back.

use super::{Torch, TorchConfig, expandable};
use crate::whatif::simulation::Driver;
use crate::whatif::spans::SpanId;

impl Torch {
    /// Everything that no block shares, in the default pool or a private one.
    pub(super) fn release_idle(&mut self, pool: u64, driver: &mut Driver) {
        for (id, each) in (0..).zip(&self.pools).filter(|(_, each)| each.lane.pool == pool) {
            for hole in self.spans.fitting(id, TorchConfig::page(true)).collect::<Vec<_>>() {
                if self.config.expandable {
                    expandable::unmap(&mut self.spans, hole, TorchConfig::page(each.small), driver);
                } else if self.spans[hole].is_whole_segment() {
                    driver.give_back(self.spans.remove(hole));
                }
            }
        }
    }

    /// One oversize segment that covers a refused request, or else several from the largest down.
    /// False if they do not add up to it.
    pub(super) fn release_oversize(&mut self, pool: u32, size: u64, driver: &mut Driver) -> bool {
        let Some(oversize) = self.config.max_split_size.filter(|_| !self.config.expandable) else {
            return false;
        };
        let mut lacking = size.max(oversize);
        while lacking > 0 {
            let is_whole = |id: &SpanId| self.spans[*id].is_whole_segment();
            let covering = self.spans.fitting(pool, size.max(oversize)).find(is_whole);
            let largest = || self.spans.fitting(pool, oversize).rfind(is_whole);
            let Some(segment) = covering.or_else(largest) else { return false };
            let size = self.spans.remove(segment);
            driver.give_back(size);
            lacking = lacking.saturating_sub(size);
        }
        true
    }

    /// Above a share of the cap, idle large segments go in rounds: each time, those of at least mean age.
    pub(super) fn collect_garbage(&mut self, driver: &mut Driver) {
        let Some((share, cap)) = self.config.gc_threshold.zip(driver.cap) else { return };
        let target = (share * cap as f64) as u64;
        if driver.reserved <= target {
            return;
        }
        let large = (0..).zip(&self.pools).filter(|(_, pool)| !pool.small && pool.lane.pool == 0);
        let holes = large.flat_map(|(pool, _)| self.spans.fitting(pool, 0));
        let mut idle: Vec<_> = holes
            .filter(|&id| self.spans[id].is_whole_segment())
            .map(|id| (id, self.clock - self.spans[id].freed))
            .collect();
        while driver.reserved > target && !idle.is_empty() {
            let mean = idle.iter().map(|(_, age)| age).sum::<u64>().div_ceil(idle.len() as u64);
            for (id, _) in idle.extract_if(.., |(_, age)| *age >= mean) {
                driver.give_back(self.spans.remove(id));
            }
        }
    }
}
