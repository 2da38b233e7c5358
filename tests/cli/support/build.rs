//! Compiles the stand-in libraries and the test programs, again only when their sources change.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{source, succeeded};

/// The folder of the stand-in `libcuda.so.1` and `libnvidia-ml.so.1`.
pub fn standin() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let (shared, driver) = (files("tests/standin"), files("tests/standin/driver"));
        cached((contents(&shared), contents(&driver)), |folder| {
            let library = |name: &str, sources: Vec<PathBuf>| {
                let mut cc = compiler(&folder.join(name));
                // Like the real ones, they never call their own functions through another library's.
                cc.args(["-shared", "-fPIC", "-Wl,-Bsymbolic", &format!("-Wl,-soname,{name}")]);
                succeeded(cc.args(sources).output().unwrap());
            };
            library(
                "libcuda.so.1",
                driver.iter().filter(|file| file.extension().unwrap() == "c").cloned().collect(),
            );
            library("libnvidia-ml.so.1", vec![source("tests/standin/nvml.c")]);
        })
    });
    &FOLDER
}

/// `tests/programs/NAME.c`, linked to the stand-in driver.
pub fn program(name: &str) -> PathBuf {
    let file = format!("tests/programs/{name}.c");
    compile(&file, Path::new(name).file_name().unwrap().to_str().unwrap(), &["-l:libcuda.so.1"])
}

/// Compiles a C or C++ file of the repository to a file called `output`.
pub fn compile(file: &str, output: &str, flags: &[&str]) -> PathBuf {
    let file = source(file);
    let folder = cached((fs::read(&file).unwrap(), output, flags, standin()), |folder| {
        let mut cc = compiler(&folder.join(output));
        succeeded(cc.arg(&file).arg("-L").arg(standin()).args(flags).output().unwrap());
    });
    folder.join(output)
}

fn compiler(output: &Path) -> Command {
    let mut cc = Command::new("cc");
    cc.args(["-g", "-O1", "-Wall", "-Werror", "-pthread", "-I"])
        .arg(source("tests/standin"))
        .arg("-o")
        .arg(output);
    cc
}

fn files(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(source(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn contents(files: &[PathBuf]) -> Vec<Vec<u8>> {
    files.iter().map(|file| fs::read(file).unwrap()).collect()
}

/// A folder that `make` has filled, for this key. Tests that race for one each make it, and one wins.
pub fn cached(key: impl Hash, make: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:016x}", hasher.finish()));
    if !folder.exists() {
        let staged = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        make(staged.path());
        let _ = fs::rename(staged.path(), &folder);
    }
    folder
}
