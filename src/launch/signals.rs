//! Makes the launcher transparent to signals: the command gets each once, and its death is passed on.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, sigset_t};

/// Signals are blocked and waited for, not handled, so that the command inherits the dispositions
/// that the launcher was given, as under `nohup`.
pub struct Relay {
    watched: sigset_t,
    before: sigset_t,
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

impl Relay {
    /// Call it before any thread is started, and before `command` is.
    pub fn begin(command: &mut Command) -> Self {
        let watched =
            set_of(&[SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]);
        let mut before = set_of(&[]);
        // SAFETY: both sets are initialised, and the calls in the child are async-signal-safe.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &watched, &mut before);
            // Ignored, it would never come, and the command's status would be thrown away.
            let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::signal(SIGCHLD, on_child);
                libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                Ok(())
            });
        }
        Self { watched, before }
    }

    pub fn wait(&self, child: &mut Child) -> io::Result<ExitStatus> {
        let leads_session = rustix::process::getsid(None) == Ok(rustix::process::getpid());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let Some(info) = self.next(None) else { continue };
            // The terminal signals the command itself, but tells only a session's leader of a hangup.
            // SAFETY: a signal from a process carries its pid.
            let from_process = info.si_code <= 0 && unsafe { info.si_pid() } != child.id() as i32;
            if info.si_signo != SIGCHLD
                && (from_process || (info.si_signo == SIGHUP && leads_session))
            {
                // SAFETY: the child has not been reaped, so the pid is still its own.
                unsafe { libc::kill(child.id() as i32, info.si_signo) };
            }
        }
    }

    fn next(&self, timeout: Option<&libc::timespec>) -> Option<libc::siginfo_t> {
        let mut info = MaybeUninit::uninit();
        let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the call fills `info` when it returns a signal.
        unsafe {
            (libc::sigtimedwait(&self.watched, info.as_mut_ptr(), timeout) > 0)
                .then(|| info.assume_init())
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // What is still pending was meant for the command.
        while self.next(Some(&libc::timespec { tv_sec: 0, tv_nsec: 0 })).is_some() {}
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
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
