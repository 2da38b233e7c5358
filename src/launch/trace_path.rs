//! The name of the trace to write.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::wire::env;

/// `given` with `{host}`, `{rank}` and `{pid}` filled in, or else a name made from the program's.
pub fn trace_path(given: Option<&Path>, program: &OsStr) -> PathBuf {
    let program = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let default = match env::rank() {
        Some(_) => format!("{program}.{{host}}.rank{{rank}}.{{pid}}.ghtrace"),
        None => format!("{program}.{{pid}}.ghtrace"),
    };
    let path = given.unwrap_or(Path::new(&default));
    let Some(pattern) = path.to_str() else { return path.into() };
    pattern
        .replace("{host}", &rustix::system::uname().nodename().to_string_lossy())
        .replace("{rank}", &env::rank().unwrap_or(0).to_string())
        .replace("{pid}", &std::process::id().to_string())
        .into()
}
