//! LEB128 numbers, alone or as differences from the one before.
//!
//! The lengths of times, sizes and addresses cannot be predicted, so a number is handled as one
//! word, with no branch on its length. Callers name the `usual` length, a constant of up to eight
//! bytes: a longer number takes a slower way, and a shorter word fewer instructions.

/// The bit of each byte that says that more follow.
const MORE: u64 = 0x8080_8080_8080_8080;

#[derive(Debug, Default)]
pub struct ColumnWriter {
    pub bytes: Vec<u8>,
    previous: u64,
}

impl ColumnWriter {
    #[inline(always)]
    pub fn put(&mut self, value: u64, usual: u32) {
        let short = value & ((1 << (7 * usual)) - 1);
        if short != value {
            return self.put_bytewise(value);
        }
        let word = spread(short);
        let (last, end) = ((word | 1).ilog2() / 8, self.bytes.len());
        let word = word | MORE & ((1 << (8 * last)) - 1);
        self.bytes.extend_from_slice(&word.to_le_bytes()[..usual as usize]);
        self.bytes.truncate(end + last as usize + 1);
    }

    #[cold]
    fn put_bytewise(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Zigzag-encoded, so that a small step down is short too.
    #[inline(always)]
    pub fn put_change(&mut self, value: u64, usual: u32) {
        let change = value.wrapping_sub(std::mem::replace(&mut self.previous, value)) as i64;
        self.put(((change << 1) ^ (change >> 63)) as u64, usual);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.previous = 0;
    }
}

#[derive(Debug, Default)]
pub struct ColumnReader<'a> {
    pub bytes: &'a [u8],
    previous: u64,
}

impl<'a> ColumnReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, previous: 0 }
    }

    #[inline(always)]
    pub fn take(&mut self, usual: u32) -> Option<u64> {
        let Some(word) = self.bytes.first_chunk() else { return self.take_bytewise() };
        let within = u64::MAX >> (64 - 8 * usual);
        let word = u64::from_le_bytes(*word) & within;
        let ends = !word & MORE & within;
        if ends == 0 {
            return self.take_bytewise();
        }
        self.bytes = &self.bytes[ends.trailing_zeros() as usize / 8 + 1..];
        Some(gather(word & (ends ^ (ends - 1))))
    }

    #[cold]
    fn take_bytewise(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.bytes.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    pub fn take_change(&mut self, usual: u32) -> Option<u64> {
        let zigzag = self.take(usual)?;
        self.previous = self.previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        Some(self.previous)
    }
}

/// The low 56 bits, seven to a byte.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let halves = value & 0x0fff_ffff | (value << 4) & 0x0fff_ffff_0000_0000;
    let pairs = halves & 0x0000_3fff_0000_3fff | (halves << 2) & 0x3fff_0000_3fff_0000;
    pairs & 0x007f_007f_007f_007f | (pairs << 1) & 0x7f00_7f00_7f00_7f00
}

/// Undoes [`spread`].
#[inline(always)]
fn gather(word: u64) -> u64 {
    let pairs = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let halves = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    halves & 0x0fff_ffff | (halves & 0x0fff_ffff_0000_0000) >> 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_postcards_leb128_and_come_back() {
        let numbers = (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (u64::MAX / 3) >> bits]);
        let (numbers, mut column) = (Vec::<u64>::from_iter(numbers), ColumnWriter::default());
        for usual in [1, 2, 4, 8] {
            column.clear();
            column.put(numbers.len() as u64, usual);
            numbers.iter().for_each(|&number| column.put(number, usual));
            assert_eq!(column.bytes, postcard::to_stdvec(&numbers).unwrap());
            let mut column = ColumnReader::new(&column.bytes);
            assert_eq!(Vec::from_iter(std::iter::from_fn(|| column.take(usual)).skip(1)), numbers);
        }
    }
}
