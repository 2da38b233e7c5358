//! Follows a thread's frames, and reads their names.

use std::hash::{Hash, Hasher};

use super::Interpreter;
use super::layout::{
    BYTES_DATA, FIRST_INTERNAL_OWNER, Identity, LENGTH, Position, STRING_HASH, STRING_STATE, TYPE,
};
use crate::agent::memory::{peek, peek_bytes, read};
use crate::agent::table::hash;
use crate::wire::stacks::RawFrame;

const MAX_TEXT: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Reader {
    interpreter: &'static Interpreter,
    checked: bool,
}

/// A place in the code of a running frame.
#[derive(Clone, Copy)]
pub struct Frame {
    interpreter: &'static Interpreter,
    code: u64,
    /// In bytes; negative before the first instruction.
    offset: i32,
    identity: u32,
}

pub struct Frames {
    reader: Reader,
    next: u64,
}

/// The characters of a string.
struct Text {
    start: u64,
    length: u64,
    width: u64,
}

impl Reader {
    /// For an interpreter whose layout is known to fit.
    #[inline]
    pub fn trusting(interpreter: &'static Interpreter) -> Self {
        Self { interpreter, checked: false }
    }

    pub fn checking(interpreter: &'static Interpreter) -> Self {
        Self { interpreter, checked: true }
    }

    #[inline(always)]
    fn field<T: bytemuck::Pod>(self, object: u64, offset: u64) -> Option<T> {
        let address = object.wrapping_add(offset);
        if self.checked {
            return peek(address);
        }
        // SAFETY: the layout fits, and all that is read is kept alive by a frame of this thread.
        (object != 0).then(|| unsafe { read(address) })
    }

    /// An interpreter that shuts down says so, and then frees the state of each daemon thread, though
    /// not its frames. So what was read from the state counts only if it has not said so by then.
    #[inline]
    pub fn top_frame(self, state: u64) -> Option<u64> {
        let layout = &self.interpreter.layout;
        let top = self.field(state, layout.top_frame).filter(|_| self.interpreter.is_running())?;
        layout.in_c_frame.map_or(Some(top), |offset| self.field(top, offset))
    }

    #[inline]
    pub fn frames(self, top: u64) -> Frames {
        Frames { reader: self, next: top }
    }

    #[inline(always)]
    fn frame(self, frame: u64) -> Option<Frame> {
        const TAG_BITS: u64 = 3;
        let Self { interpreter, .. } = self;
        let layout = &interpreter.layout;
        let code = self.field::<u64>(frame, layout.code)? & !TAG_BITS;
        if self.field::<u64>(code, TYPE)? != interpreter.code_type {
            return None;
        }
        let offset = match layout.position {
            Position::Index { at } => self.field::<i32>(frame, at)?.wrapping_mul(2),
            Position::Pointer { at, instructions } => {
                self.field::<u64>(frame, at)?.wrapping_sub(code + instructions) as i32
            }
        };
        let identity = match layout.identity {
            Identity::Version { at } => self.field(code, at)?,
            Identity::Contents { first_line, line_table } => {
                self.fingerprint(code, first_line, line_table)? as u32
            }
        };
        Some(Frame { interpreter, code, offset, identity })
    }

    /// Samples of what a frame's description is made from. Short ones reach into their object's header.
    #[inline]
    fn fingerprint(self, code: u64, first_line: u64, line_table: u64) -> Option<u64> {
        let layout = &self.interpreter.layout;
        let file = match self.text(self.field(code, layout.file)?) {
            Some(text) => self.field(text.start + text.length * text.width - 16, 0)?,
            None => 0u128,
        };
        let name: u64 = self.field(self.field(code, layout.name)?, STRING_HASH)?;
        let lines: u64 = self.field(code, line_table)?;
        let length: u64 = self.field(lines, LENGTH)?;
        let ends =
            [length.min(8), length].map(|end| self.field::<u64>(lines, BYTES_DATA + end - 8));
        Some(hash(length, (file, ends[0]?, ends[1]?, name, self.field::<u32>(code, first_line)?)))
    }

    #[inline]
    fn text(self, string: u64) -> Option<Text> {
        const COMPACT: u32 = 1 << 5;
        const ASCII: u32 = 1 << 6;
        let state: u32 = self.field(string, STRING_STATE)?;
        let (ascii, other) = self.interpreter.layout.text;
        let is_plain = self.field::<u64>(string, TYPE)? == self.interpreter.string_type;
        (is_plain && state & COMPACT != 0).then_some(Text {
            start: string + if state & ASCII != 0 { ascii } else { other },
            length: self.field(string, LENGTH)?,
            width: u64::from(state >> 2 & 7),
        })
    }

    /// The end of a string that a code object holds.
    fn string(self, code: u64, offset: u64) -> Option<String> {
        let Text { start, length, width } = self.text(self.field(code, offset)?)?;
        let kept = length.min(MAX_TEXT);
        let start = start.checked_add((length - kept).checked_mul(width)?)?;
        let bytes =
            peek_bytes(start, (kept * width) as usize).filter(|_| matches!(width, 1 | 2 | 4))?;
        let points = bytes
            .chunks(width as usize)
            .map(|bytes| bytes.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)));
        Some(
            points
                .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        )
    }
}

impl Iterator for Frames {
    type Item = Frame;

    /// Where the chain makes no sense it ends early, with `next` still set.
    #[inline(always)]
    fn next(&mut self) -> Option<Frame> {
        const MAX_ENTRY_FRAMES: usize = 8;
        let (reader, layout) = (self.reader, &self.reader.interpreter.layout);
        for _ in 0..MAX_ENTRY_FRAMES {
            let owner: u8 =
                layout.owner.map_or(Some(0), |offset| reader.field(self.next, offset))?;
            let frame =
                if owner < FIRST_INTERNAL_OWNER { Some(reader.frame(self.next)?) } else { None };
            self.next = reader.field(self.next, layout.previous)?;
            if frame.is_some() {
                return frame;
            }
        }
        None
    }
}

impl Frames {
    /// Whether they lead to the end or the limit, each with a place and a name that make sense.
    pub fn are_sound(mut self, limit: usize) -> bool {
        const MAX_OFFSET: i32 = 1 << 26;
        let (reader, name) = (self.reader, self.reader.interpreter.layout.name);
        let sound = |frame: Frame| {
            (-2..MAX_OFFSET).contains(&frame.offset) && reader.string(frame.code, name).is_some()
        };
        let frames: Vec<bool> = self.by_ref().take(limit).map(sound).collect();
        !frames.contains(&false) && (self.next == 0 || frames.len() == limit)
    }
}

impl Hash for Frame {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.code);
        state.write_u64(u64::from(self.identity) << 32 | u64::from(self.offset as u32));
    }
}

impl Frame {
    pub fn describe(self) -> Option<RawFrame> {
        let (reader, layout) = (Reader::checking(self.interpreter), &self.interpreter.layout);
        let function = reader.string(self.code, layout.name)?;
        let file = reader.string(self.code, layout.file)?;
        // SAFETY: it only reads the line table, which never changes, of a code object that is in use.
        let line = unsafe { (self.interpreter.line_of)(self.code, self.offset) };
        let line = u32::try_from(line).ok();
        // From 3.13 on, the interpreter puts such a frame between a class's caller and `__init__`.
        (file != "__init__").then_some(RawFrame::Python { function, file, line })
    }
}
