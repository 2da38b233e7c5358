//! A chunk of events as columns. What repeats from one training step to the next lies in columns
//! apart from times and durations, which never do.
//!
//! An event's entry in the `Op` column:
//!
//! ```text
//!  bits  0-1     2                      3         4-5                      6..
//!        action  handle, or pending     timed     caller: none, host, GPU  api
//! ```

use super::varint::{ColumnReader, ColumnWriter};
use crate::event::{
    Action, Alloc, Api, Call, Caller, Event, Free, GpuThread, HeapId, KernelSetId, Nanos, StackId,
};

#[derive(Clone, Copy)]
enum Column {
    Op,
    Time,
    Heap,
    Key,
    Requested,
    Rounding,
    Stream,
    Stack,
    Duration,
    Thread,
    Grid,
    GpuBlock,
    GpuThread,
    Kernels,
    Facts,
}

const COLUMNS: usize = Column::Facts as usize + 1;
const ALLOC: u64 = 0;
const FREE: u64 = 1;
const REUSABLE: u64 = 2;
const FACT: u64 = 3;
const FLAG: u64 = 1 << 2;
const TIMED: u64 = 1 << 3;
const HOST: u64 = 1 << 4;
const GPU: u64 = 1 << 5;
const API_SHIFT: u32 = 6;

#[derive(Debug, Default)]
pub struct Encoder {
    lengths: ColumnWriter,
    columns: [ColumnWriter; COLUMNS],
    count: usize,
    time: Nanos,
}

impl Encoder {
    /// Times must not fall.
    #[inline]
    pub fn push(&mut self, time: Nanos, action: &Action) {
        let elapsed = time - std::mem::replace(&mut self.time, time);
        self.column(Column::Time).put(elapsed);
        let op = self.action(action);
        self.column(Column::Op).put(op);
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The column lengths, then each column.
    pub fn parts(&mut self) -> Vec<&[u8]> {
        self.lengths.clear();
        self.columns.iter().for_each(|column| self.lengths.put(column.bytes.len() as u64));
        std::iter::once(&self.lengths)
            .chain(&self.columns)
            .map(|column| &column.bytes[..])
            .collect()
    }

    pub fn clear(&mut self) {
        self.columns.iter_mut().for_each(ColumnWriter::clear);
        (self.count, self.time) = (0, 0);
    }

    #[inline]
    fn column(&mut self, column: Column) -> &mut ColumnWriter {
        &mut self.columns[column as usize]
    }

    #[inline]
    fn action(&mut self, action: &Action) -> u64 {
        match action {
            Action::Alloc(alloc) => {
                self.block(alloc.heap, alloc.key);
                self.column(Column::Requested).put(alloc.requested);
                self.column(Column::Rounding).put(alloc.used.wrapping_sub(alloc.requested));
                self.column(Column::Stream).put_change(alloc.stream);
                ALLOC | if alloc.handle { FLAG } else { 0 } | self.call(&alloc.call)
            }
            Action::Free(free) => {
                self.block(free.heap, free.key);
                FREE | if free.pending { FLAG } else { 0 } | self.call(&free.call)
            }
            Action::Reusable { heap, key } => {
                self.block(*heap, *key);
                REUSABLE
            }
            Action::Fact(fact) => {
                let column = &mut self.column(Column::Facts).bytes;
                postcard::to_io(fact, column).expect("a fact is plain data, and a vector has room");
                FACT
            }
        }
    }

    #[inline]
    fn block(&mut self, heap: HeapId, key: u64) {
        self.column(Column::Heap).put(heap.0.into());
        self.column(Column::Key).put_change(key);
    }

    #[inline]
    fn call(&mut self, call: &Call) -> u64 {
        let mut op = (call.api as u64) << API_SHIFT;
        self.column(Column::Stack).put(call.stack.0.into());
        if let Some(duration) = call.duration {
            self.column(Column::Duration).put(duration);
            op |= TIMED;
        }
        match call.caller {
            Caller::Unknown => op,
            Caller::Host(thread) => {
                self.column(Column::Thread).put_change(thread.into());
                op | HOST
            }
            Caller::Gpu(thread) => {
                self.column(Column::Grid).put_change(thread.grid);
                self.column(Column::GpuBlock).put_change(thread.block);
                self.column(Column::GpuThread).put_change(thread.thread.into());
                self.column(Column::Kernels).put(thread.kernels.0.into());
                op | GPU
            }
        }
    }
}

/// Each step gives `None` if the content is not what it should be.
#[derive(Default)]
pub struct Decoder<'a> {
    columns: [ColumnReader<'a>; COLUMNS],
    time: Nanos,
}

impl<'a> Decoder<'a> {
    pub fn new(content: &'a [u8]) -> Option<Self> {
        let (mut rest, mut decoder) = (ColumnReader::new(content), Self::default());
        let lengths: Vec<u64> = (0..COLUMNS).map(|_| rest.take()).collect::<Option<_>>()?;
        for (column, length) in decoder.columns.iter_mut().zip(lengths) {
            *column = ColumnReader::new(rest.bytes.split_off(..usize::try_from(length).ok()?)?);
        }
        Some(decoder)
    }

    /// Appends the next `count` events.
    pub fn read(&mut self, count: usize, events: &mut Vec<Event>) -> Option<()> {
        events.reserve(count);
        for _ in 0..count {
            self.time = self.time.checked_add(self.take(Column::Time)?)?;
            events.push(Event { time: self.time, action: self.action()? });
        }
        Some(())
    }

    #[inline]
    fn take(&mut self, column: Column) -> Option<u64> {
        self.columns[column as usize].take()
    }

    #[inline]
    fn take_change(&mut self, column: Column) -> Option<u64> {
        self.columns[column as usize].take_change()
    }

    #[inline]
    fn action(&mut self) -> Option<Action> {
        let op = self.take(Column::Op)?;
        if op & 3 == FACT {
            let column = &mut self.columns[Column::Facts as usize];
            let (fact, rest) = postcard::take_from_bytes(column.bytes).ok()?;
            column.bytes = rest;
            return Some(Action::Fact(fact));
        }
        let (heap, key) = (HeapId(self.take(Column::Heap)? as u32), self.take_change(Column::Key)?);
        Some(match op & 3 {
            ALLOC => {
                let requested = self.take(Column::Requested)?;
                Action::Alloc(Alloc {
                    heap,
                    key,
                    handle: op & FLAG != 0,
                    requested,
                    used: requested.wrapping_add(self.take(Column::Rounding)?),
                    stream: self.take_change(Column::Stream)?,
                    call: self.call(op)?,
                })
            }
            FREE => Action::Free(Free { heap, key, pending: op & FLAG != 0, call: self.call(op)? }),
            _ => Action::Reusable { heap, key },
        })
    }

    #[inline]
    fn call(&mut self, op: u64) -> Option<Call> {
        let caller = match op & (HOST | GPU) {
            HOST => Caller::Host(self.take_change(Column::Thread)? as u32),
            GPU => Caller::Gpu(GpuThread {
                grid: self.take_change(Column::Grid)?,
                block: self.take_change(Column::GpuBlock)?,
                thread: self.take_change(Column::GpuThread)? as u16,
                kernels: KernelSetId(self.take(Column::Kernels)? as u32),
            }),
            _ => Caller::Unknown,
        };
        Some(Call {
            api: Api::from_code((op >> API_SHIFT) as u8)?,
            caller,
            stack: StackId(self.take(Column::Stack)? as u32),
            duration: if op & TIMED != 0 { Some(self.take(Column::Duration)?) } else { None },
        })
    }
}
