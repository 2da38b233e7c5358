//! Shows on a terminal's standard error that work goes on, once it has taken a second.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::model::{Model, Observer};
use crate::trace::{self, Trace};

const BAR: &str = "{msg} {bar:30} {percent}%, {eta} left";
const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
/// A bar moves once in this many events.
const STRIDE: u64 = 1 << 14;

/// For work of unknown length.
pub fn during<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    show(what, "{spinner} {msg} {elapsed}", None, |_| work())
}

/// For work that reports how many of `total` steps it has done.
pub fn counted<T>(what: &'static str, total: u64, work: impl FnOnce(&dyn Fn(u64)) -> T) -> T {
    show(what, BAR, Some(total), |bar| {
        work(&|done| {
            if done.is_multiple_of(STRIDE) {
                bar.set_position(done);
            }
        })
    })
}

pub fn replay(
    what: &'static str,
    trace: &Trace,
    observer: &mut impl Observer,
) -> trace::Result<Model> {
    passes(what, trace, |reached| trace.replay_telling(observer, &|done| reached(what, done)))
}

/// For work that says what each of its passes over a trace is for, and how many events it has done.
pub fn passes<T>(
    first: &'static str,
    trace: &Trace,
    work: impl FnOnce(&dyn Fn(&'static str, u64)) -> T,
) -> T {
    show(first, BAR, Some(trace.end().events), |bar| {
        work(&|what, done| {
            if done < bar.position() {
                bar.set_message(what);
                bar.reset();
            }
            bar.set_position(done);
        })
    })
}

fn show<T>(
    what: &'static str,
    template: &str,
    total: Option<u64>,
    work: impl FnOnce(&ProgressBar) -> T,
) -> T {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    let bar = &ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
        .with_style(style)
        .with_message(what);
    std::thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                // This target draws nothing unless it is a terminal.
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    bar.tick();
                }
                bar.finish_and_clear();
            }
        });
        work(bar)
    })
}
