//! Builds this package a second time, as the agent library, for the binary to embed.

use std::env;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

const AGENT_SOURCES: [&str; 7] =
    ["Cargo.toml", "bindings", "src/lib.rs", "src/agent", "src/event", "src/image", "src/wire"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_VIEWER").is_none() {
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let linting = env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|tool| tool.contains("clippy"));
    let agent = if linting { Vec::new() } else { build_agent(&out) };

    let mut hasher = DefaultHasher::new();
    agent.hash(&mut hasher);
    println!("cargo::rustc-env=AGENT_HASH={:016x}", hasher.finish());
    fs::write(out.join("agent.so"), agent).expect("OUT_DIR is writable");
}

fn build_agent(out: &Path) -> Vec<u8> {
    for source in AGENT_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    let target = env::var("TARGET").expect("cargo sets TARGET");
    // The outer target folder is locked by the cargo that runs this script.
    let folder = out.join("agent");
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
    cargo.args(["rustc", "--lib", "--crate-type=cdylib", "--profile=agent", "--target", &target]);
    cargo.args(["--no-default-features", "--features=agent", "--target-dir"]).arg(&folder);
    // Flags meant for the viewer, such as coverage or sanitizers, must not reach other programs.
    for variable in
        ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_FEATURE_VIEWER"]
    {
        cargo.env_remove(variable);
    }
    assert!(cargo.status().expect("cargo runs").success(), "the agent did not build");
    fs::read(folder.join(target).join("agent/libgpuheap_top.so")).expect("the agent was built")
}
