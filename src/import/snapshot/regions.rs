//! A device's segments by address.

use std::collections::BTreeMap;

use crate::event::Region;
use crate::model::TorchConfig;

/// No two overlap.
#[derive(Clone, Debug, Default)]
pub struct Regions {
    by_start: BTreeMap<u64, Region>,
    bytes: u64,
}

impl Regions {
    pub fn iter(&self) -> impl Iterator<Item = &Region> {
        self.by_start.values()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn at(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.by_start.range(..=address).next_back()?;
        (address < region.end()).then_some(region)
    }

    /// The closest to an address, from either side.
    pub fn near(&self, address: u64) -> Option<&Region> {
        let below = self.by_start.range(..=address).next_back();
        let sides = below.into_iter().chain(self.by_start.range(address..).next());
        let distance =
            |r: &&Region| r.start.saturating_sub(address) + address.saturating_sub(r.end());
        sides.map(|(_, region)| region).min_by_key(distance)
    }

    /// Returns the bytes that were there already.
    pub fn add(&mut self, region: Region) -> u64 {
        let replaced = self.cut(region.start, region.size);
        self.insert(region);
        replaced
    }

    /// Returns the bytes that were there.
    pub fn cut(&mut self, start: u64, size: u64) -> u64 {
        let (end, before) = (start + size, self.bytes);
        while let Some((_, &region)) = self.by_start.range(..end).next_back()
            && region.end() > start
            && size > 0
        {
            self.by_start.remove(&region.start);
            self.bytes -= region.size;
            self.insert(Region { size: start.saturating_sub(region.start), ..region });
            self.insert(Region { start: end, size: region.end().saturating_sub(end), ..region });
        }
        before - self.bytes
    }

    fn insert(&mut self, region: Region) {
        if region.size > 0 {
            self.bytes += region.size;
            self.by_start.insert(region.start, region);
        }
    }
}

/// A part of an expandable segment, with the page size of its pool.
pub fn paged(region: Region) -> Region {
    let page = TorchConfig::page(region.small);
    let page = if region.size.is_multiple_of(page) { page } else { TorchConfig::page(true) };
    Region { page, ..region }
}
