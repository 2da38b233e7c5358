//! Copies a time range of a trace, with facts that restore the state at its start.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Source;
use crate::event::{
    Alloc, Call, Definition, Event, Fact, Layout, Mark, MarkKind, Nanos, ProcessId, Sink,
};
use crate::model::Heap;
use crate::trace::Trace;

/// Times stay as they are, so that a moment has the same time in both traces.
pub fn copy(source: Source, from: Nanos, to: Nanos, sink: &mut impl Sink) -> Result<()> {
    let trace = source.trace;
    let first = from.checked_sub(1).map_or(Ok(0), |before| trace.position_at(before))?;
    for mut definition in trace.catalog().definitions() {
        if let Definition::Recording(recording) = &mut definition {
            recording.starts_midway |= first > 0;
            recording.incomplete = !trace.is_whole();
        }
        sink.define(definition);
    }

    let model = trace.model_at(first)?;
    // A nested heap's regions are blocks of the heap around it, which must be there first.
    let mut heaps: Vec<_> = model.heaps().iter().collect();
    heaps.sort_by_key(|heap| heap.info.nested);
    let state =
        lasting_facts(trace, first)?.into_iter().chain(heaps.into_iter().flat_map(contents));
    state.for_each(|fact| sink.event(Event { time: from, action: fact.into() }));

    let mut position = first;
    for events in trace.events(first..trace.position_at(to)?.max(first)) {
        for event in events? {
            sink.event(event);
            position += 1;
            (source.reached)(position);
        }
    }
    Ok(())
}

fn contents(heap: &Heap) -> Vec<Fact> {
    let (id, mut facts) = (heap.id, Vec::new());
    match (heap.info.layout, heap.level().reserved) {
        (Layout::Regions, _) => {
            let regions = heap.survey().regions.into_iter();
            facts.extend(regions.map(|each| Fact::RegionAdded { heap: id, region: each.region }));
        }
        (Layout::Arena | Layout::Sampled, Some(bytes)) => {
            facts.push(Fact::Reserved { heap: id, bytes })
        }
        _ => {}
    }
    facts.extend(heap.release_threshold.map(|bytes| Fact::ReleaseThreshold { heap: id, bytes }));
    facts.extend(heap.cap.map(|bytes| Fact::Cap { heap: id, bytes }));

    let mut blocks: Vec<_> = heap.blocks().collect();
    blocks.sort_unstable_by_key(|block| block.key);
    facts.extend(blocks.into_iter().map(|block| Fact::Present {
        block: Alloc {
            heap: id,
            key: block.key,
            handle: block.handle,
            requested: block.requested,
            used: block.used,
            stream: block.stream,
            call: Call { stack: block.stack, ..Call::default() },
        },
        pending: block.pending,
    }));
    facts.extend(heap.mappings().map(|&mapping| Fact::Mapped { heap: id, mapping }));
    facts
}

/// The facts before a position that still hold there: charges, losses and open ranges.
fn lasting_facts(trace: &Trace, end: u64) -> Result<Vec<Fact>> {
    let mut by_process = BTreeMap::<ProcessId, Vec<Fact>>::new();
    let mut open = BTreeMap::new();
    for events in trace.events(0..end) {
        for fact in events?.iter().filter_map(|event| event.action.fact()) {
            match *fact {
                Fact::Charged(charge) => {
                    by_process.entry(charge.process).or_default().push(fact.clone())
                }
                Fact::Lost { process, .. } => {
                    by_process.entry(process).or_default().push(fact.clone())
                }
                Fact::Marked(Mark { process, kind: MarkKind::Begin(id), .. }) => {
                    open.insert((process, id), fact.clone());
                }
                Fact::Marked(Mark { process, kind: MarkKind::End(id), .. }) => {
                    open.remove(&(process, id));
                }
                Fact::Ended { process } => {
                    by_process.remove(&process);
                    open.retain(|(owner, _), _| *owner != process);
                }
                _ => {}
            }
        }
    }
    Ok(by_process.into_values().flatten().chain(open.into_values()).collect())
}
