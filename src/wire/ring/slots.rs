//! The ring's protocol, over any atomic word so that loom can check it.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::wire::Record;

pub const WORDS: usize = size_of::<Record>() / size_of::<u64>();

const PREFETCH_DISTANCE: u64 = 6;

pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn replace(&self, old: u64, new: u64) -> bool;
}

macro_rules! impl_word {
    ($atomic:ty) => {
        impl Word for $atomic {
            #[inline]
            fn load(&self, order: Ordering) -> u64 {
                <$atomic>::load(self, order)
            }

            #[inline]
            fn store(&self, value: u64, order: Ordering) {
                <$atomic>::store(self, value, order);
            }

            #[inline]
            fn replace(&self, old: u64, new: u64) -> bool {
                self.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
            }
        }
    };
}

impl_word!(std::sync::atomic::AtomicU64);
#[cfg(test)]
impl_word!(loom::sync::atomic::AtomicU64);

pub struct Slots<'a, W> {
    pub head: &'a W,
    /// What writers last saw of `tail`. It lies beside `head`, so that a claim touches one cache line.
    pub seen_tail: &'a W,
    pub tail: &'a W,
    /// A power of two of them.
    pub slots: &'a [[W; WORDS]],
}

impl<W: Word> Slots<'_, W> {
    #[inline]
    fn slot(&self, position: u64) -> &[W; WORDS] {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }

    /// The position of `count` slots in a row, unless there is no room.
    #[inline]
    pub fn claim(&self, count: u64) -> Option<u64> {
        loop {
            let head = self.head.load(Relaxed);
            let fits = |&tail: &u64| {
                head.saturating_sub(tail).saturating_add(count) <= self.slots.len() as u64
            };
            if !fits(&self.seen_tail.load(Acquire)) {
                self.seen_tail.store(Some(self.tail.load(Acquire)).filter(fits)?, Release);
            }
            if self.head.replace(head, head.wrapping_add(count)) {
                return Some(head);
            }
        }
    }

    #[inline(always)]
    pub fn write(&self, position: u64, record: Record) {
        let words: [u64; WORDS] = bytemuck::cast(Record { stamp: stamp(position), ..record });
        let slot = self.slot(position);
        // In the first lap, a read makes the kernel map the neighbouring pages too. A write would not.
        std::hint::black_box(slot[0].load(Relaxed));
        for word in 1..WORDS {
            slot[word].store(words[word], Relaxed);
        }
        slot[0].store(words[0], Release);
        // The reader had this line last, and the next claim would wait for a write that misses it.
        let ahead = self.slot(position.wrapping_add(PREFETCH_DISTANCE)).as_ptr();
        // SAFETY: a prefetch changes nothing, and cannot fault.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) ahead, options(nostack, readonly, preserves_flags))
        };
    }

    /// The record at a position, once it is written.
    #[inline]
    pub fn read(&self, position: u64) -> Option<Record> {
        let slot = self.slot(position);
        let first = slot[0].load(Acquire);
        (first as u32 == stamp(position)).then(|| {
            let words: [u64; WORDS] =
                std::array::from_fn(|i| if i == 0 { first } else { slot[i].load(Relaxed) });
            bytemuck::cast(words)
        })
    }

    pub fn free_up_to(&self, position: u64) {
        self.tail.store(position, Release);
    }
}

#[inline]
fn stamp(position: u64) -> u32 {
    position.wrapping_add(1) as u32
}
