//! The loaded images that call the heap, whether or not their calls can be recorded.

use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use crate::agent::contexts::Context;
use crate::agent::per_process::PerProcess;
use crate::image::Instrumented;

pub enum Outcome {
    /// The driver may read the image until it is unloaded.
    Instrumented(Arc<Instrumented>),
    Uncovered(String),
}

pub struct Loaded {
    /// A module goes with its context; a library has none.
    pub context: Option<u32>,
    /// The mangled names of the kernels that may call the heap.
    pub kernels: HashSet<String>,
    pub outcome: Outcome,
}

/// By the handle of the module or library.
static LOADED: PerProcess<Mutex<HashMap<usize, Loaded>>> = PerProcess::new();

pub fn add(handle: usize, loaded: Loaded) {
    LOADED.lock().insert(handle, loaded);
}

/// The caller drops it, once the driver is done with it.
pub fn remove(handle: usize) -> Option<Loaded> {
    LOADED.lock().remove(&handle)
}

pub fn context_ended(context: &Context) {
    LOADED.lock().retain(|_, loaded| loaded.context != Some(context.id));
}

pub fn contains(handle: usize) -> bool {
    LOADED.lock().contains_key(&handle)
}

/// The instrumented images that pass a test.
pub fn instrumented(wanted: impl Fn(&Loaded, &Instrumented) -> bool) -> Vec<Arc<Instrumented>> {
    let image = |loaded: &Loaded| match &loaded.outcome {
        Outcome::Instrumented(image) if wanted(loaded, image) => Some(image.clone()),
        _ => None,
    };
    LOADED.lock().values().filter_map(image).collect()
}

pub fn why_uncovered(kernel: &str) -> Option<String> {
    LOADED.lock().values().find_map(|loaded| match &loaded.outcome {
        Outcome::Uncovered(reason) if loaded.kernels.contains(kernel) => Some(reason.clone()),
        _ => None,
    })
}
