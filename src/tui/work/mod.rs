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
                return_large_blocks();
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

/// Left alone, glibc keeps freed blocks of up to 32 MiB for the thread that had them, and each of
/// these threads in turn holds a model.
fn return_large_blocks() {
    // SAFETY: they only set two of the allocator's thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}
