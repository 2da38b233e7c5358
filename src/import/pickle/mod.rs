//! Reads a pickle of plain data. It never imports or calls anything.
//!
//! It builds no tree either. Each container goes to a [`Builder`] as soon as it is complete, and
//! only the small node that comes back is kept, so a gigabyte of dicts can end up as a few tables.
//! A pickle does not say when a container is complete, but three things show it: it becomes an item
//! of another, it is referred to, or it gets a batch of items shorter than a writer's full batch.

pub mod opcodes;
mod scanner;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};

use super::input::Input;
use crate::units;
use opcodes::*;
use scanner::Scanner;

const MAX_DEPTH: usize = 64;
const MAX_TEXT: u64 = 1 << 20;
const MAX_OBJECTS: usize = 1 << 29;
const FULL_BATCH: usize = 1000;
/// Containers of one item nest without a mark, and empty ones lie side by side in a batch.
const MAX_OPEN: usize = 4 * FULL_BATCH;
/// Memory is counted each time this many opcodes have run.
const AUDIT_INTERVAL: usize = 1 << 16;
const MALFORMED: &str = "the pickle is damaged";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<N> {
    None,
    Bool(bool),
    /// Integers from 2^63 to 2^64 wrap, so that an address keeps its bits.
    Int(i64),
    Float(f64),
    Node(N),
    /// A container that may still get items. A builder never sees one.
    Open,
}

pub trait Builder {
    type Node: Copy;

    fn text(&mut self, text: &[u8]) -> Self::Node;
    /// A list or a tuple.
    fn list(&mut self, items: &[Value<Self::Node>]) -> Result<Self::Node>;
    /// Keys and values alternate.
    fn dict(&mut self, items: &[Value<Self::Node>]) -> Result<Self::Node>;
    /// The bytes that it holds.
    fn held(&self) -> usize;
}

pub fn is_one(head: &[u8]) -> bool {
    matches!(head, [PROTO, 2..=5, ..])
}

pub fn read<B: Builder>(input: Input, builder: &mut B) -> Result<Value<B::Node>> {
    let mut machine = Machine {
        scanner: Scanner::new(input),
        builder,
        stack: Vec::new(),
        marks: Vec::new(),
        open: Vec::new(),
        memo: Vec::new(),
    };
    machine.run().with_context(|| format!("at byte {} of the pickle", machine.scanner.offset()))
}

struct Machine<'a, B: Builder> {
    scanner: Scanner<'a>,
    builder: &'a mut B,
    stack: Vec<Value<B::Node>>,
    marks: Vec<usize>,
    /// One for each [`Value::Open`] on the stack, in its order.
    open: Vec<Container<B::Node>>,
    /// A container has no entry until it is complete, so none can contain itself.
    memo: Vec<Option<B::Node>>,
}

struct Container<N> {
    /// Its index in the stack.
    place: usize,
    is_dict: bool,
    memo: Option<usize>,
    items: Vec<Value<N>>,
}

impl<B: Builder> Machine<'_, B> {
    fn run(&mut self) -> Result<Value<B::Node>> {
        loop {
            for _ in 0..AUDIT_INTERVAL {
                match self.scanner.number::<1>()? as u8 {
                    STOP => return self.stop(),
                    opcode => self.step(opcode)?,
                }
            }
            self.audit()?;
        }
    }

    #[inline(always)]
    fn step(&mut self, opcode: u8) -> Result<()> {
        let scanner = &mut self.scanner;
        match opcode {
            BINGET => self.get::<1>()?,
            LONG_BINGET => self.get::<4>()?,
            MEMOIZE => self.put(self.memo.len() as u64)?,
            BINPUT => scanner.number::<1>().and_then(|index| self.put(index))?,
            LONG_BINPUT => scanner.number::<4>().and_then(|index| self.put(index))?,
            NONE => self.stack.push(Value::None),
            NEWTRUE | NEWFALSE => self.stack.push(Value::Bool(opcode == NEWTRUE)),
            BININT1 => self.stack.push(Value::Int(scanner.number::<1>()? as i64)),
            BININT2 => self.stack.push(Value::Int(scanner.number::<2>()? as i64)),
            BININT => self.stack.push(Value::Int((scanner.number::<4>()? as i32).into())),
            LONG1 => {
                let length = scanner.number::<1>()? as usize;
                self.stack.push(Value::Int(integer(scanner.take(length)?)?));
            }
            BINFLOAT => {
                let bits = scanner.number::<8>()?.swap_bytes();
                self.stack.push(Value::Float(f64::from_bits(bits)));
            }
            SHORT_BINUNICODE | SHORT_BINBYTES => self.text::<1>()?,
            BINUNICODE | BINBYTES => self.text::<4>()?,
            MARK => {
                ensure!(
                    self.marks.len() < MAX_DEPTH,
                    "it nests over the limit of {MAX_DEPTH} deep"
                );
                self.marks.push(self.stack.len());
            }
            EMPTY_LIST | EMPTY_DICT => {
                ensure!(self.open.len() < MAX_OPEN, "it nests over the limit of {MAX_DEPTH} deep");
                let (place, is_dict) = (self.stack.len(), opcode == EMPTY_DICT);
                self.open.push(Container { place, is_dict, memo: None, items: Vec::new() });
                self.stack.push(Value::Open);
            }
            APPEND => self.extend(self.top(1)?, false, false)?,
            SETITEM => self.extend(self.top(2)?, true, false)?,
            APPENDS | SETITEMS => {
                let (first, is_dict) = (self.marked()?, opcode == SETITEMS);
                let full = FULL_BATCH << u8::from(is_dict);
                self.extend(first, is_dict, self.stack.len() - first < full)?;
            }
            EMPTY_TUPLE => self.tuple(self.stack.len())?,
            TUPLE1 | TUPLE2 | TUPLE3 => self.tuple(self.top(usize::from(opcode - TUPLE1) + 1)?)?,
            TUPLE => self.marked().and_then(|first| self.tuple(first))?,
            PROTO => drop(scanner.take(1)?),
            FRAME => drop(scanner.take(8)?),
            GLOBAL | STACK_GLOBAL => {
                bail!("it asks to import Python code, which no snapshot does; nothing was run")
            }
            _ => bail!("opcode {opcode:#04x} is not plain data, or {MALFORMED}"),
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<Value<B::Node>> {
        ensure!(self.stack.len() == 1 && self.marks.is_empty(), MALFORMED);
        ensure!(!self.scanner.has_more()?, "more follows its end; give each snapshot its own file");
        self.close_from(0)?;
        self.audit()?;
        Ok(self.stack[0])
    }

    fn audit(&self) -> Result<()> {
        let waiting = self.stack.len() + self.open.iter().map(|c| c.items.len()).sum::<usize>();
        ensure!(
            waiting + self.memo.len() <= MAX_OBJECTS,
            "it has over the limit of {} objects",
            units::count(MAX_OBJECTS as u64)
        );
        let own = waiting * size_of::<Value<B::Node>>() + size_of_val(&*self.memo);
        self.scanner.input.afford(own + self.builder.held())
    }

    #[inline(always)]
    fn get<const N: usize>(&mut self) -> Result<()> {
        let index = self.scanner.number::<N>()? as usize;
        let node = match self.memo.get(index) {
            Some(&Some(node)) => node,
            _ => {
                let open = self.open.iter().rposition(|container| container.memo == Some(index));
                self.complete(open.context(MALFORMED)?)?
            }
        };
        self.stack.push(Value::Node(node));
        Ok(())
    }

    /// Writers number the memo in order, from zero or one.
    #[inline(always)]
    fn put(&mut self, index: u64) -> Result<()> {
        if self.memo.is_empty() && index == 1 {
            self.memo.push(None);
        }
        ensure!(index == self.memo.len() as u64, MALFORMED);
        let node = match (self.stack.last(), self.open.last_mut()) {
            (Some(Value::Node(node)), _) => Some(*node),
            (Some(Value::Open), Some(container)) => {
                container.memo = Some(self.memo.len());
                None
            }
            _ => bail!(MALFORMED),
        };
        self.memo.push(node);
        Ok(())
    }

    fn text<const N: usize>(&mut self) -> Result<()> {
        let length = self.scanner.number::<N>()?;
        ensure!(length <= MAX_TEXT, "a string is over the limit of {}", units::bytes(MAX_TEXT));
        self.stack.push(Value::Node(self.builder.text(self.scanner.take(length as usize)?)));
        if length > u8::MAX.into() { self.audit() } else { Ok(()) }
    }

    /// Where the last `count` values start.
    fn top(&self, count: usize) -> Result<usize> {
        self.stack.len().checked_sub(count).context(MALFORMED)
    }

    fn marked(&mut self) -> Result<usize> {
        self.marks.pop().filter(|&first| first <= self.stack.len()).context(MALFORMED)
    }

    fn tuple(&mut self, first: usize) -> Result<()> {
        self.close_from(first)?;
        let node = self.builder.list(&self.stack[first..])?;
        self.stack.truncate(first);
        self.stack.push(Value::Node(node));
        Ok(())
    }

    /// Moves the values from `first` on into the container below them.
    fn extend(&mut self, first: usize, is_dict: bool, is_last: bool) -> Result<()> {
        self.close_from(first)?;
        let items = &self.stack[first..];
        let container = (self.open.last_mut())
            .filter(|container| container.place + 1 == first && container.is_dict == is_dict)
            .filter(|_| !is_dict || items.len().is_multiple_of(2))
            .context("a container holds itself, or the pickle is damaged")?;
        if is_last && container.items.is_empty() {
            let node = build(self.builder, is_dict, items)?;
            self.replace(self.open.len() - 1, node);
        } else {
            container.items.extend_from_slice(items);
            if is_last {
                self.close_from(first - 1)?;
            }
        }
        self.stack.truncate(first);
        Ok(())
    }

    #[inline]
    fn close_from(&mut self, first: usize) -> Result<()> {
        while self.open.last().is_some_and(|container| container.place >= first) {
            self.complete(self.open.len() - 1)?;
        }
        Ok(())
    }

    /// Builds an open container from the items that it has.
    fn complete(&mut self, open: usize) -> Result<B::Node> {
        let node = build(self.builder, self.open[open].is_dict, &self.open[open].items)?;
        self.replace(open, node);
        Ok(node)
    }

    #[inline]
    fn replace(&mut self, open: usize, node: B::Node) {
        let Container { place, memo, .. } = self.open.remove(open);
        self.stack[place] = Value::Node(node);
        if let Some(index) = memo {
            self.memo[index] = Some(node);
        }
    }
}

fn build<B: Builder>(builder: &mut B, is_dict: bool, items: &[Value<B::Node>]) -> Result<B::Node> {
    if is_dict { builder.dict(items) } else { builder.list(items) }
}

#[inline]
fn integer(bytes: &[u8]) -> Result<i64> {
    ensure!(matches!(bytes.get(8..), None | Some([] | [0])), "an integer is over 64 bits");
    let sign = bytes.last().map_or(0, |&last| i64::from(last as i8) >> 8);
    Ok(bytes.iter().rfold(sign, |high, &byte| high << 8 | i64::from(byte)))
}
