//! Replays requests through other allocators.

mod torch;

pub use torch::TorchConfig;
