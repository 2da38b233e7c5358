//! Call stacks, each sent once and then named by an id.
//!
//! A stack is walked twice at most: always to hash it, and once more to describe it if the hash is
//! new. The first walk takes no lock, allocates nothing and keeps no frames, so it suits a small
//! stack, a thread's destructors and any number of threads.

mod autograd;
mod intern;
mod python;
mod rules;
mod unwind;

use std::ops::Range;
use std::sync::OnceLock;

use intern::Raw;
pub use python::notice_shutdown;
pub use rules::function_at;
use unwind::Registers;

use super::session::Session;
use crate::wire::env;

/// Of each language. The innermost are kept.
const MAX_FRAMES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    Auto,
    Python,
    Native,
    All,
    None,
}

#[inline]
fn choice() -> Choice {
    static CHOICE: OnceLock<Choice> = OnceLock::new();
    *CHOICE.get_or_init(|| match std::env::var(env::STACKS).as_deref() {
        Ok("python") => Choice::Python,
        Ok("native") => Choice::Native,
        Ok("all") => Choice::All,
        Ok("none") => Choice::None,
        _ => Choice::Auto,
    })
}

/// The id of the calling thread's stack, or zero for none.
#[inline]
pub fn capture(session: &Session) -> u32 {
    if choice() == Choice::None { 0 } else { take(session, true) }
}

/// For calls too frequent to unwind a framework for: by default, native frames are taken only where
/// there are no others.
#[inline]
pub fn capture_briefly(session: &Session) -> u32 {
    if choice() == Choice::None { 0 } else { take(session, false) }
}

/// Whether one of the innermost `depth` frames runs one of these functions.
pub fn is_called_from(functions: &[Range<u64>], depth: usize) -> bool {
    let mut calls = Registers::here().calls().take(depth);
    calls.any(|address| functions.iter().any(|function| function.contains(&address)))
}

#[inline(never)]
fn take(session: &Session, in_full: bool) -> u32 {
    let choice = choice();
    let (python, backward) = match choice {
        Choice::Native => (None, None),
        _ => (python::Thread::current(session), autograd::Step::current()),
    };
    let native = match choice {
        Choice::Auto => in_full || (python.is_none() && backward.is_none()),
        _ => choice != Choice::Python,
    };
    let stack = Stack {
        native: native.then_some(Registers::here()),
        with_interpreter: choice == Choice::All,
        python,
        backward,
    };
    let knew_python = python::is_found();
    let id = intern::stack(session, &stack);
    // Describing its native frames may have brought an interpreter to light.
    if python::is_found() == knew_python { id } else { take(session, in_full) }
}

/// What is to be walked. It is valid while the function that made it runs.
struct Stack {
    native: Option<Registers>,
    with_interpreter: bool,
    python: Option<python::Thread>,
    backward: Option<autograd::Step>,
}

impl Stack {
    /// Native frames go as far as the innermost Python frame.
    #[inline]
    fn walk(&self, mut visit: impl FnMut(Raw)) {
        if let Some(start) = self.native {
            let interpreter = self.python.map(|thread| thread.interpreter);
            for address in start.calls().take(MAX_FRAMES) {
                match interpreter.filter(|interpreter| interpreter.module.contains(&address)) {
                    Some(interpreter) if interpreter.evaluator.contains(&address) => break,
                    Some(_) if !self.with_interpreter => {}
                    _ => visit(Raw::Native(address)),
                }
            }
        }
        if let Some(thread) = self.python {
            thread.frames().take(MAX_FRAMES).for_each(|frame| visit(Raw::Python(frame)));
        }
        if let Some(step) = self.backward {
            visit(Raw::Backward(step.node));
        }
    }

    fn caller(&self) -> u32 {
        self.backward.map_or(0, |step| step.caller)
    }
}
