//! The binary in a pseudo-terminal: a live run, a resize and each way to quit.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Scratch, TRACE, build, eventually, heap, source};

struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    parser: Arc<Mutex<vt100::Parser>>,
    view: Box<dyn Child + Send + Sync>,
    /// The terminal's modes before the view took it.
    modes: String,
}

impl Terminal {
    fn start(scratch: &Scratch, args: &[&str]) -> Self {
        Self::of(scratch, &scratch.tool(args))
    }

    fn of(scratch: &Scratch, tool: &Command) -> Self {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(tool.get_program());
        command.args(tool.get_args());
        command.cwd(scratch.path(""));
        command.env("TERM", "xterm-256color");
        command.env_remove("NO_COLOR");
        tool.get_envs().for_each(|(name, value)| command.env(name, value.unwrap()));
        let (master, parser) =
            (pair.master, Arc::new(Mutex::new(vt100::Parser::new(cells(24), cells(80), 0))));
        let modes = format!("{:?}", master.get_termios());
        let view = pair.slave.spawn_command(command).unwrap();
        let (mut output, screen) = (master.try_clone_reader().unwrap(), parser.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                screen.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self { keys: master.take_writer().unwrap(), master, parser, view, modes }
    }

    /// The view of `tests/programs/watched.c`, once that has allocated and waits.
    fn watch(scratch: &Scratch, args: &[&str]) -> Self {
        let program = build::program("watched");
        let args = [&["-o", TRACE, "--", program.to_str().unwrap()], args].concat();
        let terminal = Self::start(scratch, &args);
        terminal.shows("used 6 MiB");
        terminal
    }

    fn replay(scratch: &Scratch) -> Self {
        let terminal = Self::start(scratch, &[source("traces/strand.ghtrace").to_str().unwrap()]);
        terminal.shows("FRAGMENTED");
        terminal
    }

    fn screen(&self) -> vt100::Screen {
        self.parser.lock().unwrap().screen().clone()
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        eventually(|| self.screen().contents().contains(text).then_some(()));
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.view.process_id().unwrap() as i32).unwrap(), signal)
            .unwrap();
    }

    /// Waits for the view to exit, and checks that it left the terminal as it found it.
    fn closed(&mut self) -> ExitStatus {
        let status = eventually(|| self.view.try_wait().unwrap());
        eventually(|| {
            let screen = self.screen();
            let no_mouse = screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None;
            (!screen.alternate_screen() && !screen.hide_cursor() && no_mouse).then_some(())
        });
        assert_eq!(format!("{:?}", self.master.get_termios()), self.modes);
        status
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen().contents());
            let _ = self.view.kill();
        }
    }
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

fn release(scratch: &Scratch) {
    std::fs::write(scratch.path("go"), "").unwrap();
}

/// Lets the program finish, and checks that all it did was recorded and all it said kept.
fn assert_recording_went_on(scratch: &Scratch) {
    release(scratch);
    let report =
        eventually(|| Some(scratch.report(TRACE, "end")).filter(|it| it["complete"] == true));
    assert_eq!(heap(&report, "driver")["allocs"], 2);
    let output = std::fs::read_to_string(scratch.path("run.ghtrace.log")).unwrap();
    assert!(output.ends_with("last line\n"), "{output}");
}

#[test]
fn a_live_run_is_followed_and_stays_after_its_end() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::watch(&scratch, &[]);
    terminal.shows("● running");
    terminal.press("8");
    terminal.shows("│ first line");
    terminal.shows("│ 100% done");
    assert!(terminal.screen().contents().starts_with(" 1 Overview"));

    terminal.press("1");
    release(&scratch);
    terminal.shows("exited with 3");
    terminal.shows("before teardown");
    terminal.shows("used 14 MiB");
    terminal.press("q");
    assert_eq!(terminal.closed().exit_code(), 3);
    terminal.shows("last line");
    terminal.shows("output is in run.ghtrace.log");
}

#[test]
fn a_paused_live_view_keeps_its_moment() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::watch(&scratch, &[]);
    terminal.press(" ");
    terminal.shows("paused");
    release(&scratch);
    terminal.shows("exited with 3");
    terminal.shows("14 MiB▔");
    terminal.shows("used 6 MiB");
    terminal.press("G");
    terminal.shows("used 14 MiB");
    terminal.press("q");
    terminal.closed();
}

#[test]
fn quitting_asks_and_can_stop_the_program() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::watch(&scratch, &[]);
    terminal.press("q");
    terminal.shows("The program is still running");
    terminal.press("\x1b");
    eventually(|| (!terminal.screen().contents().contains("still running")).then_some(()));
    terminal.press("\x03s");
    assert_eq!(terminal.closed().signal(), Some("Terminated"));
    assert_eq!(heap(&scratch.report(TRACE, "end"), "driver")["allocs"], 1);
}

#[test]
fn a_program_that_will_not_stop_can_be_killed() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::watch(&scratch, &["stubborn"]);
    terminal.press("qs");
    terminal.shows("kill it");
    terminal.press("k");
    assert_eq!(terminal.closed().signal(), Some("Killed"));
}

#[test]
fn quitting_can_leave_it_recording_and_a_second_view_follows_it() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::watch(&scratch, &[]);
    terminal.press("qd");
    assert!(terminal.closed().success());
    terminal.shows("the command goes on");

    let mut again = Terminal::start(&scratch, &[TRACE]);
    again.shows("● recording");
    assert_recording_went_on(&scratch);
    again.shows("used 14 MiB");
    again.press("q");
    assert!(again.closed().success());
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_until_fg() {
    let scratch = Scratch::new();
    let mut shell = Command::new("bash");
    shell.args(["-mc", r#""$@"; echo suspended; read; fg"#, "bash"]);
    shell.arg(scratch.tool(&[]).get_program()).arg(source("traces/strand.ghtrace"));
    let mut terminal = Terminal::of(&scratch, &shell);
    terminal.shows("FRAGMENTED");
    terminal.press("\x1a");
    terminal.shows("suspended");
    assert!(!terminal.screen().alternate_screen());
    terminal.press("\n");
    terminal.shows("FRAGMENTED");
    terminal.press("q");
    assert!(terminal.closed().success());
}

#[test]
fn ctrl_z_does_not_strand_a_view_that_no_shell_could_resume() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::replay(&scratch);
    terminal.press("\x1a");
    terminal.press("8");
    terminal.shows("of all the process's heaps");
    terminal.press("q");
    assert!(terminal.closed().success());
}

#[test]
fn a_view_that_is_killed_spares_the_program() {
    let scratch = Scratch::new();
    let terminal = Terminal::watch(&scratch, &[]);
    terminal.signal(Signal::KILL);
    assert_recording_went_on(&scratch);
}

#[test]
fn a_signal_gives_the_terminal_back_and_spares_the_program() {
    for (signal, name) in
        [(Signal::TERM, "Terminated"), (Signal::HUP, "Hangup"), (Signal::INT, "Interrupt")]
    {
        let scratch = Scratch::new();
        let mut terminal = Terminal::watch(&scratch, &[]);
        terminal.signal(signal);
        assert_eq!(terminal.closed().signal(), Some(name));
        assert_recording_went_on(&scratch);
    }
}

#[test]
fn a_program_without_cuda_is_explained_beside_its_output() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::start(&scratch, &["--", "sh", "-c", "echo no GPU for me; exit 4"]);
    terminal.shows("Nothing was recorded: the program never used CUDA");
    terminal.shows("│ no GPU for me");
    terminal.press("q");
    assert_eq!(terminal.closed().exit_code(), 4);
}

#[test]
fn a_replay_follows_a_resize_and_the_mouse() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::replay(&scratch);
    terminal.parser.lock().unwrap().screen_mut().set_size(cells(50), cells(160));
    terminal.master.resize(PtySize { rows: 50, cols: 160, ..PtySize::default() }).unwrap();
    eventually(|| {
        terminal.screen().contents_between(49, 150, 49, 160).contains("q quit").then_some(())
    });

    let column = terminal.screen().contents().find("Buckets").unwrap();
    terminal.press(&format!("\x1b[<0;{column};1M"));
    terminal.shows("Bucket cache");
    terminal.press("\x03");
    assert!(terminal.closed().success());
}

#[test]
fn no_color_leaves_every_cell_without_one() {
    let scratch = Scratch::new().with_env("NO_COLOR", "1");
    let mut terminal = Terminal::replay(&scratch);
    terminal.press("G2");
    terminal.shows("▒ stranded");
    let screen = terminal.screen();
    let mut cells = (0..24).flat_map(|row| (0..80).map(move |column| (row, column)));
    assert!(cells.all(|(row, column)| {
        let cell = screen.cell(row, column).unwrap();
        [cell.fgcolor(), cell.bgcolor()] == [vt100::Color::Default; 2]
    }));
    terminal.press("q");
    assert!(terminal.closed().success());
}

#[test]
fn the_demo_says_on_the_screen_that_it_replays() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::start(&scratch, &["demo", "strand"]);
    terminal.shows("FRAGMENTED");
    terminal.shows("replay of a recording");
    terminal.press("q");
    assert!(terminal.closed().success());
}

/// The test runs itself in a terminal, and there panics under the view once it is told to.
#[test]
fn a_panic_gives_the_terminal_back_and_its_message_stays() {
    const INSIDE: &str = "GPUHEAP_TOP_TEST_PANICS";
    if std::env::var_os(INSIDE).is_some() {
        let trace = super::real("traces/strand.ghtrace");
        std::thread::spawn(|| gpuheap_top::tui::show(trace, Default::default(), None));
        eventually(|| std::fs::metadata("go").ok());
        panic!("on purpose");
    }
    let scratch = Scratch::new().with_env(INSIDE, "1").with_env("RUST_BACKTRACE", "0");
    let mut itself = scratch.command(std::env::current_exe().unwrap());
    let mut terminal =
        Terminal::of(&scratch, itself.args(["--nocapture", "view::terminal::a_panic"]));
    terminal.shows("FRAGMENTED");
    release(&scratch);
    assert!(!terminal.closed().success());
    terminal.shows("on purpose");
}

#[test]
fn a_line_that_a_program_has_not_flushed_is_in_the_log_when_it_is_stopped() {
    let scratch = Scratch::new();
    let mut terminal = Terminal::watch(&scratch, &[]);
    let log = || std::fs::read_to_string(scratch.path("run.ghtrace.log")).unwrap();
    eventually(|| log().contains("100% done").then_some(()));
    terminal.press("qs");
    terminal.closed();
    assert!(log().ends_with("100% done\n"));
}

#[test]
fn only_the_logs_untouched_stream_is_line_buffered() {
    let scratch = Scratch::new();
    let program = build::compile("tests/programs/buffering.c", "buffering", &[]);
    let script = r#"$0; $0 | cat; stdbuf -o0 $0; echo over"#;
    let mut terminal = Terminal::start(
        &scratch,
        &["-o", TRACE, "--", "sh", "-c", script, program.to_str().unwrap()],
    );
    terminal.shows("Nothing was recorded");
    terminal.shows("│ over");
    terminal.press("q");
    terminal.closed();
    assert_eq!(
        std::fs::read_to_string(scratch.path("run.ghtrace.log")).unwrap(),
        "by line\nnot\nnot\nover\n"
    );
}
