//! The terminal view, which `docs/view.md` describes.
//!
//! `input` changes the [`state`](state::State). From that, `app` derives what to ask of the threads
//! in `work`, and `screens` show their latest answers. Nothing that grows with the trace runs on
//! the thread that reads keys and draws.

mod app;
mod draw;
mod filter;
mod headless;
mod input;
mod screens;
mod state;
mod terminal;
mod work;

pub use app::Options;
pub use headless::Headless;
pub use state::Screen;
pub use terminal::{Ending, is_available, show};
pub use work::output::last_lines;
