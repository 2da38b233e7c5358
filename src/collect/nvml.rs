//! The driver's own figures for a card and for a process on it.

use std::cell::{Cell, OnceCell};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;

/// Less than the agent waits for a figure.
const PATIENCE: Duration = Duration::from_millis(900);

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub device_used: u64,
    /// Unknown if the process is not among the device's: it has no context, or another pid there.
    pub process_used: Option<u64>,
    pub processes: usize,
}

pub fn load_nvml() -> Result<Nvml, NvmlError> {
    Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init()
}

/// Reads on a thread of its own: NVML can block for seconds, and the rings must be drained meanwhile.
#[derive(Default)]
pub struct Sampler {
    worker: OnceCell<Worker>,
    /// An answer that was given up on is still to come.
    overdue: Cell<bool>,
}

struct Worker {
    questions: Sender<(String, u32)>,
    answers: Receiver<Option<Reading>>,
}

impl Sampler {
    /// Begins to load NVML, which is then ready by the time that the program's own `cuInit` is.
    pub fn prepare(&self) {
        self.worker.get_or_init(|| {
            let ((questions, asked), (answer, answers)) = (channel::<(String, u32)>(), channel());
            // Without the thread, every reading is unknown.
            let _ = std::thread::Builder::new().name("nvml".into()).spawn(move || {
                let nvml = load_nvml().ok()?;
                asked.iter().try_for_each(|(uuid, pid)| answer.send(read(&nvml, &uuid, pid))).ok()
            });
            Worker { questions, answers }
        });
    }

    pub fn read(&self, uuid: &str, pid: u32) -> Option<Reading> {
        let Worker { questions, answers } = self.worker.get()?;
        if self.overdue.get() {
            answers.try_recv().ok()?;
        }
        questions.send((uuid.into(), pid)).ok()?;
        let answer = answers.recv_timeout(PATIENCE);
        self.overdue.set(answer.is_err());
        answer.ok()?
    }
}

fn read(nvml: &Nvml, uuid: &str, pid: u32) -> Option<Reading> {
    let device = nvml.device_by_uuid(uuid).ok()?;
    let processes = device.running_compute_processes().unwrap_or_default();
    let own = processes.iter().find(|process| process.pid == pid);
    let process_used = own.and_then(|process| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(bytes),
        UsedGpuMemory::Unavailable => None,
    });
    Some(Reading {
        device_used: device.memory_info().ok()?.used,
        process_used,
        processes: processes.len(),
    })
}

/// A card's UUID as nvidia-smi and NVML write it.
pub fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
