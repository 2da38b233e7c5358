//! The real terminal: taking it, the loop that runs on it, and giving it back.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossterm::event::{DisableMouseCapture, EnableMouseCapture};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::app::{App, Options};
use super::input::Request;
use super::state::{Overlay, Program};
use super::work::Wake;
use crate::launch::Run;
use crate::trace::Trace;

/// A frame waits this long for answers, so that a quick one is drawn once and without a flicker.
const GRACE: Duration = Duration::from_millis(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By the user. A command may still be running.
    Quit,
    Signal(i32),
}

/// Whether there is a terminal that can show the view.
pub fn is_available() -> bool {
    let has_keys = io::stdin().is_terminal() || std::fs::File::open("/dev/tty").is_ok();
    io::stdout().is_terminal()
        && has_keys
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Runs the view until it ends, and leaves the terminal as it was.
pub fn show(trace: Trace, options: Options, run: Option<&mut Run>) -> Result<Ending> {
    let (wake, wakes) = channel();
    forward_signals(wake.clone())?;
    let _taken = Taken::new()?;
    let mut terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
    let size = terminal.size()?;
    let mut app = App::new(trace, options, Rect::new(0, 0, size.width, size.height), wake.clone());
    app.program = run.is_some().then_some(Program::Running);
    app.live |= run.is_some();
    std::thread::spawn(move || {
        while wake.send(crossterm::event::read().map_or(Wake::Signal(SIGHUP), Wake::Input)).is_ok()
        {
        }
    });
    let ending = Session { app, terminal: &mut terminal, run, wakes }.run();
    // Dropping it would complain on a terminal that is gone, and that would panic.
    std::mem::forget(terminal);
    ending
}

struct Session<'a> {
    app: App,
    terminal: &'a mut Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    run: Option<&'a mut Run>,
    wakes: Receiver<Wake>,
}

impl Session<'_> {
    fn run(mut self) -> Result<Ending> {
        let (mut last_tick, mut dirty_since) = (Instant::now(), Some(Instant::now()));
        loop {
            if self.app.sync() {
                dirty_since.get_or_insert_with(Instant::now);
            }
            if dirty_since.is_some_and(|since| since.elapsed() >= GRACE || !self.app.is_busy()) {
                if self.draw().is_err() {
                    return Ok(Ending::Signal(SIGHUP));
                }
                dirty_since = None;
                continue;
            }
            let until_tick =
                self.app.patience().map(|wait| wait.saturating_sub(last_tick.elapsed()));
            let until_draw = dirty_since.map(|since| GRACE.saturating_sub(since.elapsed()));
            let wait = until_tick.into_iter().chain(until_draw).min().unwrap_or(Duration::MAX);
            let was_playing = self.app.state.playing;
            let mut changed = false;
            match self.wakes.recv_timeout(wait) {
                Ok(Wake::Input(event)) if App::heeds(&event) => {
                    // A key acts on what is on the screen.
                    if dirty_since.take().is_some() && self.draw().is_err() {
                        return Ok(Ending::Signal(SIGHUP));
                    }
                    match self.app.handle(&event) {
                        Some(Request::Quit) => return Ok(Ending::Quit),
                        Some(Request::Suspend) => {
                            self.suspend()?;
                            last_tick = Instant::now();
                        }
                        Some(Request::Signal(signal)) => self.signal(signal),
                        None => {}
                    }
                    changed = true;
                }
                Ok(Wake::Signal(signal)) => return Ok(Ending::Signal(signal)),
                Ok(Wake::Panic) => bail!("the view failed"),
                _ => {}
            }
            if self.app.state.playing && !was_playing {
                last_tick = Instant::now();
            }
            if self.app.patience().is_some_and(|wait| last_tick.elapsed() >= wait) {
                changed |=
                    self.app.tick(std::mem::replace(&mut last_tick, Instant::now()).elapsed());
                let before = self.app.program;
                if self.poll()? {
                    return Ok(Ending::Quit);
                }
                changed |= self.app.program != before;
            }
            if changed {
                dirty_since.get_or_insert_with(Instant::now);
            }
        }
    }

    fn draw(&mut self) -> io::Result<()> {
        self.terminal.draw(|frame| self.app.draw(frame.buffer_mut())).map(drop)
    }

    /// Does what the terminal would, were it not raw. The command and its recorder have sessions of
    /// their own and go on; and where no shell could resume the view, the kernel ignores the signal.
    fn suspend(&mut self) -> io::Result<()> {
        give_back();
        rustix::process::kill_current_process_group(Signal::TSTP)?;
        // The screen comes back empty, so the last frame must be forgotten.
        self.terminal.swap_buffers();
        take()
    }

    fn signal(&mut self, signal: Signal) {
        if let Some(run) = &self.run {
            run.signal(signal);
            self.app.program = Some(Program::Stopping);
        }
    }

    /// True if the command has exited while the user was quitting.
    fn poll(&mut self) -> io::Result<bool> {
        let Some(status) = self.run.as_mut().map(|run| run.poll()).transpose()?.flatten() else {
            return Ok(false);
        };
        let stopped = self.app.program.replace(Program::Exited(status)) == Some(Program::Stopping);
        Ok(stopped || self.app.state.overlay == Some(Overlay::Quit))
    }
}

fn forward_signals(wake: Sender<Wake>) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            // Once the view has closed, a signal means what it always does.
            if wake.send(Wake::Signal(signal)).is_err() {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    });
    Ok(())
}

/// The terminal, for as long as the view has it.
struct Taken;

impl Taken {
    fn new() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let taken = Self;
        take().map(|()| taken)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableMouseCapture)
}

/// Only once: leaving the alternate screen again would move the cursor back over a panic's message.
fn give_back() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
