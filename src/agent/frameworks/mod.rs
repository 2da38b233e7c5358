//! Allocators and annotations above the driver.

use super::session::Session;

/// The program is about to ask the driver for device memory, or has just made a context.
#[inline]
pub fn discover(_session: &'static Session) {}
