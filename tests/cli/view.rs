//! The terminal view.

mod terminal;
