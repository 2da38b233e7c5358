//! A cache of fixed size that any number of threads read without writing.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::quality::FixedState;

const WAYS: usize = 4;
const VALUE_BITS: u32 = 28;
pub const MAX_VALUE: u32 = (1 << VALUE_BITS) - 1;

/// Maps hashes to values. The low bits of a hash choose a set and its high 36 are compared, so a new
/// key passes for an old one about once in 10^10. A full set forgets an entry.
#[repr(align(64))]
pub struct Table<const SETS: usize>([[AtomicU64; WAYS]; SETS]);

impl<const SETS: usize> Table<SETS> {
    pub const fn new() -> Self {
        Self([const { [const { AtomicU64::new(0) }; WAYS] }; SETS])
    }

    #[inline]
    pub fn get(&self, hash: u64) -> Option<u32> {
        let mut entries = self.set(hash).iter().map(|way| way.load(Acquire));
        let entry = entries.find(|entry| entry >> VALUE_BITS == tag(hash))?;
        Some(entry as u32 & MAX_VALUE)
    }

    pub fn insert(&self, hash: u64, value: u32) {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let set = self.set(hash);
        let free = set.iter().find(|way| way.load(Relaxed) == 0);
        let way = free.unwrap_or_else(|| &set[TURN.fetch_add(1, Relaxed) % WAYS]);
        way.store(tag(hash) << VALUE_BITS | u64::from(value & MAX_VALUE), Release);
    }

    #[inline]
    fn set(&self, hash: u64) -> &[AtomicU64; WAYS] {
        &self.0[hash as usize % SETS]
    }
}

/// Never that of an empty entry.
#[inline]
fn tag(hash: u64) -> u64 {
    (hash >> VALUE_BITS).max(1)
}

#[inline]
pub fn hasher(seed: u64) -> impl Hasher {
    FixedState::with_seed(seed).build_hasher()
}

#[inline]
pub fn hash(seed: u64, key: impl Hash) -> u64 {
    FixedState::with_seed(seed).hash_one(key)
}
