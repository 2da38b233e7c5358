//! The logs of RMM's `logging_resource_adaptor`: a row for each call, with no pool size or duration.

mod cells;
mod header;

use std::collections::BTreeMap;
use std::io::{self, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::ByteRecord;
use foldhash::HashMap;

use super::input::Input;
use crate::event::{
    Action, Alloc, Api, BadFree, Call, Caller, Certainty, Definition, DeviceInfo, Fact, Failure,
    Free, HeapId, HeapInfo, HeapKind, Layout, Nanos, ProcessInfo, Recording, Registrar, Sink,
    Source,
};
use crate::units;
use cells::{Numbers, SECOND};
use header::Column;
pub use header::Header;

const MAX_ROW: u64 = 1 << 20;
/// No longer cell is valid, and a message quotes no more.
const MAX_CELL: usize = 80;
const DAY: Nanos = 24 * 3600 * SECOND;
/// About what the importer and the model keep for each pointer.
const BYTES_PER_POINTER: usize = 128;

/// Something amiss that leaves the log usable. Each is told once, with its first line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    NoTime,
    WholeSeconds,
    OutOfOrder,
    UnknownFree,
    LostFree,
    CutShort,
}

impl Flaw {
    fn cause(self) -> &'static str {
        match self {
            Self::NoTime => {
                "the time is not HH:MM:SS.ffffff, as when a spreadsheet has shortened it, so only \
                 the order of calls is known"
            }
            Self::WholeSeconds => "the time has lost its fraction of a second",
            Self::OutOfOrder => {
                "a thread's time goes backwards; if the rows were sorted, the figures are wrong"
            }
            Self::UnknownFree => "a block is freed that the log does not allocate",
            Self::LostFree => "a block is allocated where one is live, so a free is missing",
            Self::CutShort => "the log is cut short in this row",
        }
    }
}

pub fn import(
    mut input: Input,
    header: &Header,
    name: &str,
    out: &mut Registrar<impl Sink>,
) -> Result<()> {
    if let Some(column) = header.missing() {
        bail!(
            "line {}: an RMM log needs a `{column}` column, and no other CSV can be read",
            header.lines_before + 1
        );
    }
    let process = out.process(ProcessInfo { name: name.into(), ..ProcessInfo::default() });
    let ordinal =
        name.rsplit('.').find_map(|part| part.strip_prefix("dev")?.parse().ok()).unwrap_or(0);
    out.define(Definition::Device(DeviceInfo { process, ordinal, ..DeviceInfo::default() }));
    let info = HeapInfo::new(process, ordinal, HeapKind::Rmm, Layout::Unknown);
    let mut log = Log::new(header, out.heap(HeapInfo { used: Certainty::Unknown, ..info }));

    io::copy(&mut input.by_ref().take(header.offset), &mut io::sink())?;
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(header.delimiter)
        .terminator(csv::Terminator::Any(header.terminator))
        .flexible(true)
        .from_reader(input.take(MAX_ROW));
    let mut row = ByteRecord::new();
    while next_row(&mut reader, &mut row, &mut log)? {
        // A program that is killed leaves its last row unfinished.
        let line = log.line;
        if (1..header.width()).contains(&row.len()) && !is_blank(&row) {
            let cells = row.len();
            ensure!(
                !next_row(&mut reader, &mut row, &mut log)?,
                "line {line}: the row has {cells} of the header's {} cells",
                header.width()
            );
            log.line = line;
            log.note(Flaw::CutShort);
        } else if let Some((time, action)) =
            log.read(&row).with_context(|| format!("line {line}"))?
        {
            out.event(time, action);
        }
        reader.get_ref().get_ref().afford(log.held())?;
    }

    out.define(Definition::Recording(Recording {
        source: Source::RmmLog,
        title: name.into(),
        started: None,
        timed: !log.flaws.contains_key(&Flaw::NoTime),
        starts_midway: log.flaws.contains_key(&Flaw::UnknownFree),
        incomplete: log.flaws.contains_key(&Flaw::CutShort),
    }));
    if log.span.is_none() && log.flaws.is_empty() {
        out.warn("the log has a header and no rows");
    }
    for (flaw, (line, count)) in log.flaws {
        let more =
            if count > 1 { format!(" and {} more", units::count(count - 1)) } else { "".into() };
        out.warn(format!("line {line}{more}: {}", flaw.cause()));
    }
    Ok(())
}

fn next_row(
    reader: &mut csv::Reader<io::Take<Input>>,
    row: &mut ByteRecord,
    log: &mut Log,
) -> Result<bool> {
    reader.get_mut().set_limit(MAX_ROW);
    let found = reader.read_byte_record(row)?;
    let (start, end) = (row.position().map_or(1, csv::Position::line), reader.position());
    // The reader passes over empty lines, so a row's line is known from where it ends.
    let line =
        if log.header.terminator == b'\n' { start.max(end.line() - 1) } else { end.record() };
    ensure!(
        reader.get_ref().limit() > 0,
        "line {}: the row is over the limit of {}, or a quote is not closed",
        log.header.lines_before + start,
        units::bytes(MAX_ROW)
    );
    log.line = log.header.lines_before + line;
    Ok(found)
}

fn is_blank(row: &ByteRecord) -> bool {
    row.as_slice().trim_ascii().is_empty()
}

struct Log<'a> {
    header: &'a Header,
    heap: HeapId,
    line: u64,
    numbers: Numbers,
    /// Whether each pointer that has been seen is live.
    pointers: HashMap<u64, bool>,
    /// The first and the latest time, from the first day's midnight.
    span: Option<(Nanos, Nanos)>,
    latest_by_thread: HashMap<u32, Nanos>,
    /// The first line, and the count.
    flaws: BTreeMap<Flaw, (u64, u64)>,
}

impl<'a> Log<'a> {
    fn new(header: &'a Header, heap: HeapId) -> Self {
        Self {
            header,
            heap,
            line: 0,
            numbers: Numbers::new(header.delimiter),
            pointers: HashMap::default(),
            span: None,
            latest_by_thread: HashMap::default(),
            flaws: BTreeMap::new(),
        }
    }

    fn held(&self) -> usize {
        (self.pointers.len() + self.latest_by_thread.len()) * BYTES_PER_POINTER
    }

    fn note(&mut self, flaw: Flaw) {
        self.flaws.entry(flaw).or_insert((self.line, 0)).1 += 1;
    }

    fn read(&mut self, row: &ByteRecord) -> Result<Option<(Nanos, Action)>> {
        let header = self.header;
        let cell = |column| {
            let bytes = header.place(column).and_then(|place| row.get(place)).unwrap_or_default();
            let text = str::from_utf8(bytes).unwrap_or("\u{fffd}").trim();
            &text[..text.floor_char_boundary(MAX_CELL)]
        };
        let action = cell(Column::Action);
        let is = |name: &str| action.eq_ignore_ascii_case(name);
        // Logs that were joined repeat the header.
        if is_blank(row) || is("action") {
            return Ok(None);
        }
        let (frees, fails) = (is("free"), is("allocate failure"));
        ensure!(
            frees || fails || is("allocate"),
            "the action is `{action}`, not allocate, free or allocate failure"
        );
        let requested = self.numbers.parse(cell(Column::Size)).context("the size")?;
        let Some(key) = cells::pointer(cell(Column::Pointer)).or(fails.then_some(0)) else {
            bail!("the pointer `{}` is not hexadecimal with 0x", cell(Column::Pointer));
        };
        let stream = match cell(Column::Stream) {
            "" => 0,
            text => (cells::pointer(text).or_else(|| u64::from_str_radix(text, 16).ok()))
                .with_context(|| format!("the stream `{text}` is not hexadecimal"))?,
        };
        let thread = match cell(Column::Thread) {
            "" => None,
            text => Some(self.numbers.parse(text).context("the thread")? as u32),
        };
        let time = self.time(cell(Column::Time), thread);

        let (heap, api) = (self.heap, if frees { Api::Free } else { Api::Alloc });
        let call =
            Call { api, caller: thread.map_or(Caller::Unknown, Caller::Host), ..Call::default() };
        let action = if fails {
            let error = Failure::OUT_OF_MEMORY;
            Fact::Failed(Failure { heap, requested, stream, error, device_free: None, call }).into()
        } else if key == 0 {
            // A request for no bytes gets a null pointer.
            return Ok(None);
        } else if frees {
            match self.pointers.insert(key, false) {
                Some(false) => Fact::BadFree(BadFree { heap, address: key, error: 0, call }).into(),
                seen => {
                    if seen.is_none() {
                        self.note(Flaw::UnknownFree);
                    }
                    Action::Free(Free { heap, key, pending: false, call })
                }
            }
        } else {
            if self.pointers.insert(key, true) == Some(true) {
                self.note(Flaw::LostFree);
            }
            Action::Alloc(Alloc {
                heap,
                key,
                handle: false,
                requested,
                used: requested,
                stream,
                call,
            })
        };
        Ok(Some((time, action)))
    }

    /// The log has only the time of day, so a row belongs to the day that puts it nearest the last.
    fn time(&mut self, cell: &str, thread: Option<u32>) -> Nanos {
        let Some((of_day, has_fraction)) = cells::time(cell) else {
            self.note(Flaw::NoTime);
            return self.span.map_or(self.line * Recording::TICK, |(first, latest)| latest - first);
        };
        if !has_fraction {
            self.note(Flaw::WholeSeconds);
        }
        let (first, latest) = self.span.unwrap_or((of_day, of_day));
        // Threads race, and clocks are put back, but by no more than this.
        let earliest = latest.saturating_sub(2 * 3600 * SECOND);
        let time = of_day
            .saturating_add(earliest.saturating_sub(of_day).div_ceil(DAY).saturating_mul(DAY));
        let is_from_before_midnight = time.saturating_sub(latest) > DAY - 60 * SECOND;
        let time = if is_from_before_midnight { time.saturating_sub(DAY) } else { time };
        if thread.and_then(|thread| self.latest_by_thread.insert(thread, time)) > Some(time) {
            self.note(Flaw::OutOfOrder);
        }
        self.span = Some((first, latest.max(time)));
        latest.max(time) - first
    }
}
