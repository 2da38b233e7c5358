mod config;

pub use config::TorchConfig;
