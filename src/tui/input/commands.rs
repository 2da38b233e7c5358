//! What each command does.

use super::Request;
use super::keys::Command;
use crate::event::{HeapId, HeapInfo};
use crate::report::At;
use crate::tui::app::App;
use crate::tui::draw::Action;
use crate::tui::filter::Filter;
use crate::tui::state::{Overlay, Place, Program, Screen, SitesView, Target, Weight};
use crate::tui::work::{AnyJob, export};

impl App {
    pub(super) fn run(&mut self, command: Command) -> Option<Request> {
        let state = &mut self.state;
        match command {
            Command::Quit if matches!(self.program, Some(Program::Running | Program::Stopping)) => {
                state.overlay = Some(Overlay::Quit);
            }
            Command::Quit => return Some(Request::Quit),
            Command::Open(screen) => state.open(screen),
            Command::NextHeap => self.cycle_heap(false),
            Command::PreviousHeap => self.cycle_heap(true),
            Command::NextDevice => self.cycle_owner("device", |heap| (heap.process.0, heap.device)),
            Command::NextProcess => self.cycle_owner("process", |heap| (0, heap.process.0)),
            Command::Filter => state.overlay = Some(Overlay::Filter(state.filter.text.clone())),
            Command::GoTo => state.overlay = Some(Overlay::GoTo(String::new())),
            Command::Help => state.overlay = Some(Overlay::Help(0)),
            Command::Export => self.export(),
            Command::Back => self.back(),
            Command::Play => self.play(),
            Command::Slower => self.change_speed(-1),
            Command::Faster => self.change_speed(1),
            Command::StepBack => self.step(-1),
            Command::StepForward => self.step(1),
            Command::SeekBack => self.nudge(-1),
            Command::SeekForward => self.nudge(1),
            Command::Start => self.rewind(),
            Command::End => state.seek(Target::End),
            Command::Peak => self.go_to_peak(),
            Command::NextFailure => self.go_to_failure(true),
            Command::PreviousFailure => self.go_to_failure(false),
            Command::Mark => self.mark(),
            Command::Up => self.move_vertically(-1),
            Command::Down => self.move_vertically(1),
            Command::PageUp => self.move_vertically(-self.page()),
            Command::PageDown => self.move_vertically(self.page()),
            Command::Left => self.move_sideways(-1),
            Command::Right => self.move_sideways(1),
            Command::ZoomIn => self.zoom(1),
            Command::ZoomOut => self.zoom(-1),
            Command::ZoomReset => (state.window, state.place.zoom) = (None, 0),
            Command::Enter => self.enter(),
            Command::NextView => self.next_view(),
            Command::NextColouring => state.colouring = state.colouring.next(),
            Command::NextOrder => self.next_order(),
            Command::OtherPane => state.second_pane = !state.second_pane && self.drawn.rows[1] > 0,
            Command::WhatIf => {
                state.what_if = Some(self.trace.end().events);
                state.open(Screen::Findings);
            }
        }
        None
    }

    fn page(&self) -> isize {
        (self.area.height / 2).max(1) as isize
    }

    pub(super) fn select_heap(&mut self, heap: HeapId) {
        if self.heap() != Some(heap) {
            (self.state.place.address, self.state.place.zoom) = (None, 0);
        }
        self.state.place.heap = Some(heap);
    }

    /// Goes through the heaps of one device, and then on to the next device and process.
    fn cycle_heap(&mut self, backwards: bool) {
        let mut heaps: Vec<_> = (0..).map(HeapId).zip(&self.catalog().heaps).collect();
        heaps.sort_by_key(|(_, heap)| (heap.process, heap.device));
        let Some(index) = heaps.iter().position(|(id, _)| Some(*id) == self.heap()) else { return };
        if heaps.len() == 1 {
            self.state.toast = Some("This is the only heap".into());
            return;
        }
        self.select_heap(
            heaps[(index + if backwards { heaps.len() - 1 } else { 1 }) % heaps.len()].0,
        );
    }

    /// Among the heaps whose `key` starts as the selected one's does, goes to those with the next
    /// end, and there to a heap of the same kind if there is one.
    fn cycle_owner(&mut self, what: &str, key: impl Fn(&HeapInfo) -> (u32, u32)) {
        let Some(current) = self.heap_info() else { return };
        let (group, own) = key(current);
        let heaps = (0..).map(HeapId).zip(&self.catalog().heaps);
        let others = heaps.filter(|(_, heap)| key(heap).0 == group && key(heap).1 != own);
        match others
            .min_by_key(|(_, heap)| (key(heap).1.wrapping_sub(own), heap.kind != current.kind))
        {
            Some((heap, _)) => self.select_heap(heap),
            None => self.state.toast = Some(format!("This is the only {what} that has a heap")),
        }
    }

    fn export(&mut self) {
        if self.work.export.is_busy() {
            return;
        }
        let query = export::Query {
            at: match self.target() {
                Some(Target::End) => At::End,
                Some(Target::Time(time)) => At::Time(time),
                _ => At::Position(self.position()),
            },
            cache: self.options.cache,
            folder: self.options.export_to.clone(),
            serial: self.work.export.asked().map_or(0, |last| last.serial + 1),
        };
        self.work.export.ask(&self.trace, Some(query));
    }

    /// Undoes one thing, the most particular first.
    fn back(&mut self) {
        let (state, on_map) = (&mut self.state, self.drawn.has_map());
        if self.error.take().is_some()
            || state.place.screen == Screen::Sites && state.sites.flame_root.take().is_some()
        {
            return;
        }
        if let Some(place) = state.trail.pop() {
            (state.place, state.playing, state.second_pane) = (place, false, false);
        } else if on_map && state.place.zoom > 0 {
            state.place.zoom = 0;
        } else if !state.filter.is_empty() {
            state.filter = Filter::default();
        } else if state.window.take().is_none() {
            state.open(Screen::Overview);
        }
    }

    fn mark(&mut self) {
        let Some(moment) = self.scene().map(|scene| scene.moment) else { return };
        let state = &mut self.state;
        state.mark = (state.mark != Some(moment)).then_some(moment);
        let (weight, toast) = match state.mark {
            Some(_) => (Weight::Growth, "Marked: move in time, and Sites shows what changed since"),
            None => (Weight::Live, "The mark is gone"),
        };
        (state.sites.weight, state.toast) = (weight, Some(toast.into()));
    }

    pub(super) fn enter(&mut self) {
        match self.drawn.enter.clone() {
            Some(Action::Jump(place)) => self.state.jump(place),
            Some(Action::Toggle(key)) => self.toggle(key),
            Some(Action::Focus(key)) => self.state.sites.flame_root = Some(key),
            Some(Action::ShowBlocks(text)) => {
                let Ok(filter) = Filter::parse(&text) else { return };
                self.state.filter = filter;
                let here = self.pinned_place();
                self.state.jump(Place { screen: Screen::Map, ..here });
            }
            None => {}
        }
    }

    pub(super) fn toggle(&mut self, key: u64) {
        if !self.state.sites.toggled.remove(&key) {
            self.state.sites.toggled.insert(key);
        }
    }

    fn next_view(&mut self) {
        let state = &mut self.state;
        match state.place.screen {
            Screen::Map => state.map_view = state.map_view.next(),
            Screen::Latency => state.grouping = state.grouping.next(),
            Screen::Sites => state.sites.view = state.sites.view.next(),
            _ => return,
        }
        state.second_pane = false;
        state.select(0);
    }

    fn next_order(&mut self) {
        let state = &mut self.state;
        match state.place.screen {
            Screen::Sites => state.sites.weight = state.sites.weight.next(),
            Screen::Kernels => state.kernel_order = state.kernel_order.next(),
            _ => return,
        }
        state.select(0);
    }

    pub(super) fn shows_sites(&self, view: SitesView) -> bool {
        (self.state.place.screen, self.state.sites.view) == (Screen::Sites, view)
    }
}
