//! Makes the launcher transparent to signals: the command gets each once, and its death is passed on.

use std::io::{self, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, sigset_t};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, getpgid};

/// What a terminal or a scheduler sends to a whole job.
pub const JOB_SIGNALS: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
/// A scheduler signals the processes of a job one after another, within this time.
const VOLLEY: Duration = Duration::from_millis(200);

/// What this process was given, before Rust's start-up ignored the signal.
static ON_BROKEN_PIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: no handler has been installed yet, and Rust is about to ignore the signal anyway.
        ON_BROKEN_PIPE.store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Relaxed);
    }
    remember
};

/// Signals are blocked and waited for, not handled, so that the command inherits the dispositions
/// that the launcher was given, as under `nohup`.
pub struct Relay {
    watched: sigset_t,
    before: sigset_t,
    witness: Option<Witness>,
}

/// A bystander in the launcher's process group. A signal that it gets too went to the whole group or
/// job, as Ctrl-C does, and so has reached the command already.
struct Witness {
    pid: libc::pid_t,
    reports: PipeReader,
}

fn set_of(signals: &[i32]) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|&signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

fn watched() -> sigset_t {
    set_of(&[&JOB_SIGNALS[..], &[SIGCHLD]].concat())
}

/// For work that may start threads, which would take the signals that a later [`Relay`] waits for.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let mut before = set_of(&[]);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &watched(), &mut before) };
    let outcome = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    outcome
}

impl Relay {
    /// Call it before `command` is started, and any thread but by [`without_signals`].
    pub fn begin(command: &mut Command) -> Self {
        let watched = watched();
        let mut before = set_of(&[]);
        // SAFETY: both sets are initialised, and the calls in the child are async-signal-safe.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &watched, &mut before);
            // Ignored, it would never come, and the command's status would be thrown away.
            let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::signal(SIGCHLD, on_child);
                libc::signal(libc::SIGPIPE, ON_BROKEN_PIPE.load(Relaxed));
                libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                Ok(())
            });
        }
        Self { watched, before, witness: Witness::start(&watched) }
    }

    pub fn wait(&mut self, child: &mut Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let signal = self.next(None);
            if signal <= 0 || signal == SIGCHLD {
                continue;
            }
            let witnessed = self.witness.as_mut().is_some_and(|witness| witness.got(signal));
            if !witnessed || getpgid(Some(Pid::from_child(child))) != getpgid(None) {
                // SAFETY: the child has not been reaped, so the pid is still its own.
                unsafe { libc::kill(child.id() as i32, signal) };
            }
        }
    }

    /// The next signal's number; negative if there was none.
    fn next(&self, timeout: Option<&libc::timespec>) -> i32 {
        let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the set is initialised, and the timeout is null or valid.
        unsafe { libc::sigtimedwait(&self.watched, std::ptr::null_mut(), timeout) }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // What is still pending was meant for the command.
        while self.next(Some(&libc::timespec { tv_sec: 0, tv_nsec: 0 })) > 0 {}
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}

impl Witness {
    /// The signals must be blocked.
    fn start(watched: &sigset_t) -> Option<Self> {
        let ((reports, report), launcher) = (io::pipe().ok()?, std::process::id() as i32);
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        unsafe {
            let pid = libc::fork();
            if pid != 0 {
                return (pid > 0).then_some(Self { pid, reports });
            }
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            // Under the launcher's name, `pkill gpuheap-top` would look like a signal to the group.
            libc::prctl(libc::PR_SET_NAME, c"gpuheap-witness".as_ptr());
            libc::dup2(report.as_raw_fd(), 0);
            libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0);
            while libc::getppid() == launcher {
                let signal = libc::sigwaitinfo(watched, std::ptr::null_mut()) as u8;
                libc::write(0, (&raw const signal).cast(), 1);
            }
            libc::_exit(0)
        }
    }

    fn got(&mut self, signal: i32) -> bool {
        let (patience, mut reported) = (VOLLEY.try_into().ok(), [0]);
        while rustix::event::poll(
            &mut [PollFd::new(&self.reports, PollFlags::IN)],
            patience.as_ref(),
        ) == Ok(1)
            && self.reports.read_exact(&mut reported).is_ok()
        {
            if i32::from(reported[0]) == signal {
                return true;
            }
        }
        false
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: it has not been reaped, so the pid is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}

/// The command's exit code; or, if a signal killed it, this process dies of the same.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
        let _ = rustix::process::setrlimit(rustix::process::Resource::Core, no_core);
        // SAFETY: restoring a signal's default action and raising it touch no memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocked() -> Vec<i32> {
        let mut mask = set_of(&[]);
        // SAFETY: the set is initialised, and a null one changes nothing.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            JOB_SIGNALS
                .into_iter()
                .filter(|&signal| libc::sigismember(&mask, signal) == 1)
                .collect()
        }
    }

    #[test]
    fn only_the_threads_that_the_work_starts_stay_deaf() {
        let before = blocked();
        let thread = without_signals(|| std::thread::spawn(blocked));
        assert_eq!((thread.join().unwrap(), blocked()), (JOB_SIGNALS.to_vec(), before));
    }
}
