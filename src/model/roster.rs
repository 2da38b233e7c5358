//! Which heaps and devices each process has. A test suite leaves thousands of processes in a trace,
//! so nothing that concerns one of them may go through all.

use std::collections::{BTreeMap, BTreeSet};

use super::Heap;
use crate::event::{DeviceInfo, HeapId, ProcessId};

#[derive(Clone, Debug, Default)]
pub(super) struct Roster {
    heaps: BTreeSet<(ProcessId, HeapId)>,
    /// By process and ordinal.
    pub devices: BTreeMap<(ProcessId, u32), DeviceInfo>,
    /// A trace may define a device twice.
    devices_seen: usize,
}

impl Roster {
    /// Takes in what the two lists have gained, and returns the new heaps.
    pub fn enrol<'a>(&mut self, heaps: &'a [Heap], devices: &[DeviceInfo]) -> &'a [Heap] {
        for device in devices.iter().skip(self.devices_seen) {
            self.devices.entry((device.process, device.ordinal)).or_insert_with(|| device.clone());
            self.devices_seen += 1;
        }
        let new = &heaps[self.heaps.len()..];
        self.heaps.extend(new.iter().map(|heap| (heap.info.process, heap.id)));
        new
    }

    /// In the order of their ids.
    pub fn heaps_of(&self, process: ProcessId) -> impl Iterator<Item = HeapId> + Clone {
        self.heaps.range((process, HeapId(0))..=(process, HeapId(u32::MAX))).map(|&(_, id)| id)
    }
}
