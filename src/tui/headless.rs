//! The view without a terminal, for tests and benchmarks.

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::{App, Options};
use super::input::Request;
use super::state::{Screen, Target};
use super::work::{AnyJob, Wake};
use crate::trace::Trace;

/// Time stands still for it, except in [`Headless::tick`].
pub struct Headless {
    app: App,
    wakes: Receiver<Wake>,
    buffer: Buffer,
}

impl Headless {
    /// Returns when the first screen can be drawn: the timeline is there, the figures perhaps not.
    pub fn open(trace: Trace, options: Options, width: u16, height: u16) -> Self {
        let ((wake, wakes), area) = (channel(), Rect::new(0, 0, width, height));
        let app = App::new(trace, options, area, wake);
        let mut view = Self { app, wakes, buffer: Buffer::empty(area) };
        view.wait_until(|app| app.history().is_some());
        view
    }

    /// Returns when that moment's figures can be drawn.
    pub fn seek(&mut self, position: u64) {
        let target = Target::Position(position);
        self.app.state.seek(target);
        self.wait_until(|app| app.work.scene.answer_if(|query| query.at == target).is_some());
    }

    /// Returns when the screen has all that it shows of the cursor's moment.
    pub fn open_screen(&mut self, screen: Screen) {
        self.app.state.open(screen);
        self.wait_until(|app| app.scene().is_some() && !app.work.scene.is_busy());
    }

    /// Waits for all the work in the background, the pass over the whole trace included.
    pub fn settle(&mut self) {
        self.wait_until(|_| false);
    }

    /// Like [`Headless::settle`], but for no longer than about this.
    pub fn linger(&mut self, most: Duration) {
        let start = Instant::now();
        self.wait_until(|_| start.elapsed() > most);
    }

    /// True if the view would close.
    pub fn input(&mut self, event: &Event) -> bool {
        self.frame();
        if let Event::Resize(width, height) = *event {
            self.buffer = Buffer::empty(Rect::new(0, 0, width, height));
        }
        let request = self.app.handle(event);
        self.app.sync();
        request.is_some_and(|request| request != Request::Suspend)
    }

    /// Presses each character's key, and settles after each.
    pub fn press(&mut self, keys: &str) {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                key => KeyCode::Char(key),
            };
            self.settle();
            self.input(&Event::Key(code.into()));
        }
        self.settle();
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.app.tick(elapsed);
        self.app.sync();
    }

    /// Draws what there is now.
    pub fn frame(&mut self) -> &Buffer {
        self.buffer.reset();
        self.app.draw(&mut self.buffer);
        &self.buffer
    }

    /// The settled screen, without its colours.
    pub fn text(&mut self) -> String {
        self.settle();
        let buffer = self.frame();
        let lines = buffer.area.rows().map(|row| {
            let line: String = row.positions().map(|at| buffer[at].symbol()).collect();
            format!("{}\n", line.trim_end())
        });
        lines.collect()
    }

    /// Also returns when there is nothing more to wait for.
    fn wait_until(&mut self, done: impl Fn(&App) -> bool) {
        self.app.sync();
        while !done(&self.app) && self.app.is_busy() {
            assert!(!matches!(self.wakes.recv(), Ok(Wake::Panic)), "a thread of the view panicked");
            self.app.sync();
        }
    }
}
