//! A set of addresses that mostly lie close together, as the blocks of an in-kernel heap do.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

/// The bits of an address that choose its bit in a word. Blocks are aligned to 16 bytes.
const SHIFT: u32 = 4;
const WITHIN: u64 = 63 << SHIFT;

/// A word for each KiB that has any, which keeps the table in the processor's cache.
#[derive(Default)]
pub struct Addresses(HashMap<u64, u64>);

#[inline]
fn split(address: u64) -> (u64, u64) {
    (address & !WITHIN, 1 << ((address & WITHIN) >> SHIFT))
}

impl Addresses {
    #[inline]
    pub fn insert(&mut self, address: u64) {
        let (key, bit) = split(address);
        *self.0.entry(key).or_default() |= bit;
    }

    /// Whether it was there.
    #[inline]
    pub fn remove(&mut self, address: u64) -> bool {
        let (key, bit) = split(address);
        let Entry::Occupied(mut word) = self.0.entry(key) else { return false };
        let before = word.insert(word.get() & !bit);
        if before == bit {
            word.remove();
        }
        before & bit != 0
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|(&key, &word)| {
            (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| key | bit << SHIFT)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Addresses;

    #[test]
    fn it_is_a_set_of_any_addresses() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut plain) = (Addresses::default(), BTreeSet::new());
        for _ in 0..20_000 {
            let address = random.u64(0..3000).wrapping_sub(1000);
            if random.bool() {
                set.insert(address);
                plain.insert(address);
            } else {
                assert_eq!(set.remove(address), plain.remove(&address));
            }
        }
        assert_eq!(BTreeSet::from_iter(set.iter()), plain);
        assert!(plain.into_iter().all(|address| set.remove(address)) && set.0.is_empty());
    }
}
