//! What keys and the mouse do to the state.

mod commands;
pub mod keys;
mod moves;
mod time;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::{Position, Rect};
use rustix::process::Signal;

use self::keys::Command;
use super::app::App;
use super::draw::Hit;
use super::filter::{Filter, parse_hex};
use super::state::{MapView, Overlay, Place, Program, Screen, Target};
use crate::units;

/// What only the owner of the terminal and the command can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Quit,
    Suspend,
    Signal(Signal),
}

impl App {
    /// A mouse that only passes over is not worth a frame.
    pub fn heeds(event: &Event) -> bool {
        match event {
            Event::Key(key) => key.kind != KeyEventKind::Release,
            Event::Mouse(mouse) => {
                !matches!(mouse.kind, MouseEventKind::Moved | MouseEventKind::Up(_))
            }
            Event::Resize(..) => true,
            _ => false,
        }
    }

    pub fn handle(&mut self, event: &Event) -> Option<Request> {
        if let Event::Resize(width, height) = *event {
            self.area = Rect::new(0, 0, width, height);
            return None;
        }
        (self.state.toast, self.state.stepped) = (None, false);
        let request = match event {
            Event::Key(key) => self.key(key),
            Event::Mouse(mouse) => self.mouse(mouse),
            _ => None,
        };
        // A later finding may turn the overview to its heap, but no screen that the user works in.
        if self.state.place.screen != Screen::Overview {
            self.state.place.heap = self.heap();
        }
        request
    }

    fn key(&mut self, key: &KeyEvent) -> Option<Request> {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (self.state.overlay.take(), key.code) {
            (None | Some(Overlay::Quit), KeyCode::Char('c')) if control => self.run(Command::Quit),
            (Some(_), KeyCode::Char('c')) if control => None,
            (overlay, KeyCode::Char(key)) if control => {
                self.state.overlay = overlay;
                (key == 'z').then_some(Request::Suspend)
            }
            (None, code) => self.run(keys::command(code)?),
            (Some(_), KeyCode::Esc) => None,
            (Some(Overlay::Quit), code) => self.answer_quit(code),
            (Some(Overlay::Help(scroll)), code) => {
                self.state.overlay = match keys::command(code) {
                    Some(Command::Up) => Some(Overlay::Help(scroll.saturating_sub(1))),
                    Some(Command::Down) => {
                        Some(Overlay::Help(self.drawn.help_overflow.min(scroll + 1)))
                    }
                    _ => None,
                };
                None
            }
            (Some(Overlay::Filter(text)), code) => {
                self.edit(text, code, Overlay::Filter, Self::set_filter);
                None
            }
            (Some(Overlay::GoTo(text)), code) => {
                self.edit(text, code, Overlay::GoTo, Self::go_to);
                None
            }
        }
    }

    fn answer_quit(&mut self, code: KeyCode) -> Option<Request> {
        if code == KeyCode::Char('d') {
            return Some(Request::Quit);
        }
        // It stays open while the command stops, in case that takes more force.
        self.state.overlay = Some(Overlay::Quit);
        match (code, self.program) {
            (KeyCode::Char('s'), Some(Program::Running)) => Some(Request::Signal(Signal::TERM)),
            (KeyCode::Char('k'), Some(Program::Stopping)) => Some(Request::Signal(Signal::KILL)),
            _ => None,
        }
    }

    /// A prompt stays open, with the reason, until its text is accepted.
    fn edit(
        &mut self,
        mut text: String,
        code: KeyCode,
        prompt: fn(String) -> Overlay,
        accept: fn(&mut Self, &str) -> Result<(), String>,
    ) {
        match code {
            KeyCode::Char(typed) => text.push(typed),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Enter => match accept(self, text.trim()) {
                Ok(()) => return,
                Err(reason) => self.state.toast = Some(reason),
            },
            _ => {}
        }
        self.state.overlay = Some(prompt(text));
    }

    fn set_filter(&mut self, text: &str) -> Result<(), String> {
        (self.state.filter, self.state.rows) = (Filter::parse(text)?, Default::default());
        Ok(())
    }

    fn go_to(&mut self, text: &str) -> Result<(), String> {
        let here = self.pinned_place();
        if let Some(address) = parse_hex(text) {
            self.state.jump(Place { screen: Screen::Map, address: Some(address), ..here });
            (self.state.locating, self.state.map_view) = (Some(address), MapView::Blocks);
            return Ok(());
        }
        let at = match text.strip_prefix('#') {
            Some(number) => number.replace(',', "").parse().ok().map(Target::Position),
            None => units::parse_duration(text)
                .ok()
                .map(|time| Target::Time(time.min(self.trace.end().time))),
        };
        let at = at.ok_or("write an address (0x7f…), a time (1.5s) or an event (#120)")?;
        self.state.jump(Place { at: Some(at), ..here });
        Ok(())
    }

    /// The current place, with what the view chose made the user's choice.
    fn pinned_place(&self) -> Place {
        Place { at: self.target(), heap: self.heap(), ..self.state.place }
    }

    fn mouse(&mut self, mouse: &MouseEvent) -> Option<Request> {
        let at = Position::new(mouse.column, mouse.row);
        if self.state.overlay.is_some() {
            self.state.overlay.take_if(|overlay| matches!(overlay, Overlay::Help(_)));
            return None;
        }
        let (area, hit) = self.drawn.hits.iter().rev().find(|(area, _)| area.contains(at))?.clone();
        let zooms = matches!(hit, Hit::Time(_) | Hit::Map);
        match (mouse.kind, &hit) {
            (MouseEventKind::Down(MouseButton::Left), Hit::Command(command)) => self.run(*command),
            (MouseEventKind::Down(MouseButton::Right), _) => self.run(Command::Back),
            (MouseEventKind::Down(MouseButton::Left), _)
            | (MouseEventKind::Drag(MouseButton::Left), Hit::Time(_) | Hit::Map) => {
                self.click(&hit, area, at);
                None
            }
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, _) => {
                if let Hit::Row { pane, .. } = hit {
                    self.state.second_pane = pane == 1;
                }
                self.run(match (zooms, mouse.kind == MouseEventKind::ScrollUp) {
                    (true, true) => Command::ZoomIn,
                    (true, false) => Command::ZoomOut,
                    (false, true) => Command::Up,
                    (false, false) => Command::Down,
                })
            }
            _ => None,
        }
    }

    fn click(&mut self, hit: &Hit, area: Rect, at: Position) {
        let (x, y) = (usize::from(at.x - area.x), usize::from(at.y - area.y));
        match *hit {
            Hit::Time(ref window) => {
                let part = (x as f64 + 0.5) / f64::from(area.width);
                let time =
                    window.start.saturating_add(((window.end - window.start) as f64 * part) as u64);
                self.state.seek(Target::Time(time.min(self.trace.end().time)));
            }
            Hit::Map => {
                let spot = self.map().and_then(|map| map.cells.get(y * map.width + x)?.1);
                self.state.place.address =
                    spot.map(|spot| spot.address).or(self.state.place.address);
            }
            Hit::Row { pane, row } if (self.state.pane(), self.state.row(pane)) == (pane, row) => {
                self.enter()
            }
            Hit::Row { pane, row } => {
                self.state.second_pane = pane == 1;
                self.state.select(row);
            }
            Hit::Heap(heap) => self.select_heap(heap),
            Hit::Moment(position) => self.state.seek(Target::Position(position)),
            Hit::Flame(key) if self.state.sites.flame_cursor == Some(key) => self.enter(),
            Hit::Flame(key) => self.state.sites.flame_cursor = Some(key),
            Hit::Command(_) => {}
        }
    }
}
