//! What the agent tells of kernels and their heap.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeviceNote {}

/// Comes with shared memory that GPU code or launches write to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeviceMemory {}
