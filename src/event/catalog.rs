//! The definitions of a trace, for look-up by id.

use foldhash::HashMap;

use super::{
    Definition, DeviceInfo, Frame, FrameId, HeapId, HeapInfo, KernelId, KernelInfo, KernelSetId,
    ProcessId, ProcessInfo, Recording, Setting, StackId,
};

/// An id from a file may name nothing, so every look-up can come back empty.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub recording: Recording,
    pub processes: Vec<ProcessInfo>,
    pub devices: Vec<DeviceInfo>,
    pub heaps: Vec<HeapInfo>,
    pub frames: Vec<Frame>,
    pub stacks: HashMap<StackId, Vec<FrameId>>,
    pub kernels: Vec<KernelInfo>,
    pub kernel_sets: Vec<Vec<KernelId>>,
    pub settings: Vec<Setting>,
    pub warnings: Vec<String>,
}

impl Catalog {
    pub fn define(&mut self, definition: Definition) {
        match definition {
            Definition::Recording(recording) => self.recording = recording,
            Definition::Process(process) => self.processes.push(process),
            Definition::Device(device) => self.devices.push(device),
            Definition::Heap(heap) => self.heaps.push(heap),
            Definition::Frame(frame) => self.frames.push(frame),
            Definition::Stack(id, frames) => drop(self.stacks.insert(id, frames)),
            Definition::Kernel(kernel) => self.kernels.push(kernel),
            Definition::KernelSet(kernels) => self.kernel_sets.push(kernels),
            Definition::Setting(setting) => self.settings.push(setting),
            Definition::Warning(warning) => self.warnings.push(warning),
        }
    }

    /// Definitions from which an equal catalog can be built.
    pub fn definitions(&self) -> impl Iterator<Item = Definition> {
        let mut stacks: Vec<_> = self.stacks.iter().collect();
        stacks.sort_unstable();
        std::iter::once(Definition::Recording(self.recording.clone()))
            .chain(self.processes.iter().cloned().map(Definition::Process))
            .chain(self.devices.iter().cloned().map(Definition::Device))
            .chain(self.heaps.iter().cloned().map(Definition::Heap))
            .chain(self.frames.iter().cloned().map(Definition::Frame))
            .chain(stacks.into_iter().map(|(id, frames)| Definition::Stack(*id, frames.clone())))
            .chain(self.kernels.iter().cloned().map(Definition::Kernel))
            .chain(self.kernel_sets.iter().cloned().map(Definition::KernelSet))
            .chain(self.settings.iter().cloned().map(Definition::Setting))
            .chain(self.warnings.iter().cloned().map(Definition::Warning))
    }

    pub fn process(&self, id: ProcessId) -> Option<&ProcessInfo> {
        self.processes.get(id.index())
    }

    pub fn device(&self, process: ProcessId, ordinal: u32) -> Option<&DeviceInfo> {
        self.devices.iter().find(|device| (device.process, device.ordinal) == (process, ordinal))
    }

    pub fn heap(&self, id: HeapId) -> Option<&HeapInfo> {
        self.heaps.get(id.index())
    }

    pub fn kernel(&self, id: KernelId) -> Option<&KernelInfo> {
        self.kernels.get(id.index())
    }

    /// One kernel where it is certain, and the candidates where it is not.
    pub fn kernel_set(&self, id: KernelSetId) -> &[KernelId] {
        self.kernel_sets.get(id.index().wrapping_sub(1)).map_or(&[], Vec::as_slice)
    }

    /// Innermost frame first.
    pub fn stack(&self, id: StackId) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        let frames = self.stacks.get(&id).map_or(&[][..], Vec::as_slice);
        frames.iter().filter_map(|frame| self.frames.get(frame.index()))
    }

    /// The last value that the process had for a setting.
    pub fn setting(&self, process: ProcessId, name: &str) -> Option<&str> {
        let mut settings = self.settings.iter().rev();
        let found = settings.find(|setting| setting.process == process && setting.name == name)?;
        Some(&found.value)
    }
}
