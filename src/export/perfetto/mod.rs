//! A Perfetto timeline: for each heap its totals as counters and its calls as slices, and the
//! program's own ranges beside them.

mod marks;
mod messages;
mod stream;

use std::io::Write;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::Source;
use super::record::{self, Record, Verb};
use crate::event::{Api, Catalog, Fact, HeapId, KernelSetId, Nanos, ProcessId, StackId};
use crate::model::{Heap, names};
use crate::units;
use marks::Marks;
use messages::*;
use stream::{Role, Stream};

const COUNTERS: [&str; 5] = ["used", "requested", "pending", "stranded", "reserved"];
const ARGUMENTS: [&str; 6] = ["requested", "duration_ns", "address", "stream", "site", "kernel"];
/// A slow free is an instant when it starts, and a wait once it has returned.
const ENDINGS: [&str; 3] = ["", " failed", " wait"];
/// Above any that Linux gives, for a process whose own is unknown or taken.
const SPARE_PIDS: u32 = 1 << 23;

pub fn write(source: Source, out: &mut impl Write) -> Result<()> {
    let mut timeline = Timeline::new(source.trace.catalog());
    let mut marks = Marks::default();
    source.each_step(|step, model| {
        let time = step.event.time;
        for heap in record::heaps(step, model) {
            if let Some(record) = Record::of(step, heap) {
                timeline.call(time, heap, &record);
            }
            timeline.count(time, heap);
        }
        let Timeline { stream, processes, .. } = &mut timeline;
        match step.event.action.fact() {
            Some(Fact::Marked(mark)) => marks.mark(stream, processes, time, mark),
            Some(&Fact::Lost { process, count }) => {
                marks.instant(stream, processes, time, process, &units::lost_calls(count));
            }
            _ => {}
        }
        Ok(stream.drain(out)?)
    })?;
    Ok(timeline.stream.drain(out)?)
}

struct Timeline<'a> {
    catalog: &'a Catalog,
    stream: Stream,
    /// Their tracks.
    processes: Vec<u64>,
    /// By heap: each counter's track and last value.
    counters: Vec<[Option<(u64, u64)>; COUNTERS.len()]>,
    /// By heap and host thread: the track, and when its last slice ended.
    callers: HashMap<(HeapId, Option<u32>), (u64, Nanos)>,
    /// By API: a name for each of [`ENDINGS`].
    call_names: Vec<[u64; ENDINGS.len()]>,
    argument_names: [u64; ARGUMENTS.len()],
    sites: HashMap<StackId, Option<u64>>,
    kernels: HashMap<KernelSetId, Option<u64>>,
}

impl<'a> Timeline<'a> {
    fn new(catalog: &'a Catalog) -> Self {
        let (mut stream, mut taken) = (Stream::new(), HashSet::default());
        let processes = (0..).zip(&catalog.processes).map(|(id, process)| {
            let pid = process.pid.filter(|&pid| taken.insert(pid)).unwrap_or(SPARE_PIDS + id);
            let name = names::process(catalog, ProcessId(id));
            stream.track(Track {
                process: Some(Process { pid: pid as i32, name }),
                ..Track::default()
            })
        });
        let processes = processes.collect();
        let call_names = Api::ALL.iter().map(|api| {
            ENDINGS.map(|end| stream.text(Role::EventName, &format!("{}{end}", api.name())))
        });
        Self {
            catalog,
            processes,
            counters: vec![[None; COUNTERS.len()]; catalog.heaps.len()],
            callers: HashMap::default(),
            call_names: call_names.collect(),
            argument_names: ARGUMENTS.map(|name| stream.text(Role::ArgumentName, name)),
            sites: HashMap::default(),
            kernels: HashMap::default(),
            stream,
        }
    }

    fn track(&mut self, heap: &Heap, what: &str, counter: Option<Counter>) -> u64 {
        let name = format!("{}: {what}", names::heap(self.catalog, heap.id));
        let parent = self.processes.get(heap.info.process.index()).copied().unwrap_or(0);
        self.stream.track(Track { name, parent, counter, ..Track::default() })
    }

    fn count(&mut self, time: Nanos, heap: &Heap) {
        let (figures, id) = (heap.figures(), heap.id.index());
        // `requested` only stands in for `used`, and `pending` shows once there is any.
        let requested = figures.requested.filter(|_| figures.used.is_none());
        let pending =
            Some(figures.pending).filter(|&bytes| bytes > 0 || self.counters[id][2].is_some());
        let values = [figures.used, requested, pending, figures.stranded, figures.reserved];
        for (index, value) in values.into_iter().enumerate() {
            let last = self.counters[id][index];
            let Some(value) = value.filter(|&value| last.is_none_or(|last| last.1 != value)) else {
                continue;
            };
            let track = last.map(|(track, _)| track).unwrap_or_else(|| {
                let counter = Counter { unit: UNIT_BYTES, scale: format!("heap {id}") };
                self.track(heap, COUNTERS[index], Some(counter))
            });
            self.counters[id][index] = Some((track, value));
            let value = Some(value as i64);
            self.stream
                .event(time, TrackEvent { kind: COUNTER, track, value, ..TrackEvent::default() });
        }
    }

    fn call(&mut self, time: Nanos, heap: &Heap, record: &Record) {
        let Some(call) = record.call else { return };
        let (key, thread) = ((heap.id, record.thread()), record.thread());
        let (track, free_from) = self.callers.get(&key).copied().unwrap_or_else(|| {
            let what = thread.map_or("calls".into(), |thread| format!("calls of thread {thread}"));
            (self.track(heap, &what, None), 0)
        });
        let ending = match record.verb {
            Verb::Failed | Verb::BadFree => 1,
            Verb::Returned => 2,
            _ => 0,
        };
        let name_id = self.call_names[call.api as usize][ending];
        let arguments = self.arguments(record, call.duration.filter(|_| thread.is_none()));
        let event = TrackEvent { kind: INSTANT, track, name_id, arguments, value: None };
        // The calls of a GPU's threads overlap, so only a host thread's are slices.
        let Some(duration) = thread.and(call.duration) else {
            self.callers.insert(key, (track, free_from));
            return self.stream.event(time, event);
        };
        let starts_now = matches!(record.verb, Verb::Free | Verb::FreePending | Verb::BadFree);
        let start = if starts_now { time } else { time.saturating_sub(duration) }.max(free_from);
        let end = start.saturating_add(duration);
        self.stream.event(start, TrackEvent { kind: SLICE_BEGIN, ..event });
        self.stream.event(end, TrackEvent { kind: SLICE_END, track, ..TrackEvent::default() });
        self.callers.insert(key, (track, end));
    }

    fn arguments(&mut self, record: &Record, duration: Option<Nanos>) -> Vec<Argument> {
        let catalog = self.catalog;
        let mut text = |text: Option<String>| Some(self.stream.text(Role::ArgumentText, &text?));
        let site = *self
            .sites
            .entry(record.stack)
            .or_insert_with(|| text(names::site(catalog, record.stack)));
        let kernel = record.kernels().and_then(|set| {
            *self.kernels.entry(set).or_insert_with(|| text(names::kernels(catalog, set)))
        });
        let number =
            |number: Option<u64>| number.and(Some(Argument { number, ..Argument::default() }));
        let pointer =
            |pointer: Option<u64>| pointer.and(Some(Argument { pointer, ..Argument::default() }));
        let text =
            |text_id: Option<u64>| text_id.and(Some(Argument { text_id, ..Argument::default() }));
        let values = [
            number(record.requested),
            number(duration),
            pointer(record.address),
            pointer(record.stream.filter(|&stream| stream != 0)),
            text(site),
            text(kernel),
        ];
        let named = values.into_iter().zip(self.argument_names);
        named.filter_map(|(value, name_id)| Some(Argument { name_id, ..value? })).collect()
    }
}
