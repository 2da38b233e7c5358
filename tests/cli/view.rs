//! The terminal view.

mod any_input;
mod behaviour;
mod slips;
mod snapshots;
mod story;
mod terminal;

use gpuheap_top::trace::Trace;
use gpuheap_top::tui::{Headless, Options};

fn real(path: &str) -> Trace {
    gpuheap_top::import::open(&[crate::support::source(path)]).unwrap()
}

/// Without colours, so that the text tells used from stranded.
fn view(trace: &Trace, width: u16, height: u16) -> Headless {
    Headless::open(trace.clone(), Options { monochrome: true, ..Options::default() }, width, height)
}
