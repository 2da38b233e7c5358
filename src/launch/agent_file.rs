//! Puts the embedded agent where the loader can read it.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::fs::StatVfsMountFlags;

static AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

/// The file is named after its content and stays, since the command's children may start at any time.
pub fn unpack() -> Result<PathBuf> {
    let named = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    let private = format!("gpuheap-top-{}", rustix::process::geteuid().as_raw());
    let temporary =
        named("TMPDIR").into_iter().chain(["/tmp".into()]).map(|folder| folder.join(&private));

    let mut reasons = Vec::new();
    for folder in cache.map(|cache| cache.join("gpuheap-top")).into_iter().chain(temporary) {
        match unpack_into(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => reasons.push(format!("{}: {error}", folder.display())),
        }
    }
    bail!(
        "no folder can hold the agent library ({}); set XDG_CACHE_HOME to one that can",
        reasons.join("; ")
    )
}

fn unpack_into(folder: &Path) -> io::Result<PathBuf> {
    if folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other(
            "LD_PRELOAD cannot name a path with a space, colon or dollar sign",
        ));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let status = fs::symlink_metadata(folder)?;
    if !status.is_dir()
        || status.uid() != rustix::process::geteuid().as_raw()
        || status.mode() & 0o022 != 0
    {
        return Err(io::Error::other("it is not private to this user"));
    }
    if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(concat!("agent-", env!("AGENT_HASH"), ".so"));
    if !fs::read(&path).is_ok_and(|found| found == AGENT) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(AGENT)?;
        file.persist(&path)?;
    }
    Ok(path)
}
