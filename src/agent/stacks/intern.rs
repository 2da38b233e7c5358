//! Gives stacks, frames and modules their ids. One that the tables have forgotten is described again
//! under a new id, and the recorder sees that it is the same.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{Stack, autograd, python};
use crate::agent::loader::modules;
use crate::agent::per_process::generation;
use crate::agent::session::Session;
use crate::agent::table::{MAX_VALUE, Table, hash, hasher};
use crate::event::Nanos;
use crate::wire::stacks::{RawFrame, StackNote};
use crate::wire::{Note, now};

static STACKS: Table<{ 1 << 16 }> = Table::new();
static FRAMES: Table<{ 1 << 15 }> = Table::new();
static MODULES: Table<{ 1 << 8 }> = Table::new();

/// The id of a frame that is left out: the agent's own, or one that belongs to no file.
const OMITTED: u32 = 0;

/// A frame as the walk finds it.
#[derive(Clone, Copy)]
pub enum Raw {
    Native(u64),
    Python(python::Frame),
    Backward(autograd::Node),
}

impl Hash for Raw {
    /// Addresses of different kinds of things differ, so the kind need not be hashed.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Native(address) => address.hash(state),
            Self::Python(frame) => frame.hash(state),
            Self::Backward(node) => node.hash(state),
        }
    }
}

/// Ids mean nothing to a forked child's recorder, nor addresses once a library has gone.
#[inline]
fn seed() -> u64 {
    u64::from(generation()) << 32 ^ modules::epoch()
}

#[inline]
pub fn stack(session: &Session, stack: &Stack) -> u32 {
    let mut hasher = hasher(seed());
    stack.walk(|frame| frame.hash(&mut hasher));
    hasher.write_u32(stack.caller());
    let hash = hasher.finish();
    STACKS.get(hash).or_else(|| try_new_stack(session, stack, hash)).unwrap_or(0)
}

/// While the ring has no room, descriptions are not made over and over just to be dropped.
#[cold]
#[inline(never)]
fn try_new_stack(session: &Session, stack: &Stack, hash: u64) -> Option<u32> {
    const PAUSE: Nanos = 50_000_000;
    static NEXT_TRY: AtomicU64 = AtomicU64::new(0);
    if now() < NEXT_TRY.load(Relaxed) {
        return None;
    }
    let id = new_stack(session, stack, hash);
    if id.is_none() {
        NEXT_TRY.store(now() + PAUSE, Relaxed);
    }
    id
}

fn new_stack(session: &Session, stack: &Stack, hash: u64) -> Option<u32> {
    // All are found before any is sent, since sending may wait.
    let mut found = Vec::new();
    stack.walk(|frame| found.push(frame));
    let mut frames: Vec<_> =
        found.into_iter().map(|raw| frame(session, raw)).collect::<Option<_>>()?;
    frames.retain(|&frame| frame != OMITTED);
    announce(session, &STACKS, hash, |id| StackNote::Stack {
        id,
        frames: frames.clone(),
        caller: stack.caller(),
    })
}

fn frame(session: &Session, raw: Raw) -> Option<u32> {
    let hash = hash(seed(), raw);
    if let Some(id) = FRAMES.get(hash) {
        return Some(id);
    }
    let described = match raw {
        Raw::Native(address) if modules::is_agent(address) => None,
        Raw::Native(address) => match modules::containing(address, |module| Some(module.bias())) {
            Some(bias) => {
                let module = module(session, address, bias)?;
                Some(RawFrame::Native { module, address: address.wrapping_sub(bias) })
            }
            None => None,
        },
        Raw::Python(frame) => frame.describe(),
        Raw::Backward(node) => node.describe(),
    };
    let Some(described) = described else {
        FRAMES.insert(hash, OMITTED);
        return Some(OMITTED);
    };
    announce(session, &FRAMES, hash, |id| StackNote::Frame(id, described.clone()))
}

fn module(session: &Session, address: u64, bias: u64) -> Option<u32> {
    let hash = hash(seed(), bias);
    MODULES.get(hash).or_else(|| {
        let (name, file) =
            modules::containing(address, |module| Some((module.name().to_owned(), module.file())))?;
        python::notice(session, &name);
        announce(session, &MODULES, hash, |id| StackNote::Module(id, file.clone()))
    })
}

/// Other threads learn the id only once its description is in the ring, ahead of any use.
fn announce<const SETS: usize>(
    session: &Session,
    table: &Table<SETS>,
    hash: u64,
    note: impl Fn(u32) -> StackNote,
) -> Option<u32> {
    // After a `dlclose` everything is described anew, and must not cost the recorder another id.
    static DESCRIBED: Table<{ 1 << 16 }> = Table::new();
    let described = self::hash(generation().into(), note(0));
    let id = DESCRIBED
        .get(described)
        .or_else(|| send(session, note).inspect(|&id| DESCRIBED.insert(described, id)))?;
    table.insert(hash, id);
    Some(id)
}

fn send(session: &Session, note: impl FnOnce(u32) -> StackNote) -> Option<u32> {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    let Ok(last) = LAST_ID.try_update(Relaxed, Relaxed, |id| (id < MAX_VALUE).then_some(id + 1))
    else {
        session.warn("the program has too many distinct stacks; later ones are left out".into());
        return None;
    };
    let id = last + 1;
    session.note(&Note::Stack(note(id))).then_some(id)
}
