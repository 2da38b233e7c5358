//! One attached process: its ring, and the translators of what comes through it.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use foldhash::HashMap;

use super::device::Device;
use super::frameworks::Frameworks;
use super::history::{History, Turn};
use super::host::Host;
use super::nvml::{Reading, Sampler, uuid_text};
use super::stacks::Stacks;
use crate::event::{
    Charge, Definition, DeviceInfo, DeviceSample, Fact, LedgerRow, Nanos, ProcessId, StackId,
};
use crate::units;
use crate::wire::device::DeviceMemory;
use crate::wire::ring::{Batch, Gauge, Header, Reader};
use crate::wire::{self, Note, Op, now};

const SAMPLE_INTERVAL: Nanos = 250_000_000;

pub struct Process {
    id: ProcessId,
    /// As the recorder sees it.
    pub pid: u32,
    pub token: Nanos,
    /// It has exited or become another program, so its ring will get nothing more.
    pub ended: bool,
    ring: Reader,
    stacks: Stacks,
    contexts: HashMap<u32, u32>,
    translators: Translators,
    next_sample: Nanos,
}

#[derive(Default)]
struct Translators {
    host: Host,
    frameworks: Frameworks,
    device: Device,
    /// By ordinal.
    cards: BTreeMap<u32, Watched>,
    /// What each context has been charged, to give back at its end.
    charges: BTreeMap<(u32, LedgerRow), i64>,
}

struct Watched {
    uuid: Option<String>,
    /// The last sample that went into the trace, and the process's count of changes then.
    last: Option<(DeviceSample, Option<u64>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    Busy,
    /// More is waiting.
    Behind,
}

/// Reads the driver's figures for one process.
struct Probe<'a> {
    sampler: &'a Sampler,
    header: &'a Header,
    pid: u32,
}

impl Process {
    pub fn new(id: ProcessId, pid: u32, token: Nanos, ring: Reader, stacks: Stacks) -> Self {
        let (contexts, translators) = Default::default();
        Self { id, pid, token, ended: false, ring, stacks, contexts, translators, next_sample: 0 }
    }

    pub fn check_liveness(&mut self) {
        self.ended = self.ended || self.ring.is_abandoned();
    }

    pub fn accept(&mut self, memory: DeviceMemory, sent: OwnedFd) {
        self.translators.device.accept(memory, sent);
    }

    /// Translates a batch. An ended process that is not behind has had its last turn.
    pub fn take_turn(
        &mut self,
        history: &mut History,
        batch: &mut Batch,
        sampler: &Sampler,
    ) -> Activity {
        let changes = self.ring.header().changes(0);
        self.ring.read(batch, self.ended);
        let (process, now) = (self.id, now());
        let turn = &mut Turn {
            history,
            process,
            stacks: &mut self.stacks,
            contexts: &mut self.contexts,
            now,
        };
        let probe = Probe { sampler, header: self.ring.header(), pid: self.pid };
        let translators = &mut self.translators;

        if batch.lost > 0 {
            turn.event(0, Fact::Lost { process, count: batch.lost });
        }
        for (place, record) in batch.records.iter().enumerate() {
            match Op::from_code(record.op) {
                Some(Op::Framework) => translators.frameworks.record(record, turn),

                Some(Op::NoteStart) => {
                    if let Some((time, note)) = batch.notes.pop_front() {
                        translators.note(time, note, &probe, turn);
                    }
                }
                Some(op) => translators.host.record(op, record, &batch.records[place + 1..], turn),
                None => turn.event(0, Fact::Lost { process, count: 1 }),
            }
        }
        let last = self.ended && !batch.behind;
        if last {
            translators.frameworks.close(turn);
        }
        let on_gpu = translators.device.drain(turn, last);
        if let count @ 1.. = std::mem::take(&mut turn.history.sink.left_out) {
            turn.event(0, Fact::Lost { process, count });
        }
        if on_gpu == Activity::Behind || batch.behind {
            return Activity::Behind;
        }

        if last {
            if translators.host.unseen_frees > 0 {
                let frees = units::plural(translators.host.unseen_frees, "free");
                turn.history.warn(format!("{frees} had no recorded allocation"));
            }
            turn.event(now, Fact::Ended { process });
        } else if now >= self.next_sample && changes.is_some() && !turn.contexts.is_empty() {
            for (&device, card) in &mut translators.cards {
                if let Some(reading) =
                    probe.read(card).filter(|_| probe.header.changes(0) == changes)
                {
                    card.record(device, reading, changes, now, turn);
                }
            }
            // However slow NVML is, sampling must leave the recorder its time for the rings.
            self.next_sample =
                now + (100 * (wire::now() - now)).clamp(SAMPLE_INTERVAL, 40 * SAMPLE_INTERVAL);
        }
        if batch.records.is_empty() { on_gpu } else { Activity::Busy }
    }
}

impl Translators {
    fn note(&mut self, time: Nanos, note: Note, probe: &Probe, turn: &mut Turn) {
        let process = turn.process;
        match note {
            Note::Warning(warning) => turn.history.warn(warning),
            Note::Card(card) => {
                let (ordinal, uuid) = (card.ordinal, card.uuid.map(uuid_text));
                if self.cards.insert(ordinal, Watched { uuid: uuid.clone(), last: None }).is_none()
                {
                    let info =
                        DeviceInfo { process, ordinal, uuid, name: card.name, total: card.total };
                    turn.history.define(Definition::Device(info));
                }
            }
            Note::Context { id, device } => drop(turn.contexts.insert(id, device)),
            Note::ContextEnded { id } => self.teardown(id, time, turn),
            Note::Pool { handle, device, default, release_threshold } => {
                self.host.heaps.describe_pool(handle, device, default);
                self.host.heaps.set_threshold(handle, release_threshold, time, turn);
            }
            Note::PoolEnded { handle } => self.host.heaps.end_pool(handle, time, turn),
            Note::Charge { context, row, bytes, stack, kernel } => {
                let charged = self.charges.entry((context, row)).or_default();
                let before = std::mem::replace(charged, charged.saturating_add(bytes).max(0));
                let (device, stack) = (turn.device_of(context), turn.stack(stack));
                let kernel = kernel.and_then(|kernel| self.device.kernel(kernel));
                turn.event(
                    time,
                    Fact::Charged(Charge {
                        process,
                        device,
                        row,
                        bytes: *charged - before,
                        stack,
                        kernel,
                    }),
                );
            }
            Note::Gauge { device, ticket, settled } => {
                // The program waits at a moment that matters, such as a context's end.
                if settled {
                    self.device.catch_up(turn);
                }
                let changes = probe.header.changes(0);
                let card = self.cards.get_mut(&device);
                let reading = card.as_ref().and_then(|card| probe.read(card));
                if let (Some(card), Some(reading)) = (card, reading)
                    && settled
                    && changes.is_some_and(|before| probe.header.changes(0) == Some(before))
                {
                    card.record(device, reading, changes, time, turn);
                }
                let device_used = reading.map(|reading| reading.device_used);
                probe.header.answer(
                    ticket,
                    Gauge { device_used, process_used: reading.and_then(|r| r.process_used) },
                );
            }
            Note::Teardown => turn.event(time, Fact::Teardown { process }),
            Note::Stack(note) => turn.stacks.note(note, turn.history),
            Note::Framework(note) => self.frameworks.note(time, note, turn),
            Note::Device(note) => self.device.note(time, note, turn),
        }
    }

    fn teardown(&mut self, context: u32, time: Nanos, turn: &mut Turn) {
        let (process, device) = (turn.process, turn.device_of(context));
        self.device.before_teardown(context, time, turn);
        turn.event(time, Fact::Teardown { process });
        self.device.teardown(context, time, turn);
        self.host.teardown(context, time, turn);
        for ((_, row), bytes) in self.charges.extract_if(.., |&(owner, _), _| owner == context) {
            let refund =
                Charge { process, device, row, bytes: -bytes, stack: StackId::NONE, kernel: None };
            turn.event(time, Fact::Charged(refund));
        }
        turn.contexts.remove(&context);
    }
}

impl Probe<'_> {
    /// The driver takes an exiting process's memory back with no call that the agent could see, and
    /// only after the process has lost its address space. Pid zero is one of another namespace.
    fn is_exiting(&self) -> bool {
        self.pid != 0
            && std::fs::read(format!("/proc/{}/statm", self.pid))
                .map_or(true, |sizes| sizes.starts_with(b"0 "))
    }

    fn read(&self, card: &Watched) -> Option<Reading> {
        let reading =
            self.sampler.read(card.uuid.as_ref()?, self.pid).filter(|_| !self.is_exiting())?;
        if reading.process_used.is_some() && reading.processes > 1 {
            self.header.set_crowded(true);
        }
        Some(reading)
    }
}

impl Watched {
    fn record(
        &mut self,
        device: u32,
        reading: Reading,
        changes: Option<u64>,
        time: Nanos,
        turn: &mut Turn,
    ) {
        let Reading { device_used, process_used, .. } = reading;
        let sample = DeviceSample { process: turn.process, device, device_used, process_used };
        // Without a context there, the process is missing from the driver's list for that reason alone.
        let has_context = turn.contexts.values().any(|&own| own == device);
        if has_context && self.last.replace((sample, changes)) != Some((sample, changes)) {
            turn.event(time, Fact::Sampled(sample));
        }
    }
}
