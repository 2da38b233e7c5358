//! PyTorch's memory snapshots. One holds the allocator's final state and, at best, the last part of
//! its history, so the first state is worked out backwards and the history then played forwards.

mod annotations;
mod device;
mod regions;
mod replay;
mod stacks;
mod tables;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::{Result, bail, ensure};

use super::input::Input;
use super::pickle;
use crate::event::{
    Certainty, Definition, DeviceInfo, Gap, HeapInfo, HeapKind, Layout, Nanos, ProcessId,
    ProcessInfo, Recording, Registrar, Setting, Sink, Source,
};
use crate::model::TorchConfig;
use crate::units;
use annotations::Marks;
use device::{Device, History};
use replay::Replay;
use tables::{Entry, Item, MAX_DEVICES, Node, Snapshot, Tables};
use words::Word;

/// A pickle can name one list many times, and so stand for far more than it holds.
const MAX_REPEATS: usize = 8;
const NOT_A_SNAPSHOT: &str = "it is a pickle, but not a PyTorch memory snapshot";

pub fn import(input: Input, name: &str, out: &mut Registrar<impl Sink>) -> Result<()> {
    let mut tables = Tables::default();
    let snapshot = match pickle::read(input, &mut tables)? {
        Item::Node(Node::Snapshot(index)) => tables.snapshots[index as usize],
        Item::Node(segments @ (Node::List(_) | Node::Stack(0))) => {
            let none = Node::Other;
            Snapshot { segments, traces: none, settings: none, annotations: none }
        }
        _ => bail!(NOT_A_SNAPSHOT),
    };
    let devices = devices(&tables, &snapshot)?;
    let clock = Clock::of(&devices);
    out.define(Definition::Recording(Recording {
        source: Source::TorchSnapshot,
        title: name.into(),
        started: clock.origin.map(|micros| micros * 1000),
        timed: clock.origin.is_some(),
        starts_midway: devices.values().any(|device| device.first.regions.bytes() > 0),
        incomplete: false,
    }));
    let process = out.process(ProcessInfo { name: name.into(), ..ProcessInfo::default() });
    let mut config = TorchConfig::DEFAULT;
    if let Node::Settings(index) = snapshot.settings {
        let value;
        (value, config) = tables.settings[index as usize].clone();
        out.define(Definition::Setting(Setting {
            process,
            name: TorchConfig::VARIABLE.into(),
            value,
        }));
    }
    warn(&devices, out);

    let stacks = tables.stacks.define(out);
    let mut replays = Vec::new();
    for (ordinal, device) in devices {
        out.define(Definition::Device(DeviceInfo { process, ordinal, ..DeviceInfo::default() }));
        let heap = out.heap(heap(process, ordinal, &device, &config));
        replays.push(Replay::new(device, (process, heap), config, &stacks));
    }
    play(
        &mut replays,
        Marks::new(&tables, snapshot.annotations, process, clock.origin),
        clock,
        out,
    )?;
    if let mismatches @ 1.. = replays.iter().map(|replay| replay.mismatches).sum() {
        out.warn(format!(
            "the snapshot's history and its final state disagree in {} places, so figures before \
             the end may be off",
            units::count(mismatches)
        ));
    }
    Ok(())
}

/// The devices that have a segment or a history, each with its first state.
fn devices<'a>(tables: &'a Tables, snapshot: &Snapshot) -> Result<BTreeMap<u32, Device<'a>>> {
    let mut allowed = MAX_REPEATS * tables.listed();
    let mut items = |list: Node| -> Result<&'a [Node]> {
        let items = tables.items(list);
        ensure!(
            items.len() <= allowed,
            "it repeats its lists over the limit of {MAX_REPEATS} times"
        );
        allowed -= items.len();
        Ok(items)
    };
    ensure!(matches!(snapshot.segments, Node::List(_) | Node::Stack(0)), NOT_A_SNAPSHOT);
    let mut devices = BTreeMap::new();
    for (ordinal, &trace) in (0..).zip(items(snapshot.traces)?) {
        ensure!(u64::from(ordinal) < MAX_DEVICES, "it has over the limit of {MAX_DEVICES} devices");
        let nodes = items(trace)?;
        if let Some(position) = nodes.iter().position(|node| !matches!(node, Node::Entry(_))) {
            bail!("item {position} of the history of device {ordinal} has no action");
        }
        if !nodes.is_empty() {
            devices.insert(ordinal, Device::new(History { tables, nodes }));
        }
    }
    for &node in items(snapshot.segments)? {
        let Node::Segment(index) = node else { bail!(NOT_A_SNAPSHOT) };
        let segment = &tables.segments[index as usize];
        let blocks = items(segment.blocks)?.iter().filter_map(|node| match node {
            Node::Block(index) => Some(&tables.blocks[*index as usize]),
            _ => None,
        });
        let without_history = || Device::new(History { tables, nodes: &[] });
        devices.entry(segment.device).or_insert_with(without_history).add_segment(segment, blocks);
    }
    devices.values_mut().for_each(Device::rewind);
    Ok(devices)
}

fn warn(devices: &BTreeMap<u32, Device>, out: &mut Registrar<impl Sink>) {
    let entries = || devices.values().flat_map(|device| device.history.iter());
    if devices.is_empty() {
        out.warn("the snapshot is empty: PyTorch held no GPU memory when it was taken");
    } else if entries().all(|(_, entry)| entry.action == Some(Word::Snapshot)) {
        out.warn(Gap::NO_HISTORY);
    }
    if let uneven @ 1.. = devices.values().map(|device| device.uneven).sum::<usize>() {
        out.warn(format!("in {uneven} of the snapshot's segments, the blocks do not add up to it"));
    }
    if let unknown @ 1.. = entries().filter(|(_, entry)| entry.action.is_none()).count() {
        out.warn(format!(
            "{unknown} of the snapshot's events are of an unknown kind, and left out"
        ));
    }
}

/// A history gives requested sizes only. What a block takes follows from the allocator's rules, and
/// is exact if the blocks of the final state bear those out.
fn heap(process: ProcessId, ordinal: u32, device: &Device, config: &TorchConfig) -> HeapInfo {
    let mut info = HeapInfo::new(process, ordinal, HeapKind::Torch, Layout::Regions);
    for block in device.last.blocks.values() {
        let (Some(requested), Some(size)) = (block.requested, block.size) else {
            info.requested = Certainty::Unknown;
            continue;
        };
        let rounded = config.round(requested);
        let unsplit = size > rounded && !TorchConfig::is_small(rounded);
        if size != rounded && (!unsplit || config.splits_large(rounded, size)) {
            info.used = Certainty::Inferred;
        }
    }
    if device.history.nodes.is_empty() {
        info.used = Certainty::Measured;
    }
    info
}

#[derive(Clone, Copy)]
struct Clock {
    /// The first entry's time, if every entry has one.
    origin: Option<u64>,
}

impl Clock {
    fn of(devices: &BTreeMap<u32, Device>) -> Self {
        let entries = devices.values().flat_map(|device| device.history.iter());
        Self { origin: entries.map(|(_, entry)| entry.time).min().filter(|&time| time > 0) }
    }

    fn time(self, (position, entry): (usize, &Entry)) -> Nanos {
        self.origin
            .map_or((position as u64 + 1) * Recording::TICK, |origin| (entry.time - origin) * 1000)
    }
}

/// Merges the devices' histories and the annotations by time.
fn play(
    replays: &mut [Replay],
    mut marks: Marks,
    clock: Clock,
    out: &mut Registrar<impl Sink>,
) -> Result<()> {
    let mut order = BinaryHeap::new();
    for (number, replay) in replays.iter_mut().enumerate() {
        replay.start(&mut |action| out.event(0, action))?;
        order.extend(replay.next().map(|next| Reverse((clock.time(next), number))));
    }
    let mut now = 0;
    while let Some(Reverse((_, number))) = order.pop() {
        let (replay, until) =
            (&mut replays[number], order.peek().map_or(Nanos::MAX, |next| next.0.0));
        while let Some(time) = replay.next().map(|next| clock.time(next)) {
            if time > until {
                order.push(Reverse((time, number)));
                break;
            }
            now = now.max(time);
            marks.emit_until(now, out);
            replay.step(&mut |action| out.event(now, action))?;
        }
    }
    replays
        .iter_mut()
        .try_for_each(|replay| replay.finish(&mut |action| out.event(now, action)))?;
    marks.emit_until(Nanos::MAX, out);
    Ok(())
}
