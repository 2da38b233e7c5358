//! Writes a trace in the formats of other tools.

pub mod names;
