//! Phrases that several findings share.

use std::collections::BTreeMap;

use super::Finding;
use crate::event::{Call, Caller, Catalog, HeapInfo, HeapKind, StackId};
use crate::model::sites::SiteUse;
use crate::model::{names, site};
use crate::units::bytes;

const EXPANDABLE: &str = "expandable_segments:True";

fn set_expandable() -> String {
    format!("Set PYTORCH_CUDA_ALLOC_CONF={EXPANDABLE}, or ")
}

/// A remedy and its what-if configuration: PyTorch's setting where it `applies`, and the advice.
pub fn expandable_or(applies: bool, advice: &str) -> (String, Option<String>) {
    match applies {
        true => (format!("{}{advice}.", set_expandable()), Some(EXPANDABLE.into())),
        false => (format!("{}.", capitalized(advice)), None),
    }
}

/// Leaves the advice of [`expandable_or`], and points to the search, since another setting may help.
pub fn withdraw_setting(finding: &mut Finding) {
    finding.remedy = capitalized(finding.remedy.trim_start_matches(&set_expandable()));
    finding.remedy += " `gpuheap-top whatif` tries PyTorch's other settings on this trace.";
    finding.setting = None;
}

pub fn stream_name(stream: u64) -> String {
    if stream == 0 { "the default stream".into() } else { format!("stream {stream:#x}") }
}

/// As the subject of a sentence.
pub fn allocator(info: &HeapInfo) -> String {
    let label = if info.label.is_empty() { String::new() } else { format!(" ({})", info.label) };
    match info.kind {
        HeapKind::Torch => "PyTorch".into(),
        HeapKind::Rmm => "RMM".into(),
        HeapKind::Pool => format!("the stream-ordered pool{label}"),
        HeapKind::Custom => format!("the custom allocator{label}"),
        kind => format!("the {} heap", kind.name()),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `a.py:3 (2 GiB), b.py:9 (64 MiB)`; none if no site is known.
pub fn listed(sites: &[SiteUse]) -> Option<String> {
    let named = sites.iter().filter_map(|site| Some((site.site.as_ref()?, site.bytes)));
    let named: Vec<_> =
        named.take(3).map(|(site, sum)| format!("{site} ({})", bytes(sum))).collect();
    (!named.is_empty()).then(|| named.join(", "))
}

/// `kernel fill`, or its candidates; none for a host call.
pub fn kernel_of(call: &Call, catalog: &Catalog) -> Option<String> {
    let Caller::Gpu(thread) = call.caller else { return None };
    let names = names::candidates(catalog, thread.kernels);
    Some(match names[..] {
        [] => "a kernel".into(),
        [name] => format!("kernel {name}"),
        _ => format!("one of the kernels {}", names.join(", ")),
    })
}

/// One cause is one finding, by however many stacks its line was reached.
pub fn by_site<T>(
    catalog: &Catalog,
    items: impl IntoIterator<Item = T>,
    stack: impl Fn(&T) -> StackId,
) -> impl Iterator<Item = Vec<T>> {
    let mut sites = BTreeMap::<_, Vec<T>>::new();
    for item in items {
        sites.entry(site::site(catalog, stack(&item)).map(site::label)).or_default().push(item);
    }
    sites.into_values()
}
