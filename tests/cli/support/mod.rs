//! Runs the binary in a scratch folder, with the stand-in driver in the loader's path.

pub mod build;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_gpuheap-top");
pub const TRACE: &str = "run.ghtrace";
pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// A path in the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub struct Scratch {
    folder: tempfile::TempDir,
    env: Vec<(String, PathBuf)>,
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    pub fn with_env(mut self, name: &str, value: impl Into<PathBuf>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Turns the stand-in NVML on.
    pub fn with_nvml(self) -> Self {
        let folder = self.path("nvml");
        fs::create_dir(&folder).unwrap();
        self.with_env("STANDIN_NVML", folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Any program, in this folder and environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("LD_LIBRARY_PATH", build::standin());
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).envs(self.env.iter().cloned());
        command
    }

    pub fn tool(&self, args: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.tool(args).output().unwrap()
    }

    /// With only 768 MiB of memory.
    pub fn run_capped(&self, args: &[&str]) -> Output {
        let capped = ["-c", "ulimit -d 786432 && exec \"$0\" \"$@\"", BINARY];
        self.command("sh").args(capped).args(args).output().unwrap()
    }

    /// The standard output of a run that must succeed.
    pub fn stdout(&self, args: &[&str]) -> String {
        String::from_utf8(succeeded(self.run(args)).stdout).unwrap()
    }

    /// `record` of `tests/programs/NAME.c` to [`TRACE`], not yet started.
    pub fn recording(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.tool(&["record", "-o", TRACE, "--"]);
        command.arg(build::program(program)).args(args);
        command
    }

    /// Records a program that must succeed, and reports on its end.
    pub fn record(&self, program: &str, args: &[&str]) -> Value {
        succeeded(self.recording(program, args).output().unwrap());
        self.report(TRACE, "end")
    }

    /// The recorder that runs in this folder.
    pub fn recorder(&self) -> Option<Pid> {
        let is_recorder = |pid: &i32| {
            fs::read_link(format!("/proc/{pid}/cwd"))
                .is_ok_and(|folder| folder == self.folder.path())
                && fs::read_to_string(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|line| line.contains("__recorder"))
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        Pid::from_raw(names.filter_map(|name| name.to_str()?.parse().ok()).find(is_recorder)?)
    }

    pub fn report(&self, file: &str, at: &str) -> Value {
        serde_json::from_str(&self.stdout(&["report", file, "--format", "json", "--at", at]))
            .unwrap()
    }
}

pub fn succeeded(output: Output) -> Output {
    assert!(output.status.success(), "{}: {}", output.status, stderr(&output));
    output
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn heaps<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    report["heaps"].as_array().unwrap().iter().filter(|heap| heap["kind"] == kind).collect()
}

/// The one heap of a kind.
pub fn heap<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let heaps = heaps(report, kind);
    assert_eq!(heaps.len(), 1, "heaps of kind {kind}");
    heaps[0]
}

/// Asserts that every field of `expected` is so in `actual`, at any depth.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn part_of(actual: &Value, shape: &Value) -> Value {
        let Some(fields) = shape.as_object() else { return actual.clone() };
        fields.iter().map(|(name, field)| (name, part_of(&actual[name], field))).collect()
    }
    assert_eq!(part_of(actual, &expected), expected);
}

/// Waits for something that another process does. The limit is for a hang, and is no measure of speed.
#[track_caller]
pub fn eventually<T>(mut happened: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(outcome) = happened() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
