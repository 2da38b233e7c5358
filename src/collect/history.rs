//! Where every process's events meet.

use foldhash::{HashMap, HashSet};

use super::stacks::Stacks;
use crate::event::{
    Action, Api, Call, Caller, Definition, Event, Nanos, ProcessId, Registrar, Sink, StackId,
};
use crate::trace::{Error, Limits, MAX_HEAPS, Writer};
use crate::units;
use crate::wire::Record;

pub type History = Registrar<Interleaver>;

/// In each round every process has a turn. Their events are merged by time, and each process's own
/// stay in the order of its ring.
pub struct Interleaver {
    pub writer: Writer,
    /// The wire's time at the start of the trace.
    epoch: Nanos,
    round: Vec<Event>,
    /// There is one process, and so nothing to merge.
    alone: bool,
    latest_in_turn: Nanos,
    /// What lies past them is left out, since it would make the whole trace unreadable.
    limits: Limits,
    exceeded: HashSet<&'static str>,
    /// The calls in heaps that were left out, until their process counts them as lost.
    pub left_out: u64,
}

impl Interleaver {
    pub fn new(writer: Writer, epoch: Nanos) -> Self {
        let (round, latest_in_turn, exceeded, left_out) = Default::default();
        let limits = Limits::sparing();
        Self { writer, epoch, round, alone: true, latest_in_turn, limits, exceeded, left_out }
    }

    pub fn begin_turn(&mut self, processes: usize) {
        (self.alone, self.latest_in_turn) = (processes == 1, 0);
    }

    pub fn end_round(&mut self) {
        self.merge();
        self.alone = true;
    }

    fn merge(&mut self) {
        self.round.sort_by_key(|event| event.time);
        self.round.drain(..).for_each(|event| self.writer.event(event));
    }

    /// Events of which none is later than `latest`. Kernels can make them faster than one thread
    /// encodes, so a large number goes to the writer as a whole, unmerged.
    pub fn events(&mut self, latest: Nanos, events: impl Iterator<Item = Event> + Send + 'static) {
        const BURST: usize = 4096;
        let events = events.map(move |event| Event { time: event.time.min(latest), ..event });
        if events.size_hint().1.is_none_or(|most| most < BURST) || !self.exceeded.is_empty() {
            return events.for_each(|event| self.event(event));
        }
        self.merge();
        let epoch = self.epoch;
        let events =
            events.map(move |event| Event { time: event.time.saturating_sub(epoch), ..event });
        self.writer.burst(latest.saturating_sub(epoch), events);
    }
}

impl Sink for Interleaver {
    fn define(&mut self, definition: Definition) {
        match self.limits.admit(&definition) {
            Ok(()) => self.writer.define(definition),
            Err(Error::TooLarge { what, limit }) if self.exceeded.insert(what) => {
                let warning = format!(
                    "a trace holds {} {what} at most, so later ones are left out",
                    units::count(limit as u64)
                );
                self.writer.define(Definition::Warning(warning));
            }
            Err(_) => {}
        }
    }

    /// Takes times on the wire's clock.
    #[inline]
    fn event(&mut self, mut event: Event) {
        if !self.exceeded.is_empty()
            && event.action.heap().is_some_and(|id| id.index() >= MAX_HEAPS)
        {
            self.left_out += u64::from(event.action.call().is_some());
            return;
        }
        event.time = event.time.saturating_sub(self.epoch);
        if self.alone {
            return self.writer.event(event);
        }
        self.latest_in_turn = self.latest_in_turn.max(event.time);
        event.time = self.latest_in_turn;
        self.round.push(event);
    }
}

/// One process's way into the history, during its turn.
pub struct Turn<'a> {
    pub history: &'a mut History,
    pub process: ProcessId,
    pub stacks: &'a mut Stacks,
    /// The device of each of the agent's context ids.
    pub contexts: &'a mut HashMap<u32, u32>,
    /// No record can be later than this; one that says so has been overwritten.
    pub now: Nanos,
}

impl Turn<'_> {
    /// `time` is on the wire's clock.
    #[inline]
    pub fn event(&mut self, time: Nanos, action: impl Into<Action>) {
        self.history.event(time.min(self.now), action);
    }

    #[inline]
    pub fn stack(&mut self, agent_id: u32) -> StackId {
        self.stacks.translate(agent_id)
    }

    /// A host call, with the record's thread and stack.
    #[inline]
    pub fn call(&mut self, api: Api, record: &Record, duration: Option<Nanos>) -> Call {
        Call { api, caller: Caller::Host(record.thread), stack: self.stack(record.stack), duration }
    }

    /// The first device, for a call that was made without a context.
    #[inline]
    pub fn device_of(&self, context: u32) -> u32 {
        self.contexts.get(&context).copied().unwrap_or(0)
    }
}
