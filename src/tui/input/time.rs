//! Moves of the time cursor and its window.

use crate::tui::app::App;
use crate::tui::state::Target;

/// A seek key moves by this part of the window.
const SEEK_STEPS: u64 = 100;
const SHORTEST_WINDOW: u64 = 64;

impl App {
    pub(super) fn play(&mut self) {
        let at_end = self.position() == self.trace.end().events;
        match self.target() {
            _ if self.state.playing => self.state.playing = false,
            Some(Target::End) if self.is_growing() => {
                self.state.seek(Target::Position(self.position()))
            }
            _ if at_end && self.is_growing() => self.state.seek(Target::End),
            _ => {
                let from = if at_end { self.busy_time().start } else { self.now() };
                (self.state.place.at, self.state.playing) = (Some(Target::Time(from)), true);
            }
        }
    }

    pub(super) fn change_speed(&mut self, by: i32) {
        self.state.speed = Some((self.speed() + by).clamp(-40, 16));
    }

    pub(super) fn step(&mut self, by: i64) {
        let position = self.position().saturating_add_signed(by).min(self.trace.end().events);
        self.state.seek(Target::Position(position));
        self.state.stepped = true;
    }

    pub(super) fn nudge(&mut self, by: i64) {
        let window = self.window();
        let step = ((window.end - window.start) / SEEK_STEPS).max(1) as i64;
        self.state.seek(match self.now().saturating_add_signed(by * step) {
            time if time >= self.trace.end().time => Target::End,
            time => Target::Time(time),
        });
    }

    pub(super) fn rewind(&mut self) {
        self.state.seek(match self.busy_time().start {
            0 => Target::Position(0),
            start => Target::Time(start),
        });
    }

    pub(super) fn go_to_peak(&mut self) {
        if let Some(peak) = self.history().map(|history| history.peak) {
            self.state.seek(Target::Position(peak.events));
        }
    }

    /// Goes round at either end.
    pub(super) fn go_to_failure(&mut self, forward: bool) {
        let (now, failures) =
            (self.position(), self.history().map_or(&[][..], |all| &all.failures));
        let found = if forward {
            failures.iter().find(|(moment, _)| moment.events > now).or(failures.first())
        } else {
            failures.iter().rfind(|(moment, _)| moment.events < now).or(failures.last())
        };
        let Some(&(moment, failure)) = found else {
            self.state.toast = Some("No allocation has failed".into());
            return;
        };
        if self.catalog().heap(failure.heap).is_some() {
            self.select_heap(failure.heap);
        }
        self.state.seek(Target::Position(moment.events));
        self.state.stepped = true;
    }

    /// Halves or doubles the window, and keeps the cursor where it is on the screen.
    pub(super) fn zoom_time(&mut self, closer: bool) {
        let (window, end, now) = (self.window(), self.trace.end().time.max(1), self.now());
        let (length, before) = (window.end - window.start, now.saturating_sub(window.start));
        let (length, before) = match closer {
            true if length / 2 < SHORTEST_WINDOW => return,
            true => (length / 2, before / 2),
            false => (length.saturating_mul(2).min(end), before.saturating_mul(2)),
        };
        let start = now.saturating_sub(before).min(end.saturating_sub(length));
        // A window that takes in all of a growing trace goes on doing so.
        self.state.window = (length < end || !self.is_growing()).then(|| start..start + length);
    }
}
