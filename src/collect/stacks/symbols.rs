//! The stacks of all processes, each once. A stack gets its id at once, and its definition when its
//! native frames have names.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::resolver::{Address, Resolver};
use crate::collect::history::History;
use crate::event::{Definition, Frame, FrameId, StackId};
use crate::wire::stacks::ModuleFile;

/// The longest that the end of a recording waits for debug information to be read.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Module(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Named(FrameId),
    /// Numbered in the order in which the resolver is asked, and answers.
    Native(u32),
}

#[derive(Default)]
pub struct Known {
    module_ids: HashMap<Arc<ModuleFile>, Module>,
    modules: Vec<Arc<ModuleFile>>,
    natives: HashMap<(Module, u64), u32>,
    resolver: Option<Resolver>,
    asked: VecDeque<Address>,
    /// The frames of each native place: several where calls were inlined.
    answers: Vec<Vec<FrameId>>,
    stack_ids: HashMap<Rc<[Place]>, StackId>,
    stacks: HashMap<StackId, Rc<[Place]>>,
    waiting: Vec<StackId>,
}

impl Known {
    pub fn module(&mut self, file: ModuleFile) -> Module {
        *self.module_ids.entry(Arc::new(file)).or_insert_with_key(|file| {
            self.modules.push(file.clone());
            Module(self.modules.len() - 1)
        })
    }

    pub fn native(&mut self, module: Module, address: u64) -> Place {
        Place::Native(*self.natives.entry((module, address)).or_insert_with(|| {
            let address = Address { module: self.modules[module.0].clone(), address };
            self.resolver.get_or_insert_with(Resolver::start).ask(address.clone());
            self.asked.push_back(address);
            (self.answers.len() + self.asked.len() - 1) as u32
        }))
    }

    pub fn places(&self, stack: StackId) -> &[Place] {
        self.stacks.get(&stack).map_or(&[], |places| places)
    }

    pub fn stack(&mut self, places: Rc<[Place]>, history: &mut History) -> StackId {
        if places.is_empty() {
            return StackId::NONE;
        }
        if let Some(&id) = self.stack_ids.get(&places) {
            return id;
        }
        let id = history.stack();
        self.stack_ids.insert(places.clone(), id);
        self.stacks.insert(id, places);
        if !self.define(id, history) {
            self.waiting.push(id);
        }
        id
    }

    pub fn collect(&mut self, history: &mut History, all: bool) {
        let deadline = Instant::now() + if all { PATIENCE } else { Duration::ZERO };
        while let Some(address) = self.asked.front() {
            let answer = self.resolver.as_ref().and_then(|resolver| resolver.answer(deadline));
            let frames: Vec<Frame> = match answer {
                Some(frames) => frames,
                None if !all => break,
                None => {
                    history.warn(
                        "some frames have no names, since their symbols took too long to read",
                    );
                    self.resolver = None;
                    vec![address.unnamed()]
                }
            };
            self.asked.pop_front();
            self.answers.push(frames.into_iter().map(|frame| history.frame(frame)).collect());
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|&id| !self.define(id, history));
        self.waiting = waiting;
    }

    /// False if it must wait.
    fn define(&self, id: StackId, history: &mut History) -> bool {
        let mut frames = Vec::new();
        for place in self.places(id) {
            match *place {
                Place::Named(frame) => frames.push(frame),
                Place::Native(number) => match self.answers.get(number as usize) {
                    Some(answer) => frames.extend(answer),
                    None => return false,
                },
            }
        }
        history.define(Definition::Stack(id, frames));
        true
    }
}
