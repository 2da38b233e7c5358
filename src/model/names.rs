//! What things are called outside the trace.

use super::site;
use crate::event::{Catalog, HeapId, HeapKind, KernelSetId, ProcessId, StackId};

pub fn process(catalog: &Catalog, id: ProcessId) -> String {
    let Some(process) = catalog.process(id) else { return String::new() };
    let pid = process.pid.map(|pid| format!(" pid {pid}"));
    let rank = process.rank.map(|rank| format!(" rank {rank}"));
    format!("{}{}{}", process.name, pid.unwrap_or_default(), rank.unwrap_or_default())
}

/// Within its process.
pub fn heap(catalog: &Catalog, id: HeapId) -> String {
    let Some(heap) = catalog.heap(id) else { return String::new() };
    format!("{} heap on device {}", heap_kind(heap.kind, &heap.label), heap.device)
}

/// With the label that tells it from others of its kind.
pub fn heap_kind(kind: HeapKind, label: &str) -> String {
    format!("{} {label}", kind.name()).trim_end().into()
}

/// A kernel that several modules hold is named once.
pub fn candidates(catalog: &Catalog, set: KernelSetId) -> Vec<&str> {
    let kernels = catalog.kernel_set(set).iter().filter_map(|&id| catalog.kernel(id));
    let mut names: Vec<_> = kernels.map(|kernel| kernel.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// The kernel that made an in-kernel call, or the candidates.
pub fn kernels(catalog: &Catalog, set: KernelSetId) -> Option<String> {
    let names = candidates(catalog, set);
    (!names.is_empty()).then(|| names.join(" or "))
}

pub fn site(catalog: &Catalog, stack: StackId) -> Option<String> {
    site::site(catalog, stack).map(site::label)
}
