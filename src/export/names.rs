//! What processes and heaps are called outside the trace.

use crate::event::{Catalog, HeapId, ProcessId};

pub fn process(catalog: &Catalog, id: ProcessId) -> String {
    let Some(process) = catalog.process(id) else { return String::new() };
    let pid = process.pid.map(|pid| format!(" pid {pid}"));
    let rank = process.rank.map(|rank| format!(" rank {rank}"));
    format!("{}{}{}", process.name, pid.unwrap_or_default(), rank.unwrap_or_default())
}

/// Within its process.
pub fn heap(catalog: &Catalog, id: HeapId) -> String {
    let Some(heap) = catalog.heap(id) else { return String::new() };
    let name = format!("{} {}", heap.kind.name(), heap.label);
    format!("{} heap on device {}", name.trim_end(), heap.device)
}
