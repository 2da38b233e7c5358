//! Turns the agent's raw stacks into the trace's named frames.

mod resolver;
mod symbols;

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use symbols::{Known, Module, Place};

use super::history::History;
use crate::event::{Frame, Language, StackId};
use crate::wire::stacks::{RawFrame, StackNote};

/// Above what the agent sends, even for a stack that another continues.
const MAX_FRAMES: usize = 1 << 11;

/// Resolves symbols for all processes, on a thread of its own.
#[derive(Default)]
pub struct Symbols(Rc<RefCell<Known>>);

impl Symbols {
    /// Defines the stacks that have been resolved since. With `all`, it waits for the rest.
    pub fn collect(&mut self, history: &mut History, all: bool) {
        self.0.borrow_mut().collect(history, all);
    }
}

/// One process's stacks, and their parts, by the agent's ids.
pub struct Stacks {
    known: Rc<RefCell<Known>>,
    modules: HashMap<u32, Module>,
    frames: HashMap<u32, Place>,
    stacks: HashMap<u32, StackId>,
}

impl Stacks {
    pub fn new(symbols: &Symbols) -> Self {
        let (modules, frames, stacks) = Default::default();
        Self { known: symbols.0.clone(), modules, frames, stacks }
    }

    pub fn note(&mut self, note: StackNote, history: &mut History) {
        let mut known = self.known.borrow_mut();
        match note {
            StackNote::Module(id, file) => drop(self.modules.insert(id, known.module(file))),
            StackNote::Frame(id, raw) => {
                let place = match raw {
                    RawFrame::Native { module, address } => {
                        let Some(&module) = self.modules.get(&module) else { return };
                        known.native(module, address)
                    }
                    RawFrame::Python { function, file, line } => {
                        let (language, file) = (Language::Python, Some(file));
                        Place::Named(history.frame(Frame {
                            language,
                            function,
                            file,
                            line,
                            library: None,
                        }))
                    }
                    RawFrame::Backward { node } => Place::Named(
                        history.frame(Frame { function: type_name(node), ..Frame::default() }),
                    ),
                };
                self.frames.insert(id, place);
            }
            StackNote::Stack { id, frames, caller } => {
                let own = frames.iter().filter_map(|frame| self.frames.get(frame));
                let rest = self.stacks.get(&caller).map_or(&[][..], |&caller| known.places(caller));
                let places = own.chain(rest).take(MAX_FRAMES).copied().collect();
                self.stacks.insert(id, known.stack(places, history));
            }
        }
    }

    #[inline]
    pub fn translate(&self, agent_id: u32) -> StackId {
        if agent_id == 0 {
            return StackId::NONE;
        }
        self.stacks.get(&agent_id).copied().unwrap_or(StackId::NONE)
    }
}

fn type_name(mangled: String) -> String {
    // The star marks a type that is local to its file.
    let symbol = cpp_demangle::Symbol::new(mangled.trim_start_matches('*')).ok();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or(mangled)
}
