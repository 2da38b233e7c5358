//! What things are called outside the trace.

use crate::event::{Catalog, HeapId, KernelSetId, ProcessId, StackId};
use crate::model::site;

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

/// The kernel that made an in-kernel call, or the candidates.
pub fn kernels(catalog: &Catalog, set: KernelSetId) -> Option<String> {
    let kernels = catalog.kernel_set(set).iter().filter_map(|&id| catalog.kernel(id));
    let names: Vec<_> = kernels.map(|kernel| kernel.name.as_str()).collect();
    (!names.is_empty()).then(|| names.join(" or "))
}

pub fn site(catalog: &Catalog, stack: StackId) -> Option<String> {
    site::site(catalog, stack).map(site::label)
}
