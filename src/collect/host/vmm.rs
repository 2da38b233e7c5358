//! VMM memory, which goes only after both its last unmap and its last release.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::collect::history::Turn;
use crate::event::{Action, Api, Call, Fact, Free, HeapId, Mapping};
use crate::wire::{Op, Record};

/// Blocks are keyed by a serial number, since the driver may reuse a handle whose memory is still mapped.
#[derive(Default)]
pub struct Vmm {
    serial: u64,
    by_handle: HashMap<u64, u64>,
    by_address: BTreeMap<u64, u64>,
    blocks: HashMap<u64, Physical>,
}

struct Physical {
    heap: HeapId,
    size: u64,
    references: u64,
    mappings: u64,
}

pub fn is_vmm(freeing: &Record) -> bool {
    freeing.code == Api::MemRelease as u8 || freeing.code == Api::MemUnmap as u8
}

/// Whether `later` shows that an unfinished release or unmap has succeeded, by using what it gave up.
pub fn proves(later: &Record, freeing: &Record) -> bool {
    if freeing.code == Api::MemRelease as u8 {
        return (later.op, later.code, later.address)
            == (Op::Alloc as u8, Api::MemCreate as u8, freeing.address);
    }
    let end = |record: &Record| record.address.saturating_add(record.size);
    later.op == Op::Mapped as u8 && later.address < end(freeing) && freeing.address < end(later)
}

impl Vmm {
    /// Returns the block's key.
    pub fn create(&mut self, handle: u64, heap: HeapId, size: u64) -> u64 {
        self.serial += 1;
        self.by_handle.insert(handle, self.serial);
        self.blocks.insert(self.serial, Physical { heap, size, references: 1, mappings: 0 });
        self.serial
    }

    /// An unknown handle is an imported one, whose memory its own process counts.
    fn find(&mut self, handle: u64) -> Option<(u64, &mut Physical)> {
        let key = *self.by_handle.get(&handle)?;
        Some((key, self.blocks.get_mut(&key)?))
    }

    pub fn retain(&mut self, handle: u64) {
        if let Some((_, block)) = self.find(handle) {
            block.references += 1;
        }
    }

    pub fn map(&mut self, record: &Record, turn: &mut Turn) {
        let Some((key, block)) = self.find(record.owner) else { return };
        block.mappings += 1;
        let mapping = Mapping { key, address: record.address, size: record.size };
        turn.event(record.time, Fact::Mapped { heap: block.heap, mapping });
        self.by_address.insert(record.address, key);
    }

    /// Applies a release or unmap that succeeded. Returns the heap and size of a block that it freed.
    pub fn give_up(
        &mut self,
        freeing: &Record,
        mut call: Call,
        turn: &mut Turn,
    ) -> Option<(HeapId, u64)> {
        let mut touched = Vec::new();
        if call.api == Api::MemUnmap {
            let range = freeing.address..freeing.address.saturating_add(freeing.size);
            for (address, key) in self.by_address.extract_if(range, |_, _| true) {
                let Some(block) = self.blocks.get_mut(&key) else { continue };
                block.mappings -= 1;
                turn.event(freeing.time, Fact::Unmapped { heap: block.heap, address });
                touched.push(key);
            }
        } else if let Some((key, block)) = self.find(freeing.address) {
            block.references = block.references.saturating_sub(1);
            touched.push(key);
        }

        let mut freed = None;
        for key in touched {
            if self
                .blocks
                .get(&key)
                .is_some_and(|block| block.references == 0 && block.mappings == 0)
                && let Some(Physical { heap, size, .. }) = self.blocks.remove(&key)
            {
                turn.event(freeing.time, Action::Free(Free { heap, key, pending: false, call }));
                // One call has one duration, however many blocks it frees.
                (call.duration, freed) = (None, Some((heap, size)));
            }
        }
        if self.by_handle.len() > 2 * self.blocks.len() + 1024 {
            self.by_handle.retain(|_, key| self.blocks.contains_key(key));
        }
        freed
    }
}
