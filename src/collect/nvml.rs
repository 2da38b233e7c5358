//! The driver's own figures for a card and for a process on it.

use nvml_wrapper::enums::device::UsedGpuMemory;

pub struct Nvml(nvml_wrapper::Nvml);

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub device_used: u64,
    /// Unknown if the process is not among the device's: it has no context, or another pid there.
    pub process_used: Option<u64>,
    pub processes: usize,
}

impl Nvml {
    pub fn load() -> Result<Self, String> {
        let library = std::ffi::OsStr::new("libnvidia-ml.so.1");
        nvml_wrapper::Nvml::builder()
            .lib_path(library)
            .init()
            .map(Self)
            .map_err(|error| error.to_string())
    }

    pub fn read(&self, uuid: &str, pid: u32) -> Option<Reading> {
        let device = self.0.device_by_uuid(uuid).ok()?;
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
}

/// A card's UUID as nvidia-smi and NVML write it.
pub fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
