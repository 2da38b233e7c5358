//! Which frame of a stack to blame, and which library owns the memory.

mod origin;
mod owner;
#[cfg(test)]
mod tests;

use origin::Origin;
pub use owner::{Owner, owner, owner_in};

use crate::event::{Catalog, Frame, StackId};

/// The user's own line: the innermost frame of those that are nearest to being the user's.
pub fn site(catalog: &Catalog, stack: StackId) -> Option<&Frame> {
    let mut best: Option<(Origin, &Frame)> = None;
    for frame in own_frames(catalog, stack) {
        match Origin::of(frame) {
            Origin::User => return Some(frame),
            origin if best.is_none_or(|(nearest, _)| origin < nearest) => {
                best = Some((origin, frame));
            }
            _ => {}
        }
    }
    best.map(|(_, frame)| frame).or_else(|| catalog.stack(stack).next())
}

/// `FILE:LINE`, or the function's name where there is no line.
pub fn label(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line @ 1..)) => format!("{}:{line}", file_name(file)),
        _ => frame.function.clone(),
    }
}

/// The frames outside the CUDA runtime. Linked statically, its inner functions may have any name or
/// none, but they lie within a few frames of the call that the program made.
fn own_frames(catalog: &Catalog, stack: StackId) -> impl Iterator<Item = &Frame> {
    const RUNTIME_DEPTH: usize = 16;
    let frames = catalog.stack(stack);
    let inner = frames.clone().take(RUNTIME_DEPTH).take_while(|frame| frame.line.is_none());
    let calls = inner.enumerate().filter(|(_, frame)| origin::is_runtime_call(&frame.function));
    frames.skip(calls.last().map_or(0, |(depth, _)| depth + 1))
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
