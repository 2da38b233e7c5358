//! What the agent tells of allocators and annotations above the driver.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrameworkNote {}
