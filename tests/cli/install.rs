//! Three release builds, too long for every run: `cargo test --test cli -- --ignored install`

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Scratch, TRACE, build, source, succeeded};

fn run(program: &str, folder: &Path, args: &[&str]) -> String {
    let mut command = Command::new(program);
    // One folder for all three, so that the dependencies are built once.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install target");
    command.current_dir(folder).env("CARGO_TARGET_DIR", target).args(args);
    String::from_utf8(succeeded(command.output().unwrap()).stdout).unwrap()
}

#[test]
#[ignore = "three release builds"]
fn a_path_a_git_url_and_a_package_each_give_one_binary_that_works_anywhere() {
    let sources = tempfile::tempdir().unwrap();
    let (here, checkout) = (sources.path(), &sources.path().join("my checkout"));
    for file in run("git", &source(""), &["ls-files"]).lines() {
        fs::create_dir_all(checkout.join(file).parent().unwrap()).unwrap();
        fs::copy(source(file), checkout.join(file)).unwrap();
    }
    run("git", checkout, &["init"]);
    run("git", checkout, &["add", "."]);
    run("git", checkout, &["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]);
    run(
        env!("CARGO"),
        checkout,
        &["package", "--locked", "--no-verify", "--target-dir", "../packed"],
    );
    let package = concat!("gpuheap-top-", env!("CARGO_PKG_VERSION"));
    run("tar", here, &["xf", &format!("packed/package/{package}.crate")]);
    assert!(!here.join(package).join("fuzz").exists());

    let url = format!("file://{}/my%20checkout", here.display());
    let installed = [["--path", "my checkout"], ["--git", &url], ["--path", package]].map(|from| {
        let scratch = Scratch::new().with_env("STANDIN_NO_DEVICE", "1");
        let root = scratch.path("my tools");
        let install = ["install", "--locked", "--root", root.to_str().unwrap()];
        run(env!("CARGO"), here, &[&install[..], &from].concat());
        scratch
    });
    drop(sources);

    for scratch in installed {
        assert_eq!(fs::read_dir(scratch.path("my tools/bin")).unwrap().count(), 1);
        let tool = || scratch.command(scratch.path("my tools/bin/gpuheap-top"));
        let demo = succeeded(tool().arg("demo").output().unwrap()).stdout;
        assert!(String::from_utf8(demo).unwrap().contains("keep_session"));
        let mut record = tool();
        record.env_remove("STANDIN_NO_DEVICE").args(["record", "-o", TRACE, "--"]);
        succeeded(record.arg(build::program("plain")).arg("churn").output().unwrap());
        assert_eq!(scratch.report(TRACE, "end")["events"], 28);
    }
}
