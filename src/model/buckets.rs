//! Size classes: moderngpu's 84 buckets, and one more for everything larger.

use std::ops::Deref;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::Block;
use super::scale::Scale;

pub const SIZES: [u64; 84] = [
    256,
    512,
    1_024,
    2_048,
    4_096,
    8_192,
    12_288,
    16_384,
    24_576,
    32_768,
    49_152,
    65_536,
    98_304,
    131_072,
    174_848,
    218_624,
    262_144,
    349_696,
    436_992,
    524_288,
    655_360,
    786_432,
    917_504,
    1_048_576,
    1_310_720,
    1_572_864,
    1_835_008,
    2_097_152,
    2_516_736,
    2_936_064,
    3_355_648,
    3_774_976,
    4_194_304,
    4_893_440,
    5_592_576,
    6_291_456,
    6_990_592,
    7_689_728,
    8_388_608,
    9_786_880,
    11_184_896,
    12_582_912,
    13_981_184,
    15_379_200,
    16_777_216,
    18_874_368,
    20_971_520,
    23_068_672,
    25_165_824,
    27_262_976,
    29_360_128,
    31_457_280,
    33_554_432,
    36_910_080,
    40_265_472,
    43_620_864,
    46_976_256,
    50_331_648,
    53_687_296,
    57_042_688,
    60_398_080,
    63_753_472,
    67_108_864,
    72_701_440,
    78_293_760,
    83_886_080,
    89_478_656,
    95_070_976,
    100_663_296,
    106_255_872,
    111_848_192,
    117_440_512,
    123_033_088,
    128_625_408,
    134_217_728,
    143_804_928,
    153_391_872,
    162_978_816,
    172_565_760,
    182_152_704,
    191_739_648,
    201_326_592,
    210_913_792,
    220_500_736,
];

/// The bucket of requests above the last size.
pub const OVERSIZE: usize = SIZES.len();
pub const COUNT: usize = OVERSIZE + 1;

/// Fine enough for no bin to reach over more than two buckets.
const SCALE: Scale = Scale { bits: 4 };

/// For each bin of sizes, the bucket of its least, and that bucket's size.
static CANDIDATES: [(u8, u32); SCALE.bin(SIZES[OVERSIZE - 1]) + 1] = {
    let mut table = [(0, 0); SCALE.bin(SIZES[OVERSIZE - 1]) + 1];
    let (mut bin, mut bucket) = (0, 0);
    while bin < table.len() {
        while SIZES[bucket] < SCALE.bounds(bin).0 {
            bucket += 1;
        }
        table[bin] = (bucket as u8, SIZES[bucket] as u32);
        bin += 1;
    }
    table
};

/// The smallest bucket that holds the request.
#[inline]
pub fn index(requested: u64) -> usize {
    let Some(&(bucket, size)) = CANDIDATES.get(SCALE.bin(requested)) else { return OVERSIZE };
    usize::from(bucket) + usize::from(requested > size.into())
}

/// The largest request in the bucket; none for the oversize one.
pub fn size(bucket: usize) -> Option<u64> {
    SIZES.get(bucket).copied()
}

/// One size class of a heap, at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BucketUse {
    pub live_blocks: u64,
    pub requested: u64,
    pub used: u64,
    pub peak_blocks: u64,
    pub peak_used: u64,
    pub allocs: u64,
    pub frees: u64,
    pub failed: u64,
}

impl BucketUse {
    #[inline]
    pub(super) fn add(&mut self, block: &Block) {
        self.live_blocks = self.live_blocks.wrapping_add(1);
        self.requested = self.requested.wrapping_add(block.requested);
        self.used = self.used.wrapping_add(block.used);
        self.peak_blocks = self.peak_blocks.max(self.live_blocks);
        self.peak_used = self.peak_used.max(self.used);
    }

    #[inline]
    pub(super) fn subtract(&mut self, block: &Block) {
        self.live_blocks = self.live_blocks.wrapping_sub(1);
        self.requested = self.requested.wrapping_sub(block.requested);
        self.used = self.used.wrapping_sub(block.used);
    }
}

/// All of a heap's, indexed as [`index`] says. It takes no memory until one is used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Buckets(Vec<BucketUse>);

impl Buckets {
    #[inline]
    pub(super) fn at(&mut self, bucket: usize) -> &mut BucketUse {
        if self.0.len() != COUNT {
            std::hint::cold_path();
            self.0.resize(COUNT, BucketUse::default());
        }
        &mut self.0[bucket]
    }

    /// Leaves the counts and peaks.
    pub(super) fn empty(&mut self) {
        for bucket in &mut self.0 {
            *bucket = BucketUse { live_blocks: 0, requested: 0, used: 0, ..*bucket };
        }
    }
}

impl Deref for Buckets {
    type Target = [BucketUse];

    fn deref(&self) -> &[BucketUse] {
        static UNUSED: LazyLock<[BucketUse; COUNT]> = LazyLock::new(|| [BucketUse::default(); _]);
        if self.0.len() == COUNT { &self.0 } else { &*UNUSED }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_takes_the_smallest_bucket_that_holds_it() {
        for (bucket, size) in SIZES.into_iter().enumerate() {
            assert_eq!(
                [index(size - 1), index(size), index(size + 1)],
                [bucket, bucket, bucket + 1]
            );
        }
        assert_eq!([index(0), index(1), index(u64::MAX)], [0, 0, OVERSIZE]);
    }
}
