//! A snapshot's strings, frames and stacks, each kept once.

use std::borrow::Borrow;
use std::hash::Hash;
use std::rc::Rc;

use foldhash::HashMap;

use super::words::Word;
use crate::event::{Definition, Frame, FrameId, Language, Registrar, Sink, StackId};

/// About what an interned item costs beyond its own bytes.
const OVERHEAD: usize = 96;
const NATIVE_EXTENSIONS: [&str; 12] =
    ["c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hpp", "tcc", "inl", "rs", "S"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RawFrame {
    pub name: u32,
    pub file: u32,
    pub line: u32,
}

struct Interner<T> {
    items: Vec<T>,
    indexes: HashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Interner<T> {
    fn new() -> Self {
        Self { items: Vec::new(), indexes: HashMap::default() }
    }

    fn intern<K: Eq + Hash + ?Sized>(&mut self, key: &K, own: impl FnOnce() -> T) -> u32
    where
        T: Borrow<K>,
    {
        self.indexes.get(key).copied().unwrap_or_else(|| {
            let (item, index) = (own(), self.items.len() as u32);
            self.items.push(item.clone());
            self.indexes.insert(item, index);
            index
        })
    }
}

/// Index zero is the empty text, and the empty stack.
pub struct Stacks {
    texts: Interner<Rc<[u8]>>,
    words: Vec<Option<Word>>,
    frames: Interner<RawFrame>,
    stacks: Interner<Rc<[u32]>>,
    /// Counts the copies that defining them will make, too.
    pub held: usize,
}

impl Default for Stacks {
    fn default() -> Self {
        let (texts, frames, stacks) = (Interner::new(), Interner::new(), Interner::new());
        let mut new = Self { texts, words: Vec::new(), frames, stacks, held: 0 };
        new.add_text(b"");
        new.add_stack(&[]);
        new
    }
}

impl Stacks {
    pub fn add_text(&mut self, text: &[u8]) -> (u32, Option<Word>) {
        let index = self.texts.intern(text, || {
            self.held += OVERHEAD + text.len();
            self.words.push(str::from_utf8(text).ok().and_then(Word::find));
            text.into()
        });
        (index, self.words[index as usize])
    }

    pub fn add_frame(&mut self, frame: RawFrame) -> u32 {
        self.frames.intern(&frame, || {
            let length = |text: u32| self.texts.items[text as usize].len();
            self.held += 3 * (OVERHEAD + length(frame.name) + length(frame.file));
            frame
        })
    }

    pub fn add_stack(&mut self, frames: &[u32]) -> u32 {
        self.stacks.intern(frames, || {
            self.held += OVERHEAD + size_of_val(frames);
            frames.into()
        })
    }

    pub fn text(&self, index: u32) -> String {
        self.text_up_to(index, usize::MAX)
    }

    pub fn text_up_to(&self, index: u32, bytes: usize) -> String {
        let text = &self.texts.items[index as usize];
        String::from_utf8_lossy(&text[..bytes.min(text.len())]).into_owned()
    }

    /// Defines every stack, and returns their ids by index.
    pub fn define(&self, out: &mut Registrar<impl Sink>) -> Vec<StackId> {
        let frames: Vec<FrameId> = (self.frames.items.iter())
            .map(|raw| out.frame(frame(self.text(raw.name), self.text(raw.file), raw.line)))
            .collect();
        let stacks = self.stacks.items[1..].iter().map(|stack| {
            let id = out.stack();
            out.define(Definition::Stack(id, stack.iter().map(|&f| frames[f as usize]).collect()));
            id
        });
        std::iter::once(StackId::NONE).chain(stacks).collect()
    }
}

/// A snapshot does not say what language a frame is in. Python's file names may be anything
/// (`<string>`, `bin/torchrun`), so a frame is Python's unless it looks native.
fn frame(function: String, file: String, line: u32) -> Frame {
    let name = file.rsplit(['/', '\\']).next().unwrap_or_default();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_library = extension == "so" || name.contains(".so.");
    let is_known = !matches!(name, "" | "??") && !is_library;
    let is_native = !is_known
        || NATIVE_EXTENSIONS.contains(&extension)
        || function.contains("::")
        || (line == 0 && extension != "py");
    Frame {
        language: if is_native { Language::Native } else { Language::Python },
        function,
        line: (is_known && line > 0).then_some(line),
        library: is_library.then(|| file.clone()),
        file: is_known.then_some(file),
    }
}
