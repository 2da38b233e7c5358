//! Warnings that tell of evidence that a trace lacks. Saved traces hold only the words, so those never change.

const NOT_RECORDED: &str = " are not recorded: ";
const IN_KERNEL: &str = "in-kernel heap calls";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    Everything,
    /// A snapshot has its final state alone.
    History,
    HostCalls,
    KernelCalls,
}

impl Gap {
    pub const NOTHING_RECORDED: &str = "nothing was recorded";
    pub const NO_HISTORY: &str = "the snapshot has no history, so only its final state is known; \
        call torch.cuda.memory._record_memory_history() before the work";

    pub fn host_calls(function: &str, reason: &str) -> String {
        format!("calls of {function}{NOT_RECORDED}{reason}")
    }

    pub fn kernel_calls(owner: &str, reason: &str) -> String {
        format!("{IN_KERNEL} of {owner}{NOT_RECORDED}{reason}")
    }

    /// A file's name may stand before the warning.
    pub fn told_by(warning: &str) -> Option<Self> {
        match warning.split_once(NOT_RECORDED) {
            Some((calls, _)) if calls.contains(IN_KERNEL) => Some(Self::KernelCalls),
            Some(_) => Some(Self::HostCalls),
            None if warning.ends_with(Self::NO_HISTORY) => Some(Self::History),
            None => warning.ends_with(Self::NOTHING_RECORDED).then_some(Self::Everything),
        }
    }
}
