//! Allocators and annotations above the driver.

mod nvtx;
mod torch;

use super::session::{Session, record};
use crate::wire::frameworks::Kind;
use crate::wire::{Op, Record};

/// The program is about to ask the driver for memory, and holds none of CUDA's locks.
#[inline]
pub fn discover(session: &'static Session) {
    torch::discover(session);
}

#[inline]
fn stamped(kind: Kind) -> Record {
    Record { code: kind as u8, ..record(Op::Framework) }
}
