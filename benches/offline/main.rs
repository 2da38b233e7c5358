//! Times everything that needs no GPU, on made-up traces: `cargo bench -- [SHAPE]... [STEP]...`
//!
//! The steps are `write`, `analyse`, `seek`, `view` and the first words of [`COMMANDS`].
//! With $GPUHEAP_TOP_KEEP, the traces stay in that folder.

mod habit;
mod history;
mod view;

use std::cell::Cell;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gpuheap_top::event::HeapKind;
use gpuheap_top::model::CacheConfig;
use gpuheap_top::report::{Format, Report};
use gpuheap_top::trace::{Cursor, Trace, Writer};
use gpuheap_top::{import, units};
use habit::Habit;
use history::Shape;

const fn shape(
    name: &'static str,
    events: u64,
    live_blocks: usize,
    processes: u32,
    stacks: usize,
    stack_depth: usize,
) -> Shape {
    let (heap, habit) = (HeapKind::Torch, None);
    Shape { name, heap, events, live_blocks, processes, stacks, stack_depth, habit }
}

const fn habitual(name: &'static str, habit: Habit) -> Shape {
    Shape { habit: Some(habit), ..shape(name, 1_000_000, 50_000, 1, 500, 30) }
}

const SHAPES: &[Shape] = &[
    shape("tiny", 10_000, 200, 1, 50, 20),
    shape("1m", 1_000_000, 5_000, 1, 500, 30),
    shape("10m", 10_000_000, 5_000, 1, 500, 30),
    shape("100m", 100_000_000, 5_000, 1, 500, 30),
    shape("10m-crowded", 10_000_000, 1_000_000, 1, 500, 30),
    shape("100m-crowded", 100_000_000, 1_000_000, 1, 500, 30),
    shape("stacks", 10_000_000, 50_000, 1, 100_000, 100),
    shape("processes", 10_000_000, 64_000, 64, 500, 30),
    Shape { heap: HeapKind::Kernel, ..shape("kernel", 10_000_000, 65_536, 1, 8, 2) },
    Shape { heap: HeapKind::Driver, ..shape("driver", 10_000_000, 50_000, 4, 5_000, 30) },
    habitual("resting", Habit::Resting),
    habitual("relay", Habit::Relay),
    habitual("segments", Habit::Segments),
    habitual("pages", Habit::Pages),
    habitual("failures", Habit::Failures),
    habitual("bad-frees", Habit::BadFrees),
    habitual("ranges", Habit::Ranges),
    habitual("jit", Habit::Kernels),
    habitual("samples", Habit::Samples),
    habitual("contexts", Habit::Contexts),
    habitual("streams", Habit::Streams),
    habitual("pools", Habit::Pools),
    habitual("losses", Habit::Losses),
];

/// The words after the first are the binary's arguments; `T` is the trace.
const COMMANDS: [&str; 12] = [
    "text report T",
    "md report T --format md",
    "json report T --format json",
    "html report T --format html",
    "whatif whatif T --config expandable_segments:True",
    "diff diff T T",
    "ghtrace export T --format ghtrace -o /dev/null",
    "perfetto export T --format perfetto -o /dev/null",
    "pprof export T --format pprof -o /dev/null",
    "parquet export T --format parquet -o /dev/null",
    "csv export T --format csv -o /dev/null",
    "torch export T --format torch -o /dev/null",
];

fn main() -> anyhow::Result<()> {
    gpuheap_top::cli::tune_malloc();
    let words = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let (shapes, steps): (Vec<_>, Vec<_>) =
        words.partition(|word| SHAPES.iter().any(|shape| shape.name == word));
    let wanted =
        |chosen: &[String], name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);
    let scratch = tempfile::tempdir()?;
    let folder = std::env::var_os("GPUHEAP_TOP_KEEP")
        .map_or(scratch.path().into(), std::path::PathBuf::from);

    for &shape in SHAPES.iter().filter(|shape| wanted(&shapes, shape.name)) {
        let path = folder.join(format!("{}.ghtrace", shape.name));
        let show = |step: &str, took: Duration, detail: String| {
            println!(
                "{:13} {step:13} {:>9}  {detail}",
                shape.name,
                units::duration(took.as_nanos() as u64)
            );
        };
        let rate = |took: Duration, cpu: Duration| {
            let millions = shape.events as f64 / took.as_secs_f64() / 1e6;
            format!(
                "{millions:.1} M events/s, {} ns of CPU each",
                cpu.as_nanos() as u64 / shape.events
            )
        };

        if wanted(&steps, "write") || !path.exists() {
            let mut writer = Writer::new(File::create(&path)?)?;
            let (start, cpu_before) = (Instant::now(), cpu_time());
            history::write(shape, &mut writer);
            writer.flush()?;
            let taken = shape.events as f64 / start.elapsed().as_secs_f64() / 1e6;
            let size = writer.finish()?.metadata()?.len();
            let (took, cpu) = (start.elapsed(), cpu_time() - cpu_before);
            show(
                "write",
                took,
                format!(
                    "{}, {}; the events alone were in the file at {taken:.1} M/s",
                    rate(took, cpu),
                    units::bytes(size)
                ),
            );
        }
        if wanted(&steps, "analyse") {
            let (took, cpu) = analyse(&path)?;
            show(
                "analyse",
                took,
                format!("{}: report without its what-if replay", rate(took, cpu)),
            );
        }
        if wanted(&steps, "seek") {
            show("seek", slowest_seek(&Trace::open(&path)?)?, "the slowest of 20".into());
        }
        if wanted(&steps, "view") {
            view::measure(&path, show)?;
        }
        for (step, arguments) in COMMANDS
            .iter()
            .filter_map(|command| command.split_once(' '))
            .filter(|(step, _)| wanted(&steps, step))
            // No other allocator could serve a kernel.
            .filter(|&(step, _)| (step, shape.heap) != ("whatif", HeapKind::Kernel))
            // A snapshot has no room for so many processes.
            .filter(|&(step, _)| (step, shape.habit) != ("torch", Some(Habit::Relay)))
        {
            let (took, cpu, memory) = run(arguments, &path)?;
            show(step, took, format!("{}, {} of memory", rate(took, cpu), units::bytes(memory)));
        }
    }
    Ok(())
}

/// The time and the CPU time of all that `report --format json` does, less its what-if replay.
fn analyse(path: &Path) -> anyhow::Result<(Duration, Duration)> {
    let (start, counted) =
        (Cell::new((Instant::now(), cpu_time())), Cell::new((Duration::ZERO, Duration::ZERO)));
    let lap = |what, _| {
        let ((wall, cpu), sum) = (start.replace((Instant::now(), cpu_time())), counted.get());
        if what != Report::SIMULATING {
            counted.set((sum.0 + wall.elapsed(), sum.1 + (cpu_time() - cpu)));
        }
    };
    let trace = import::open_verified(&[path.into()])?;
    Report::with_cache(&trace, None, CacheConfig::default(), &lap)?
        .write(Format::Json, &mut std::io::sink())?;
    lap("", 0);
    Ok(counted.get())
}

fn slowest_seek(trace: &Trace) -> anyhow::Result<Duration> {
    let (mut cursor, mut random, mut slowest) =
        (Cursor::default(), fastrand::Rng::with_seed(1), Duration::ZERO);
    for _ in 0..20 {
        let start = Instant::now();
        cursor.seek(trace, trace.position_at(random.u64(..=trace.end().time))?)?;
        slowest = slowest.max(start.elapsed());
    }
    Ok(slowest)
}

/// Of all this process's threads.
fn cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The time, the CPU time and the peak resident memory of the binary.
#[expect(clippy::zombie_processes, reason = "wait4 reaps it, and gives its memory too")]
fn run(arguments: &str, trace: &Path) -> anyhow::Result<(Duration, Duration, u64)> {
    let arguments = arguments
        .split(' ')
        .map(|word| if word == "T" { trace.as_os_str() } else { word.as_ref() });
    // A child starts out with its parent's peak.
    view::reset_peak_memory()?;
    let start = Instant::now();
    let child = Command::new(env!("CARGO_BIN_EXE_gpuheap-top"))
        .args(arguments)
        .stdout(Stdio::null())
        .spawn()
        .expect("it was built");
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and the child is waited for once.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    anyhow::ensure!(status == 0, "the command failed");
    let cpu = [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000));
    Ok((start.elapsed(), cpu[0] + cpu[1], usage.ru_maxrss as u64 * 1024))
}
