//! The process's tie to the recorder.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, OnceLock};

use foldhash::HashSet;

use super::clock;
use super::guard::{Inside, Uncancellable, contained};
use super::ledger;
use super::per_process::{PerProcess, generation};
use crate::event::{Nanos, ProcessInfo};
use crate::wire::device::DeviceMemory;
use crate::wire::socket::{self, Message};
use crate::wire::{Note, Op, Record, env, now, ring};

/// These and the rank are the only variables that reach a trace.
const SETTINGS: [&str; 7] = [
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "CUPY_GPU_MEMORY_LIMIT",
];
const MAX_SETTING: usize = 1024;

static SESSION: PerProcess<OnceLock<Option<Session>>> = PerProcess::new();

pub struct Session {
    ring: ring::Writer,
    socket: String,
    token: Nanos,
}

impl std::ops::Deref for Session {
    type Target = ring::Writer;

    fn deref(&self) -> &ring::Writer {
        &self.ring
    }
}

/// Attaches to the recorder on first use; `None` if there is none.
#[inline]
pub fn get() -> Option<&'static Session> {
    SESSION.get().get_or_init(Session::attach).as_ref()
}

/// The session, if the process has attached already.
pub fn attached() -> Option<&'static Session> {
    SESSION.get().get()?.as_ref()
}

impl Session {
    #[cold]
    fn attach() -> Option<Self> {
        let _uncancellable = Uncancellable::begin();
        // This library has its own copy of the standard library, so the program's hook stays.
        std::panic::set_hook(Box::new(|_| {}));
        let name = std::env::var(env::SOCKET).ok()?;
        let connection = socket::connect(&name).ok()?;
        let info = ProcessInfo {
            host: Some(rustix::system::uname().nodename().to_string_lossy().into_owned()),
            pid: Some(std::process::id()),
            name: std::fs::read_to_string("/proc/self/comm")
                .unwrap_or_default()
                .trim_end()
                .to_owned(),
            rank: env::rank(),
        };
        let (ring, memory) = match ring::Writer::create() {
            Ok(made) => made,
            Err(error) => {
                let _ = socket::send(
                    connection,
                    &Message::Unable { info, reason: error.to_string() },
                    None,
                );
                return None;
            }
        };
        let setting = |name: &str| {
            let value = std::env::var(name).ok().filter(|value| value.len() <= MAX_SETTING)?;
            Some((name.to_owned(), value))
        };
        let (token, settings) = (now(), SETTINGS.into_iter().filter_map(setting).collect());
        socket::send(connection, &Message::Hello { token, info, settings }, Some(memory.as_fd()))
            .ok()?;
        clock::calibrate();
        // SAFETY: a preloaded library is never unloaded, so the handler stays valid.
        unsafe { libc::atexit(at_exit) };
        Some(Self { ring, socket: name, token })
    }

    /// Hands the recorder more shared memory.
    pub fn share(&self, memory: DeviceMemory, file: &File) -> io::Result<()> {
        let message = Message::DeviceMemory { token: self.token, memory };
        socket::send(socket::connect(&self.socket)?, &message, Some(file.as_fd()))
    }

    /// Says each thing once.
    pub fn warn(&self, warning: String) {
        static SAID: PerProcess<Mutex<HashSet<String>>> = PerProcess::new();
        if !SAID.lock().contains(&warning) && self.note(&Note::Warning(warning.clone())) {
            SAID.lock().insert(warning);
        }
    }
}

extern "C" fn at_exit() {
    let Some(_inside) = Inside::enter() else { return };
    contained(|| {
        if let Some(session) = attached() {
            ledger::sample_all(session);
        }
    });
}

/// A record by this thread, stamped now.
#[inline]
pub fn record(op: Op) -> Record {
    Record { thread: thread_id(), ..Record::new(op, clock::now()) }
}

#[inline]
pub fn thread_id() -> u32 {
    thread_local! {
        static CACHED: Cell<(u32, u32)> = const { Cell::new((u32::MAX, 0)) };
    }
    let (mut made_in, mut id) = CACHED.get();
    if made_in != generation() {
        std::hint::cold_path();
        (made_in, id) = (generation(), rustix::thread::gettid().as_raw_nonzero().get() as u32);
        CACHED.set((made_in, id));
    }
    id
}
