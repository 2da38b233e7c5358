//! The allocator's options, which a program may also set by a call.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use super::STARTED;
use crate::agent::loader::interpose::Arguments;
use crate::agent::per_process::PerProcess;
use crate::agent::session::{self, Session};
use crate::wire::Note;
use crate::wire::frameworks::FrameworkNote;

const MAX_LENGTH: usize = 1024;

static LATEST: PerProcess<Mutex<Option<String>>> = PerProcess::new();

interpose!(
    "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig9parseArgsERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    parsing
);

fn parsing(&[_config, string, ..]: &Arguments) {
    // SAFETY: by the function's name this is libstdc++'s string, which starts with these two.
    let text = unsafe {
        let [start, length] = *(string as *const [usize; 2]);
        std::slice::from_raw_parts(start as *const u8, length.min(MAX_LENGTH))
    };
    *LATEST.lock() = Some(String::from_utf8_lossy(text).into_owned());
    if let Some(session) = session::attached().filter(|_| STARTED.load(Relaxed)) {
        announce(session);
    }
}

pub fn announce(session: &Session) {
    let from_environment = || {
        let mut names = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"].into_iter();
        names.find_map(|name| std::env::var(name).ok().filter(|text| text.len() <= MAX_LENGTH))
    };
    let latest = LATEST.lock().clone();
    if let Some(settings) = latest.or_else(from_environment) {
        session.note(&Note::Framework(FrameworkNote::TorchSettings(settings)));
    }
}
