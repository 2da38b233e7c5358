//! Bins whose width grows with their values: each power of two is cut into `1 << bits` equal parts.

#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub bits: u32,
}

impl Scale {
    #[inline]
    pub const fn bin(self, value: u64) -> usize {
        let dropped = (value | 1 << self.bits).ilog2() - self.bits;
        ((dropped as usize) << self.bits) + (value >> dropped) as usize
    }

    /// The least and the most that fall in a bin.
    pub const fn bounds(self, bin: usize) -> (u64, u64) {
        let dropped = (bin >> self.bits).saturating_sub(1);
        let least = ((bin - (dropped << self.bits)) as u64) << dropped;
        (least, least | ((1 << dropped) - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::Scale;

    #[test]
    fn the_bins_cover_every_value_once_and_are_narrow() {
        let (scale, mut next) = (Scale { bits: 4 }, 0u64);
        for bin in 0..=scale.bin(u64::MAX) {
            let (least, most) = scale.bounds(bin);
            assert_eq!((least, scale.bin(least), scale.bin(most)), (next, bin, bin));
            assert!(most - least <= least / 16);
            next = most.wrapping_add(1);
        }
        assert_eq!(next, 0);
    }
}
