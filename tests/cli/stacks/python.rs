use std::path::Path;

use gpuheap_top::event::Language;

use super::recorded::{Recorded, needed, python, pythons};
use crate::support::build::compile;
use crate::support::{Scratch, TRACE, assert_has, heap, source, succeeded};

const BLOCKS: usize = 157;

fn lines(python: &Path, stacks: &str) -> Recorded {
    Recorded::new(stacks, &[&python, &source("tests/programs/stacks/lines.py")])
}

fn languages(run: &Recorded) -> Vec<Language> {
    let mut found: Vec<_> =
        run.catalog.stack(run.allocs()[0].call.stack).map(|frame| frame.language).collect();
    found.dedup();
    found
}

#[test]
fn every_supported_version_gives_the_line() {
    let pythons = pythons();
    for minor in 10..=14 {
        needed(&format!("Python 3.{minor}"), pythons.iter().find(|python| python.minor == minor));
    }
    for python in pythons.iter().filter(|python| python.supported) {
        eprintln!("{}", python.path.display());
        let run = lines(&python.path, "auto");
        run.assert_sites(BLOCKS, |line| {
            if line < 100 { "lines.py".into() } else { format!("made{line}.py") }
        });

        let python_functions = |block: usize| -> Vec<&str> {
            let frames = run.catalog.stack(run.allocs()[block].call.stack);
            frames
                .filter(|frame| frame.language == Language::Python)
                .map(|frame| &*frame.function)
                .collect()
        };
        let constructor = if python.minor == 10 { "__init__" } else { "Größe.__init__" };
        assert_eq!(python_functions(99), [constructor, "<module>"]);
        assert_eq!(python_functions(103), ["深い", "深い", "深い", "<module>"]);
        assert_eq!(python_functions(104).len(), 256);
    }
}

#[test]
fn another_version_gets_native_stacks_and_a_note() {
    let others: Vec<_> = pythons().into_iter().filter(|python| !python.supported).collect();
    needed("an unsupported Python", others.first());
    for python in others {
        let run = lines(&python.path, "auto");
        assert_eq!(languages(&run), [Language::Native]);
        let [warning] = &run.catalog.warnings[..] else { panic!("{:?}", run.catalog.warnings) };
        assert!(warning.contains(&format!("Python 3.{}", python.minor)), "{warning}");
    }
}

#[test]
fn the_option_chooses_the_languages() {
    let Some(python) = python() else { return };
    assert_eq!(languages(&lines(&python, "python")), [Language::Python]);
    assert_eq!(languages(&lines(&python, "native")), [Language::Native]);
    assert_eq!(languages(&lines(&python, "all")), [Language::Native, Language::Python]);
}

#[test]
fn an_interpreter_that_is_loaded_late_is_found() {
    let shared = pythons().into_iter().filter(|python| python.supported).find_map(|python| {
        let prefix = python.path.parent()?.parent()?.to_owned();
        let library = prefix.join(format!("lib/libpython3.{}.so", python.minor));
        library.exists().then(|| (format!("PYTHONHOME={}", prefix.display()), library))
    });
    let Some((home, library)) = needed("a shared libpython", shared) else { return };
    let run =
        Recorded::new("auto", &[&"env", &home, &super::native::program(), &"embed", &library]);
    let outermost = run.catalog.stack(run.allocs()[1].call.stack).next_back().unwrap();
    assert_eq!((outermost.language, outermost.line), (Language::Python, Some(2)));
    assert_eq!(run.site(run.allocs()[1].call.stack), "<string>:2");
}

#[test]
fn what_python_frees_as_it_shuts_down_is_still_live_at_the_end() {
    let Some(python) = python() else { return };
    let scratch = Scratch::new().with_nvml();
    let mut record = scratch.tool(&["record", "-o", TRACE, "--"]);
    succeeded(
        record.arg(python).arg(source("tests/programs/stacks/survivor.py")).output().unwrap(),
    );
    let report = scratch.report(TRACE, "end");
    assert_has(
        heap(&report, "driver"),
        serde_json::json!({ "allocs": 2, "frees": 2, "used": 4096 }),
    );
    assert_eq!(report["ledgers"][0]["unexplained"], 0);
}

#[test]
fn a_daemon_thread_may_be_reading_its_frames_as_python_shuts_down() {
    /// Freed memory is overwritten, as it might be by its next use.
    const PRELOAD: &str = r#"LD_PRELOAD="$LD_PRELOAD:$0" MALLOC_PERTURB_=85 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 exec "$@""#;
    let stall = compile("tests/programs/stacks/stall.c", "libstall.so", &["-shared", "-fPIC"]);
    let script = source("tests/programs/stacks/daemon.py");
    for python in pythons().iter().filter(|python| python.supported) {
        for place in ["state", "frames"] {
            let run = Recorded::new(
                "python",
                &[&"sh", &"-c", &PRELOAD, &stall, &python.path, &script, &place],
            );
            assert_eq!(run.site(run.allocs()[0].call.stack), "daemon.py:16");
        }
    }
}
