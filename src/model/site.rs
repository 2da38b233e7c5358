//! Which frame of a stack to blame, and which library owns the memory.

use crate::event::{Catalog, Frame, StackId};

/// The user's own line.
pub fn site(catalog: &Catalog, stack: StackId) -> Option<&Frame> {
    catalog.stack(stack).next()
}

/// `FILE:LINE`, or the function's name where there is no line.
pub fn label(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => {
            format!("{}:{line}", file.rsplit(['/', '\\']).next().unwrap_or(file))
        }
        _ => frame.function.clone(),
    }
}

/// The library that asked for the memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub name: String,
    /// The block is a slab of a pool whose inside is not visible, so it must not be shown as used.
    pub opaque_pool: bool,
}

pub fn owner(catalog: &Catalog, stack: StackId) -> Option<Owner> {
    let library = catalog.stack(stack).find_map(|frame| frame.library.as_deref())?;
    Some(Owner { name: library.rsplit('/').next()?.to_owned(), opaque_pool: false })
}
