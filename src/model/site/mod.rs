//! Which frame of a stack to blame, and which library owns the memory.

mod origin;
mod owner;
#[cfg(test)]
mod tests;

use origin::Origin;
pub use origin::is_runtime;
pub use owner::{Owner, is_slab, may_hold_slabs, owner, owner_in};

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
        _ => qualified_name(&frame.function).into(),
    }
}

/// A demangled C++ name without its return type and parameters. Other names stay as they are.
pub fn qualified_name(function: &str) -> &str {
    let (mut start, mut depth) = (0, 0usize);
    for (at, byte) in function.bytes().enumerate() {
        let rest = &function.as_bytes()[at..];
        match byte {
            // What follows may be brackets that do not pair.
            b'o' if depth == 0 && rest.starts_with(b"operator") => return &function[start..],
            b'(' if depth == 0 && at > start && !rest.starts_with(b"(anonymous") => {
                return &function[start..at];
            }
            b'<' | b'(' | b'{' | b'[' => depth += 1,
            b'>' | b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            b' ' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    function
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
