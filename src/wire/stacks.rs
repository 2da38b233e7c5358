//! What the agent tells of call stacks. Modules, frames and stacks draw their ids from one count,
//! and each is described before its first use.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub enum StackNote {
    Module(u32, ModuleFile),
    Frame(u32, RawFrame),
    /// Innermost frame first. Unless it is zero, the stack `caller` continues it on another thread.
    Stack {
        id: u32,
        frames: Vec<u32>,
        caller: u32,
    },
}

/// An executable or shared library.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModuleFile {
    pub path: Vec<u8>,
    /// Its ELF notes, each at its offset in the file. The build id among them shows whether the
    /// file is still the one that was loaded.
    pub notes: Vec<(u64, Vec<u8>)>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub enum RawFrame {
    /// `address` lies in the call instruction, and is as the module's file counts it.
    Native {
        module: u32,
        address: u64,
    },
    Python {
        function: String,
        file: String,
        line: Option<u32>,
    },
    /// The node of PyTorch's autograd graph that is running, by its mangled type.
    Backward {
        node: String,
    },
}
