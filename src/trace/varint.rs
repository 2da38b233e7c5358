//! LEB128 numbers, alone or as differences from the one before.

#[derive(Debug, Default)]
pub struct ColumnWriter {
    pub bytes: Vec<u8>,
    previous: u64,
}

impl ColumnWriter {
    #[inline]
    pub fn put(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Zigzag-encoded, so that a small step down is short too.
    #[inline]
    pub fn put_change(&mut self, value: u64) {
        let change = value.wrapping_sub(std::mem::replace(&mut self.previous, value)) as i64;
        self.put(((change << 1) ^ (change >> 63)) as u64);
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

    #[inline]
    pub fn take(&mut self) -> Option<u64> {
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

    #[inline]
    pub fn take_change(&mut self) -> Option<u64> {
        let zigzag = self.take()?;
        self.previous = self.previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        Some(self.previous)
    }
}
