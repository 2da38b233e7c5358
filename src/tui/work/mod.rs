//! The threads that turn the trace into what the screens draw, each in a bounded size.

pub mod atlas;
pub mod cache;
pub mod export;
pub mod follow;
pub mod history;
mod job;
pub mod latencies;
pub mod log;
pub mod map;
pub mod output;
pub mod paint;
mod palette;
mod raster;
mod remedies;
pub mod scene;
pub mod sites;
mod slabs;
pub mod tally;
pub mod traffic;
pub mod whatif;
pub mod zoom;

use std::sync::mpsc::Sender;

pub use job::{AnyJob, Job, PATIENCE, Wake};

macro_rules! jobs {
    ($($name:ident: $task:ty,)*) => {
        pub struct Work { $(pub $name: Job<$task>,)* }

        impl Work {
            pub fn start(wake: &Sender<Wake>) -> Self {
                Self { $($name: Job::start(wake),)* }
            }

            /// What the user waits for most comes first.
            pub fn jobs(&self) -> Vec<&dyn AnyJob> {
                vec![$(&self.$name,)*]
            }

            pub fn jobs_mut(&mut self) -> Vec<&mut dyn AnyJob> {
                vec![$(&mut self.$name,)*]
            }
        }
    };
}

jobs! {
    export: export::Exporter,
    scene: scene::Seeker,
    zoom: zoom::Zoomer,
    traffic: traffic::Plotter,
    cache: cache::Simulator,
    log: log::Pager,
    what_if: whatif::Search,
    history: history::Historian,
    output: output::Tail,
    follow: follow::Follower,
}
