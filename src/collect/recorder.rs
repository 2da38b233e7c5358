//! The recorder's loop. It ends when the command and every attached process have.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags};
use rustix::net::SocketFlags;

use super::history::{History, Interleaver};
use super::nvml::Sampler;
use super::process::{Activity, Process};
use super::stacks::{Stacks, Symbols};
use crate::event::{Definition, Fact, Nanos, Recording, Setting, Source};
use crate::trace::Writer;
use crate::wire::now;
use crate::wire::ring::{Batch, Reader};
use crate::wire::socket::{self, Message, Written};

const LIVENESS_INTERVAL: Nanos = 50_000_000;
/// A process that has been quiet for this long is polled less often.
const QUIET: Nanos = 2_000_000_000;

#[derive(Clone, Debug)]
pub struct Options {
    pub title: String,
    pub source: Source,
    pub flush_interval: Duration,
}

struct Recorder {
    listener: OwnedFd,
    /// The first to connect; none once it has hung up.
    launcher: Option<OwnedFd>,
    /// The command's pid, while it runs.
    command: Option<u32>,
    launcher_waits: bool,
    /// With the pid at the other end.
    connections: Vec<(OwnedFd, u32)>,
    processes: Vec<Process>,
    history: History,
    symbols: Symbols,
    sampler: Sampler,
    batch: Batch,
}

/// The launcher must have connected to `listener` already.
pub fn run(listener: OwnedFd, trace: File, options: Options) -> io::Result<()> {
    let launcher = rustix::net::accept_with(&listener, SocketFlags::CLOEXEC)?;
    let writer = Writer::new(trace).inspect_err(|error| tell(&launcher, Err(error.to_string())))?;
    tell(&launcher, Ok(()));
    let mut history = History::new(Interleaver::new(writer, now()));
    let started = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_nanos() as u64);
    let Options { title, source, flush_interval } = options;
    history.define(Definition::Recording(Recording {
        source,
        title,
        started,
        timed: true,
        ..Recording::default()
    }));
    let mut recorder = Recorder {
        listener,
        launcher: Some(launcher),
        command: None,
        launcher_waits: false,
        connections: Vec::new(),
        processes: Vec::new(),
        history,
        symbols: Symbols::default(),
        sampler: Sampler::default(),
        batch: Batch::default(),
    };
    recorder.record(flush_interval.as_nanos() as Nanos);

    let Recorder { launcher, mut history, mut symbols, .. } = recorder;
    symbols.collect(&mut history, true);
    let written = history.sink.writer.finish().map(drop);
    launcher
        .inspect(|launcher| tell(launcher, written.as_ref().map_err(ToString::to_string).copied()));
    written
}

fn tell(launcher: &OwnedFd, written: Written) {
    // A launcher that is gone needs no answer.
    let _ = socket::send(launcher, &written, None);
}

/// The letter that `ps` shows for a process, if it exists.
pub fn process_state(pid: u32) -> Option<u8> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

impl Recorder {
    fn record(&mut self, flush_interval: Nanos) {
        let (mut next_flush, mut next_check, mut last_busy, mut waited) = (0, 0, 0, 0);
        loop {
            self.listen();
            if self.launcher_waits || now() >= next_check {
                self.check_liveness();
                next_check = now() + LIVENESS_INTERVAL;
            }
            let activity = self.round();
            let command_over =
                self.command.is_none() && (self.launcher_waits || self.launcher.is_none());
            if command_over && self.processes.is_empty() && self.connections.is_empty() {
                return;
            }
            // Processes that outlive the command do not hold up its launcher.
            waited += u32::from(self.launcher_waits);
            let answer = self.launcher_waits
                && !self.processes.iter().any(|process| process.ended)
                && waited > 1;
            if answer || now() >= next_flush {
                self.symbols.collect(&mut self.history, false);
                // After a failed write the rings are still drained, so that the program is not slowed.
                let written = self.history.sink.writer.flush().map_err(|error| error.to_string());
                next_flush = now() + flush_interval;
                if let Some(launcher) = self.launcher.take_if(|_| answer) {
                    tell(&launcher, written);
                    self.launcher_waits = false;
                }
            }
            if activity != Activity::Idle {
                last_busy = now();
            }
            if activity != Activity::Behind && !self.launcher_waits {
                self.sleep(Duration::from_millis(if now() - last_busy < QUIET { 1 } else { 10 }));
            }
        }
    }

    fn sleep(&self, timeout: Duration) {
        let sockets = [&self.listener]
            .into_iter()
            .chain(&self.launcher)
            .chain(self.connections.iter().map(|(socket, _)| socket));
        let mut sockets: Vec<_> =
            sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect();
        let _ = rustix::event::poll(&mut sockets, timeout.try_into().ok().as_ref());
    }

    fn round(&mut self) -> Activity {
        let (mut most, count) = (Activity::Idle, self.processes.len());

        self.processes.retain_mut(|process| {
            self.history.sink.begin_turn(count);
            let activity = process.take_turn(&mut self.history, &mut self.batch, &self.sampler);
            most = most.max(activity);
            !process.ended || activity == Activity::Behind
        });
        self.history.sink.end_round();
        most
    }

    fn check_liveness(&mut self) {
        self.processes.iter_mut().for_each(Process::check_liveness);
        if self.launcher.is_none() {
            self.command.take_if(|pid| process_state(*pid).is_none_or(|state| state == b'Z'));
        }
    }

    /// Hears the launcher first: whatever the command sent before it exited is then waiting too.
    fn listen(&mut self) {
        let mut exited = None;
        while let Some(launcher) = &self.launcher {
            match socket::receive(launcher) {
                Ok((Message::Started { pid }, _)) => self.command = Some(pid),
                Ok((Message::Exited(status), _)) => {
                    self.history.event(now(), Fact::CommandExited(status));
                    (exited, self.launcher_waits) = (self.command.take(), true);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => (self.launcher, self.launcher_waits) = (None, false),
            }
        }
        while let Ok(connection) = rustix::net::accept_with(&self.listener, SocketFlags::CLOEXEC) {
            self.connections.extend(socket::peer(&connection).map(|pid| (connection, pid)));
        }
        let known = self.processes.len();
        for (connection, pid) in std::mem::take(&mut self.connections) {
            match socket::receive(&connection) {
                Ok((message, memory)) => self.hear(message, memory, pid),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.connections.push((connection, pid))
                }
                Err(_) => {}
            }
        }
        // Those that have gone go first, or the peak would count them together with their successors.
        for newcomer in self.processes.split_off(known) {
            self.check_liveness();
            while self.processes.iter().any(|process| process.ended) {
                self.round();
            }
            self.processes.push(newcomer);
        }
        // The driver can hold on to a dead process's memory, and with it the ring's lock, for a while.
        for process in self.processes.iter_mut().filter(|process| Some(process.pid) == exited) {
            process.ended = true;
        }
    }

    fn hear(&mut self, message: Message, memory: Option<OwnedFd>, pid: u32) {
        match (message, memory) {
            (Message::Hello { token, info, settings }, memory) => {
                let ring = match memory
                    .ok_or_else(|| io::Error::other("too many open files"))
                    .and_then(Reader::accept)
                {
                    Ok(ring) => ring,
                    Err(error) => {
                        return self.hear(
                            Message::Unable { info, reason: error.to_string() },
                            None,
                            pid,
                        );
                    }
                };
                let process = self.history.process(info);
                for (name, value) in settings {
                    self.history.define(Definition::Setting(Setting { process, name, value }));
                }
                let stacks = Stacks::new(&self.symbols);
                self.processes.push(Process::new(process, pid, token, ring, stacks));
                self.sampler.prepare();
            }
            (Message::DeviceMemory { token, memory }, Some(sent)) => {
                if let Some(process) = self
                    .processes
                    .iter_mut()
                    .find(|process| (process.pid, process.token) == (pid, token))
                {
                    process.accept(memory, sent);
                }
            }
            (Message::Unable { info, reason }, _) => {
                self.history
                    .warn(format!("{} (pid {pid}) could not be recorded: {reason}", info.name));
                let process = self.history.process(info);
                self.history.event(now(), Fact::Lost { process, count: 1 });
            }
            _ => {}
        }
    }
}
