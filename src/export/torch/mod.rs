//! A PyTorch memory snapshot. It has room for one allocator on each device of one process.

mod history;
mod pickler;
mod segments;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::Source;
use crate::event::{Catalog, Fact, HeapId, HeapKind, Layout, Mark, MarkKind, ProcessId};
use crate::import::pickle::opcodes::*;
use crate::model::{TorchConfig, names};
use crate::units;
use history::History;
use pickler::{Data, Shared, string};

const MAX_DEVICES: usize = 1024;
/// Of a device's heaps that are left out.
const MAX_NAMED: usize = 10;

/// Where each heap goes.
struct Plan {
    devices: HashMap<HeapId, usize>,
    /// Indexed by the snapshot's device.
    processes: Vec<Option<ProcessId>>,
    notes: Vec<String>,
}

impl Plan {
    /// A device shows its PyTorch heap, or else all its heaps whose blocks are segments of their own.
    fn new(catalog: &Catalog) -> Result<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, heap) in (0..).map(HeapId).zip(&catalog.heaps) {
            groups.entry((heap.process, heap.device)).or_default().push((id, heap));
        }
        let is_one_process =
            groups.keys().all(|key| Some(key.0) == groups.keys().next().map(|first| first.0));
        let mut plan =
            Self { devices: HashMap::default(), processes: Vec::new(), notes: Vec::new() };
        for ((process, ordinal), heaps) in groups {
            let device = if is_one_process { ordinal as usize } else { plan.processes.len() };
            ensure!(device < MAX_DEVICES, "a snapshot has room for {MAX_DEVICES} devices at most");
            plan.processes.resize(device, None);
            plan.processes.push(Some(process));
            if !is_one_process {
                let name = names::process(catalog, process);
                plan.notes
                    .push(format!("device {device} of the snapshot is device {ordinal} of {name}"));
            }
            let pools = heaps.iter().filter(|(_, heap)| heap.layout == Layout::Regions);
            let pool =
                pools.min_by_key(|(_, heap)| heap.kind != HeapKind::Torch).map(|(id, _)| *id);
            let mut homeless = Vec::new();
            for (id, heap) in &heaps {
                let is_shown = pool.map_or(
                    !matches!(heap.kind, HeapKind::Vmm | HeapKind::Pinned | HeapKind::Custom),
                    |pool| pool == *id,
                );
                if is_shown {
                    plan.devices.insert(*id, device);
                } else if is_one_process {
                    homeless.push(format!("the {}", names::heap(catalog, *id)));
                }
            }
            if homeless.len() > MAX_NAMED {
                let rest = homeless.split_off(MAX_NAMED - 1).len();
                homeless
                    .push(format!("{} more heaps on device {ordinal}", units::count(rest as u64)));
            }
            plan.notes
                .extend(homeless.iter().map(|what| format!("a snapshot has no place for {what}")));
        }
        Ok(plan)
    }
}

pub fn write(source: Source, out: &mut impl Write) -> Result<Vec<String>> {
    let catalog = &**source.trace.catalog();
    let (plan, recording, shared) = (Plan::new(catalog)?, &catalog.recording, Shared::new(catalog));
    let first = plan.processes.iter().take_while(|process| process.is_none()).count();
    let mut histories: Vec<_> = (0..plan.processes.len())
        .map(|device| History::new(device == first, recording.starts_midway))
        .collect();
    out.write_all(&[PROTO, 4, EMPTY_DICT, MARK])?;
    start_list("shared", out)?;
    out.write_all(&shared.bytes)?;
    start_list("device_traces", out)?;
    out.write_all(&[EMPTY_LIST, APPEND].repeat(first))?;

    let (mut annotations, mut open) = (Vec::new(), HashMap::default());
    let last = source.each_step(|step, model| {
        // Zero would stand for no clock.
        let micros = recording.started.unwrap_or(1000).saturating_add(step.event.time) / 1000;
        let (time, action) = (recording.timed.then_some(micros), &step.event.action);
        if let Some(heap) = action.heap().and_then(|id| model.heap(id))
            && let Some(&device) = plan.devices.get(&heap.id)
        {
            histories[device].follow(step, heap, time, &shared, out)?;
        }
        let (stage, name, process) = match action.fact() {
            Some(Fact::Teardown { process } | Fact::Ended { process }) => {
                let own = histories
                    .iter_mut()
                    .zip(&plan.processes)
                    .filter(|(_, p)| **p == Some(*process));
                own.for_each(|(history, _)| history.tear_down());
                return Ok(());
            }
            Some(Fact::Marked(Mark { process, kind: MarkKind::Begin(id), name, .. })) => {
                open.insert((*process, *id), name.clone());
                ("START", Some(name.clone()), process)
            }
            Some(Fact::Marked(Mark { process, kind: MarkKind::End(id), .. })) => {
                ("END", open.remove(&(*process, *id)), process)
            }
            _ => return Ok(()),
        };
        if let Some(name) = name
            && let Some(device) = plan.processes.iter().position(|p| *p == Some(*process))
        {
            shared.pickler(&mut annotations).append(&[
                ("stage", Data::Text(stage)),
                ("name", Data::Text(&name)),
                ("device", Data::Number(device as u64)),
                ("time_us", time.into()),
            ]);
        }
        Ok(())
    })?;
    histories.into_iter().skip(first).try_for_each(|history| history.finish(out))?;

    let (mut segments, mut settings) = (Vec::new(), Vec::new());
    for heap in last.before_teardown().heaps() {
        if let Some(&device) = plan.devices.get(&heap.id) {
            segments::write(heap, device as u64, &mut segments, &shared);
        }
    }
    let mut processes = plan.processes.iter().flatten();
    let setting = processes.find_map(|&process| catalog.setting(process, TorchConfig::VARIABLE));
    shared
        .pickler(&mut settings)
        .dict(&[(TorchConfig::VARIABLE, setting.map_or(Data::Unknown, Data::Text))]);

    for (key, items) in [("segments", &segments), ("external_annotations", &annotations)] {
        start_list(key, out)?;
        out.write_all(items)?;
    }
    out.write_all(&[string("allocator_settings"), settings].concat())?;
    out.write_all(&[SETITEMS, STOP])?;
    Ok(plan.notes)
}

fn start_list(key: &str, out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[string(key), vec![EMPTY_LIST]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::HeapInfo;

    #[test]
    fn heaps_that_are_left_out_take_a_few_lines_however_many_they_are() {
        let heap = |kind, layout| HeapInfo::new(ProcessId(0), 0, kind, layout);
        let mut heaps = vec![heap(HeapKind::Pool, Layout::Sampled); 5000];
        heaps.push(heap(HeapKind::Torch, Layout::Regions));
        let notes = Plan::new(&Catalog { heaps, ..Catalog::default() }).unwrap().notes;
        assert_eq!(
            notes[MAX_NAMED - 1..],
            ["a snapshot has no place for 4,991 more heaps on device 0"]
        );
    }
}
