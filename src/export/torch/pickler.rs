//! Writes plain data as a pickle, in parts that are joined at the end.

use foldhash::HashMap;

use crate::event::{Catalog, Frame, StackId};
use crate::import::pickle::opcodes::*;

/// The keys and values that recur. Any other text is spelled out each time.
const WORDS: &str = "action addr size stream time_us frames alloc free_requested free_completed \
    segment_alloc segment_free segment_map segment_unmap oom device_free device address total_size \
    allocated_size active_size requested_size segment_type small large segment_pool_id is_expandable \
    blocks state inactive active_allocated active_pending_free stage START END name filename line";

/// Part of a pickle. Its strings and stacks are references to the memo that `shared` fills, which
/// must come before it in the file.
pub struct Pickler<'a> {
    bytes: &'a mut Vec<u8>,
    shared: &'a Shared,
}

/// A list's items: the words, and every frame and stack of a trace, each put in the memo.
#[derive(Default)]
pub struct Shared {
    pub bytes: Vec<u8>,
    memo_size: u32,
    texts: HashMap<String, u32>,
    stacks: HashMap<StackId, u32>,
    no_stack: u32,
}

pub enum Data<'a> {
    Number(u64),
    Bool(bool),
    Text(&'a str),
    Pair(u64, u64),
    Stack(StackId),
    /// Pickled items, each followed by `APPEND`.
    List(&'a [u8]),
    /// Its key is left out.
    Unknown,
}

impl From<Option<u64>> for Data<'_> {
    fn from(number: Option<u64>) -> Self {
        number.map_or(Self::Unknown, Self::Number)
    }
}

impl Pickler<'_> {
    /// Adds a dict to the list being written.
    pub fn append(&mut self, fields: &[(&str, Data)]) {
        self.dict(fields);
        self.bytes.push(APPEND);
    }

    pub fn dict(&mut self, fields: &[(&str, Data)]) {
        self.bytes.extend([EMPTY_DICT, MARK]);
        for (key, value) in fields.iter().filter(|(_, value)| !matches!(value, Data::Unknown)) {
            self.data(&Data::Text(key));
            self.data(value);
        }
        self.bytes.push(SETITEMS);
    }

    fn data(&mut self, data: &Data) {
        match *data {
            Data::Number(number) => integer(self.bytes, number),
            Data::Bool(truth) => self.bytes.push(if truth { NEWTRUE } else { NEWFALSE }),
            Data::Text(text) => match self.shared.texts.get(text) {
                Some(&index) => get(self.bytes, index),
                None => self.bytes.extend(string(text)),
            },
            Data::Pair(first, second) => {
                integer(self.bytes, first);
                integer(self.bytes, second);
                self.bytes.push(TUPLE2);
            }
            Data::Stack(stack) => {
                get(self.bytes, *self.shared.stacks.get(&stack).unwrap_or(&self.shared.no_stack));
            }
            Data::List(items) => {
                self.bytes.push(EMPTY_LIST);
                self.bytes.extend(items);
            }
            Data::Unknown => self.bytes.push(NONE),
        }
    }
}

impl Shared {
    pub fn new(catalog: &Catalog) -> Self {
        let mut shared = Self::default();
        WORDS.split(' ').for_each(|word| shared.add_text(word));
        shared.no_stack = shared.put(&[EMPTY_LIST]);
        let frames: Vec<_> = catalog.frames.iter().map(|frame| shared.add_frame(frame)).collect();
        let mut stacks: Vec<_> = catalog.stacks.iter().collect();
        stacks.sort_unstable_by_key(|(id, _)| **id);
        for (&id, stack) in stacks {
            let mut item = vec![EMPTY_LIST, MARK];
            let indices = stack.iter().filter_map(|frame| frames.get(frame.index()));
            indices.for_each(|&index| get(&mut item, index));
            item.push(APPENDS);
            let index = shared.put(&item);
            shared.stacks.insert(id, index);
        }
        shared
    }

    pub fn pickler<'a>(&'a self, bytes: &'a mut Vec<u8>) -> Pickler<'a> {
        Pickler { bytes, shared: self }
    }

    fn put(&mut self, item: &[u8]) -> u32 {
        self.bytes.extend(item);
        self.bytes.extend([MEMOIZE, APPEND]);
        self.memo_size += 1;
        self.memo_size - 1
    }

    fn add_text(&mut self, text: &str) {
        if !self.texts.contains_key(text) {
            let index = self.put(&string(text));
            self.texts.insert(text.into(), index);
        }
    }

    fn add_frame(&mut self, frame: &Frame) -> u32 {
        let file = frame.file.as_deref().or(frame.library.as_deref()).unwrap_or("??");
        self.add_text(&frame.function);
        self.add_text(file);
        let mut item = Vec::new();
        self.pickler(&mut item).dict(&[
            ("name", Data::Text(&frame.function)),
            ("filename", Data::Text(file)),
            ("line", Data::Number(frame.line.unwrap_or(0).into())),
        ]);
        self.put(&item)
    }
}

pub fn string(text: &str) -> Vec<u8> {
    [&[BINUNICODE], &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

fn get(bytes: &mut Vec<u8>, index: u32) {
    if let Ok(index) = u8::try_from(index) {
        bytes.extend([BINGET, index]);
    } else {
        bytes.push(LONG_BINGET);
        bytes.extend(index.to_le_bytes());
    }
}

fn integer(bytes: &mut Vec<u8>, number: u64) {
    if let Ok(number) = u8::try_from(number) {
        bytes.extend([BININT1, number]);
    } else {
        // It is signed, so the top bit must stay clear.
        let length = number.bit_width() / 8 + 1;
        bytes.extend([LONG1, length as u8]);
        bytes.extend(&u128::from(number).to_le_bytes()[..length as usize]);
    }
}
