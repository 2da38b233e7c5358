//! Ties the user's choices to the threads' answers.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use ratatui::layout::Rect;

use super::draw::{Drawn, Theme};
use super::screens;
use super::state::{MapView, Program, Screen, SitesView, State, Target};
use super::work::history::{HeapHistory, History};
use super::work::scene::{Detail, Scene};
use super::work::{self, AnyJob, PATIENCE, Wake, Work};
use crate::event::{Catalog, HeapId, HeapInfo, Layout, Nanos};
use crate::model::CacheConfig;
use crate::trace::{self, Integrity, Trace};

/// Up to this many events, what-if runs without being asked.
const QUICK_WHAT_IF: u64 = 1 << 20;
const PLAY_FRAME: Duration = Duration::from_millis(33);
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Stays on the screen.
    pub notice: Option<String>,
    pub cache: CacheConfig,
    /// The file that holds the program's output.
    pub output: Option<PathBuf>,
    /// Where reports are exported to; by default the working folder.
    pub export_to: PathBuf,
    /// Shapes stand in for colours.
    pub monochrome: bool,
}

pub struct App {
    pub trace: Trace,
    pub options: Options,
    pub theme: Theme,
    pub state: State,
    pub work: Work,
    pub program: Option<Program>,
    /// Of the last frame.
    pub area: Rect,
    pub drawn: Drawn,
    /// The last thing that a thread could not do.
    pub error: Option<String>,
    /// It was opened while the trace still grew.
    pub live: bool,
    wake: Sender<Wake>,
    revision: u64,
    ticks: u64,
    damaged: bool,
}

impl App {
    pub fn new(trace: Trace, options: Options, area: Rect, wake: Sender<Wake>) -> Self {
        Self {
            live: trace.integrity() == Integrity::Growing,
            trace,
            theme: Theme { monochrome: options.monochrome },
            options,
            state: State::default(),
            work: Work::start(&wake),
            program: None,
            area,
            drawn: Drawn::default(),
            error: None,
            wake,
            revision: 0,
            ticks: 0,
            damaged: false,
        }
    }

    pub fn catalog(&self) -> &Catalog {
        self.trace.catalog()
    }

    pub fn is_growing(&self) -> bool {
        self.trace.integrity() == Integrity::Growing
    }

    pub fn history(&self) -> Option<&History> {
        self.work.history.answer()
    }

    pub fn heap(&self) -> Option<HeapId> {
        self.state.place.heap.or_else(|| Some(self.history()?.heap.as_ref()?.id))
    }

    pub fn heap_info(&self) -> Option<&HeapInfo> {
        self.catalog().heap(self.heap()?)
    }

    /// An arena never gives memory back, so its blocks pin nothing and its holes are just free.
    pub fn heap_is_arena(&self) -> bool {
        self.heap_info().is_some_and(|heap| heap.layout == Layout::Arena)
    }

    pub fn heap_history(&self) -> Option<&HeapHistory> {
        self.history()?.heap.as_ref().filter(|heap| Some(heap.id) == self.heap())
    }

    /// Of the selected heap, but perhaps of the moment before the one that is being sought.
    pub fn scene(&self) -> Option<&Scene> {
        self.work.scene.answer_if(|query| Some(query.heap) == self.heap())
    }

    /// The scene, the findings and the bucket cache each need a model, and three large ones are too
    /// much. The findings of a growing trace never give theirs up, so then waiting gains nothing.
    pub fn cache_must_wait(&self) -> bool {
        let analysing =
            self.work.history.is_busy() && self.history().is_none_or(|all| !all.is_final);
        analysing
            && !self.is_growing()
            && self.work.scene.answer().is_none_or(|scene| scene.is_crowded)
    }

    /// Unknown only until the summary is.
    pub fn target(&self) -> Option<Target> {
        let default = || Some(Target::Position(self.history()?.default_moment.events));
        self.state.place.at.or(self.live.then_some(Target::End)).or_else(default)
    }

    /// The time cursor. It moves at once, and the figures follow.
    pub fn now(&self) -> Nanos {
        match (self.target(), self.work.scene.answer()) {
            (Some(Target::Time(time)), _) => time,
            (Some(Target::End), _) => self.trace.end().time,
            (_, Some(scene)) => scene.moment.time,
            _ => self.history().map_or(0, |history| history.default_moment.time),
        }
    }

    pub fn position(&self) -> u64 {
        match self.target() {
            Some(Target::Position(position)) => position.min(self.trace.end().events),
            Some(Target::End) => self.trace.end().events,
            _ => self.work.scene.answer().map_or(0, |scene| scene.moment.events),
        }
    }

    /// The time in which blocks came and went, with margins: a program's start and exit take long,
    /// and show nothing.
    pub fn busy_time(&self) -> Range<Nanos> {
        let end = self.trace.end().time.max(1);
        let history = self.history();
        let first = history.map_or(0, |history| history.first_use).min(end - 1);
        let last = history.filter(|_| !self.live).map_or(end, |history| history.last_use);
        // Kernels may run long after the last allocation, so not all of the rest is cut.
        let last = last.clamp(first + (end - first).div_ceil(4), end);
        let length = last - first;
        first.saturating_sub(length / 50 + 1)..last.saturating_add(length / 8).min(end)
    }

    /// The part of the time axis that is shown, which always has the cursor in it.
    pub fn window(&self) -> Range<Nanos> {
        let (busy, now) = (self.busy_time(), self.now());
        let Some(window) = &self.state.window else {
            return busy.start.min(now)..busy.end.max(now);
        };
        let length = window.end - window.start;
        let start = match self.target() {
            Some(Target::End) => now.saturating_sub(length),
            _ if (window.start..=window.end).contains(&now) => window.start,
            _ => now.saturating_sub(length / 2).min(self.trace.end().time.saturating_sub(length)),
        };
        start..start.saturating_add(length)
    }

    /// Doublings of real time. Unless chosen, the window takes five seconds or more.
    pub fn speed(&self) -> i32 {
        let window = self.window();
        let fitting = ((window.end - window.start) as f64 / 5e9).log2().floor() as i32;
        self.state.speed.unwrap_or(fitting.min(0))
    }

    /// How long the view may sleep when nothing wakes it.
    pub fn patience(&self) -> Option<Duration> {
        let running = matches!(self.program, Some(Program::Running | Program::Stopping));
        let stale = self.history().is_some_and(|history| history.findings_are_stale);
        if self.state.playing {
            Some(PLAY_FRAME)
        } else if running || stale || self.is_growing() {
            Some(POLL)
        } else {
            self.is_busy().then_some(PATIENCE)
        }
    }

    pub fn is_busy(&self) -> bool {
        self.work.jobs().iter().any(|job| job.is_busy())
    }

    /// Lets time pass; true if there is something new to draw.
    pub fn tick(&mut self, elapsed: Duration) -> bool {
        self.ticks += 1;
        if !self.state.playing {
            return self.work.jobs().iter().any(|job| job.status().is_some());
        }
        let step = elapsed.as_nanos() as f64 * 2f64.powi(self.speed());
        match self.now().saturating_add((step as u64).max(1)) {
            time if time < self.trace.end().time => self.state.place.at = Some(Target::Time(time)),
            _ => self.state.seek(Target::End),
        }
        true
    }

    /// Takes in the threads' answers and asks what is now needed; true if there is news to draw.
    pub fn sync(&mut self) -> bool {
        let mut news = false;
        for job in self.work.jobs_mut() {
            news |= job.collect();
            match job.take_error() {
                Some(error) if !self.damaged && is_damage(&error) => self.damaged = true,
                Some(error) => self.error = Some(format!("{error:#}")),
                None => {}
            }
        }
        if let Some(trace) = self.work.follow.take_answer() {
            // What the threads hold may lie beyond the damage.
            if trace.end() < self.trace.end() {
                (self.work, self.error) = (Work::start(&self.wake), None);
            }
            (self.trace, self.revision) = (trace, self.revision + 1);
        }
        if let Some(path) = self.work.export.take_answer() {
            self.state.toast = Some(format!("The report is in {}", path.display()));
        }
        self.finish_locating();
        self.state.window = self.state.window.is_some().then(|| self.window());
        self.ask();
        news
    }

    fn finish_locating(&mut self) {
        let Some(address) = self.state.locating else { return };
        let Some(scene) = self.work.scene.answer_if(|query| query.locate == Some(address)) else {
            return;
        };
        match scene.located {
            Some(heap) => self.state.place.heap = Some(heap),
            None => self.state.toast = Some(format!("No block covers {address:#x} at this moment")),
        }
        self.state.locating = None;
    }

    fn ask(&mut self) {
        let (state, screen) = (&self.state, self.state.place.screen);
        let (filter, heap, tick) = (&state.filter, self.heap(), self.ticks);
        let on = |wanted: Screen| heap.filter(|_| screen == wanted);

        let follow = (self.is_growing() || self.damaged).then(|| work::follow::Query {
            tick: if self.is_growing() { tick } else { 0 },
            verify: self.damaged,
        });
        let stale = self.history().is_some_and(|history| history.findings_are_stale);
        let last_retry = self.work.history.asked().map_or(0, |query| query.retry);
        let history = work::history::Query {
            heap: state.place.heap,
            filter: filter.clone(),
            revision: self.revision,
            retry: if stale { tick / 5 } else { last_retry },
        };
        let scene = heap.zip(self.target()).map(|(heap, at)| work::scene::Query {
            at,
            heap,
            filter: filter.clone(),
            detail: self.detail(),
            locate: state.locating,
            // A moment in the past changes only when it gains heaps or symbols.
            revision: match at {
                Target::End => self.revision,
                _ => (self.catalog().heaps.len() + self.catalog().stacks.len()) as u64,
            },
        });
        let zoom = on(Screen::Overview).zip(state.window.clone()).filter(|(_, window)| {
            let column = (window.end - window.start) / u64::from(self.area.width.max(1));
            self.heap_history().is_some_and(|heap| heap.timeline.resolution() > column.max(1))
        });
        let traffic = on(Screen::Map).filter(|_| state.map_view == MapView::Traffic).map(|heap| {
            let plot = screens::traffic::plot_area(self.area, self);
            let (columns, rows) = (plot.width.into(), 2 * usize::from(plot.height));
            let (window, colouring, filter) = (self.window(), state.colouring, filter.clone());
            work::traffic::Query { heap, window, columns, rows, colouring, filter }
        });
        let (position, config) = (self.position(), self.options.cache);
        let cache = on(Screen::Buckets).filter(|_| !self.cache_must_wait());
        let cache = cache.map(|heap| work::cache::Query { heap, position, config });
        let log = self.heap_info().filter(|_| screen == Screen::Log).map(|info| {
            let (process, filter) = (info.process, filter.clone());
            work::log::Query { position, process, filter, revision: self.revision }
        });
        let output =
            self.options.output.clone().filter(|_| screen == Screen::Log || heap.is_none());
        let output = output.map(|path| work::output::Query { path, filter: filter.clone(), tick });
        let end = self.trace.end().events;
        let events = state.what_if.or((!self.is_growing() && end <= QUICK_WHAT_IF).then_some(end));
        // It goes on while the user looks at other screens.
        let what_if = screens::findings::what_if_heap(self).filter(|_| screen == Screen::Findings);
        let what_if =
            what_if.zip(events).map(|(heap, events)| work::whatif::Query { heap, events });
        let what_if = what_if.or(self.work.what_if.asked().copied());

        let Self { work, trace, .. } = self;
        work.follow.ask(trace, follow);
        work.history.ask(trace, Some(history));
        work.scene.ask(trace, scene);
        work.zoom.ask(trace, zoom.map(|(heap, window)| work::zoom::Query { heap, window }));
        work.traffic.ask(trace, traffic);
        work.cache.ask(trace, cache);
        work.log.ask(trace, log);
        work.output.ask(trace, output);
        work.what_if.ask(trace, what_if);
    }

    fn detail(&self) -> Detail {
        let State { place, sites, colouring, mark, .. } = &self.state;
        match place.screen {
            Screen::Overview => Detail::Holes,
            Screen::Map if self.state.map_view == MapView::Blocks => {
                let Rect { width, height, .. } = screens::map::canvas_area(self.area, self);
                let (zoom, address, colouring) = (place.zoom, place.address, *colouring);
                Detail::Map(work::map::Query { width, height, zoom, address, colouring })
            }
            Screen::Sites => Detail::Sites(work::sites::Query {
                as_tree: sites.view != SitesView::Table,
                weight: sites.weight,
                mark: mark.map(|mark| mark.events),
                totals: self.heap_history().and_then(|heap| heap.totals.as_ref().map(Arc::clone)),
            }),
            _ => Detail::None,
        }
    }
}

fn is_damage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(trace::Error::Damaged(_)))
}
