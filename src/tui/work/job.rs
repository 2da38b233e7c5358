//! A thread that answers the latest question of one kind.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::model::Observer;
use crate::trace::{Cursor, Trace};

/// Why the main thread wakes.
#[derive(Debug)]
pub enum Wake {
    Input(crossterm::event::Event),
    /// The terminal is gone, or the view was told to end.
    Signal(i32),
    Answer,
    Panic,
}

/// What it holds lasts from one query to the next, and is dropped when nothing is asked.
pub trait Task: Default + 'static {
    type Query: Clone + PartialEq + Send;
    type Answer: Send;
    /// What the view says while it waits.
    const DOING: &str;

    fn run(&mut self, trace: &Trace, query: &Self::Query, link: &Link<Self>) -> Result<()>;

    /// Whether the work on `old` is of no more use. If it is, `new` waits its turn.
    fn interrupts(_new: &Self::Query, _old: &Self::Query) -> bool {
        true
    }
}

enum Report<T: Task> {
    Answer(T::Query, T::Answer),
    Progress(f64),
    Done(u64, Result<()>),
}

/// A task's line to the view.
pub struct Link<'a, T: Task> {
    query: &'a T::Query,
    serial: u64,
    wanted_from: &'a AtomicU64,
    send: &'a dyn Fn(Report<T>),
    last_progress: std::cell::Cell<Instant>,
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

impl<T: Task> Link<'_, T> {
    /// May be called again with a fuller answer.
    pub fn answer(&self, answer: T::Answer) {
        (self.send)(Report::Answer(self.query.clone(), answer));
    }

    /// Fails once the answer is no longer wanted. True a few times a second, when the view is told.
    pub fn progress(&self, done: u64, of: u64) -> Result<bool> {
        self.check()?;
        let due = self.last_progress.get().elapsed() > PATIENCE;
        if due {
            self.last_progress.set(Instant::now());
            (self.send)(Report::Progress(done as f64 / of.max(1) as f64));
        }
        Ok(due)
    }

    /// Waits a moment, and fails as soon as the answer is no longer wanted.
    pub fn linger(&self) -> Result<()> {
        const SLICES: u32 = 40;
        (0..SLICES).try_for_each(|_| {
            std::thread::sleep(PATIENCE / SLICES);
            self.check()
        })
    }

    fn check(&self) -> Result<()> {
        let is_wanted = self.wanted_from.load(Ordering::Relaxed) <= self.serial;
        if is_wanted { Ok(()) } else { Err(Interrupted.into()) }
    }

    /// [`Cursor::advance`] with progress, which an interruption leaves at a valid place.
    pub fn advance(
        &self,
        cursor: &mut Cursor,
        trace: &Trace,
        to: u64,
        observer: &mut impl Observer,
    ) -> Result<()> {
        let (from, to) = (cursor.position(), to.min(trace.end().events));
        while cursor.position() < to {
            self.progress(cursor.position() - from, to - from)?;
            cursor.advance(trace, to.min(cursor.position() + STRIDE), observer)?;
        }
        Ok(())
    }
}

/// The events between two looks at whether to go on.
pub const STRIDE: u64 = 1 << 15;
/// Work that takes less than this is not mentioned.
pub const PATIENCE: Duration = Duration::from_millis(200);

type Order<T> = (u64, Option<(Trace, <T as Task>::Query)>);

pub struct Job<T: Task> {
    orders: Sender<Order<T>>,
    reports: Receiver<Report<T>>,
    wanted_from: Arc<AtomicU64>,
    asked: Option<T::Query>,
    serial: u64,
    /// When the oldest query that is still open was asked.
    busy_since: Option<Instant>,
    progress: Option<f64>,
    latest: Option<(T::Query, T::Answer)>,
    error: Option<anyhow::Error>,
}

impl<T: Task> Job<T> {
    pub fn start(wake: &Sender<Wake>) -> Self {
        let ((orders, inbox), (outbox, reports)) = (channel(), channel());
        let wanted_from = Arc::new(AtomicU64::new(0));
        let (wanted, wake) = (wanted_from.clone(), Alarm(wake.clone()));
        std::thread::spawn(move || {
            serve::<T>(&inbox, &wanted, &|report| {
                let _ = outbox.send(report);
                wake.ring(Wake::Answer);
            });
        });
        Self {
            orders,
            reports,
            wanted_from,
            asked: None,
            serial: 0,
            busy_since: None,
            progress: None,
            latest: None,
            error: None,
        }
    }

    /// Does nothing if this is what was asked last.
    pub fn ask(&mut self, trace: &Trace, query: Option<T::Query>) {
        if query == self.asked {
            return;
        }
        self.serial += 1;
        if query.as_ref().zip(self.asked.as_ref()).is_none_or(|(new, old)| T::interrupts(new, old))
        {
            self.wanted_from.store(self.serial, Ordering::Relaxed);
            self.progress = None;
        }
        self.busy_since.get_or_insert_with(Instant::now);
        let _ = self.orders.send((self.serial, query.clone().map(|query| (trace.clone(), query))));
        self.asked = query;
    }

    pub fn asked(&self) -> Option<&T::Query> {
        self.asked.as_ref()
    }

    /// The latest answer, which may be to an earlier query.
    pub fn answer(&self) -> Option<&T::Answer> {
        self.answer_if(|_| true)
    }

    /// The latest answer, if its query is near enough to what is wanted now.
    pub fn answer_if(&self, fits: impl FnOnce(&T::Query) -> bool) -> Option<&T::Answer> {
        self.latest.as_ref().filter(|(query, _)| fits(query)).map(|(_, answer)| answer)
    }

    pub fn take_answer(&mut self) -> Option<T::Answer> {
        self.latest.take().map(|(_, answer)| answer)
    }
}

impl<T: Task> Drop for Job<T> {
    fn drop(&mut self) {
        self.wanted_from.store(u64::MAX, Ordering::Relaxed);
    }
}

/// What is common to jobs of all kinds.
pub trait AnyJob {
    /// Takes in the thread's reports; true if there is something new to draw.
    fn collect(&mut self) -> bool;
    fn is_busy(&self) -> bool;
    /// What it does and how far it is, once that has taken a while.
    fn status(&self) -> Option<(&'static str, Option<f64>)>;
    fn take_error(&mut self) -> Option<anyhow::Error>;
}

impl<T: Task> AnyJob for Job<T> {
    fn collect(&mut self) -> bool {
        let mut news = false;
        while let Ok(report) = self.reports.try_recv() {
            news |= !matches!(report, Report::Done(_, Ok(())));
            match report {
                Report::Answer(query, answer) => self.latest = Some((query, answer)),
                Report::Progress(part) => self.progress = Some(part),
                Report::Done(serial, result) => {
                    news |= self.status().is_some();
                    self.busy_since = (serial < self.serial).then(Instant::now);
                    self.progress = None;
                    self.error = result.err().filter(|error| !error.is::<Interrupted>());
                }
            }
        }
        news
    }

    fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    fn status(&self) -> Option<(&'static str, Option<f64>)> {
        (self.busy_since?.elapsed() > PATIENCE).then_some((T::DOING, self.progress))
    }

    fn take_error(&mut self) -> Option<anyhow::Error> {
        self.error.take()
    }
}

fn serve<T: Task>(inbox: &Receiver<Order<T>>, wanted_from: &AtomicU64, send: &dyn Fn(Report<T>)) {
    let mut task = T::default();
    while let Ok(first) = inbox.recv() {
        let (serial, order) = inbox.try_iter().last().unwrap_or(first);
        let result = match &order {
            Some((trace, query)) => {
                let last_progress = Instant::now().into();
                task.run(trace, query, &Link { query, serial, wanted_from, send, last_progress })
            }
            None => {
                task = T::default();
                Ok(())
            }
        };
        send(Report::Done(serial, result));
    }
}

/// Ends the view if its thread panics, since the panic has already given the terminal back.
struct Alarm(Sender<Wake>);

impl Alarm {
    fn ring(&self, wake: Wake) {
        let _ = self.0.send(wake);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.ring(Wake::Panic);
        }
    }
}
