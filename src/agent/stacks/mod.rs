//! Call stacks, each sent once and then named by an id.

use super::session::Session;

/// The id of the calling thread's stack, or zero for none.
#[inline]
pub fn capture(_session: &Session) -> u32 {
    0
}
