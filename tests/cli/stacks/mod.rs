//! Stacks of real programs on the stand-in driver.

mod native;
mod python;
pub mod recorded;
