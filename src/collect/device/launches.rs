//! Launch counts, read from shared memory ever more rarely, so that no number of launches and no
//! length of run fills the trace.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

use crate::collect::history::Turn;
use crate::event::{Fact, KernelId, Launches, Nanos};
use crate::wire::SharedMemory;
use crate::wire::device::{COUNTERS, COUNTERS_SIZE};

const FIRST_INTERVAL: Nanos = 100_000_000;
const LAST_INTERVAL: Nanos = 30_000_000_000;

#[derive(Default)]
pub struct LaunchCounts {
    tables: BTreeMap<usize, SharedMemory>,
    /// By the agent's id.
    kernels: BTreeMap<u32, Tally>,
    first_launch: Option<Nanos>,
    next_flush: Nanos,
}

struct Tally {
    id: KernelId,
    /// As the agent last told them, with all refusals so far.
    shapes: Launches,
    /// The launches and refusals that are in the trace.
    written: (u64, u64),
    /// The trace has yet to hear of these shapes.
    reshaped: bool,
}

impl LaunchCounts {
    pub fn accept(&mut self, table: u32, sent: OwnedFd) -> io::Result<()> {
        self.tables.insert(table as usize, SharedMemory::accept(sent, COUNTERS_SIZE)?.0);
        Ok(())
    }

    pub fn add(&mut self, agent_id: u32, id: KernelId) {
        self.kernels.insert(
            agent_id,
            Tally { id, shapes: Launches::default(), written: (0, 0), reshaped: false },
        );
    }

    pub fn kernel(&self, agent_id: u32) -> Option<KernelId> {
        Some(self.kernels.get(&agent_id)?.id)
    }

    /// A kernel's first launch shows at once.
    pub fn reshape(&mut self, agent_id: u32, shapes: Launches, time: Nanos, turn: &mut Turn) {
        let Some(tally) = self.kernels.get_mut(&agent_id) else { return };
        self.first_launch.get_or_insert(time);
        (tally.shapes, tally.reshaped) = (shapes, true);
        if tally.written == (0, 0) {
            tally.write(count(&self.tables, agent_id).min(1), time, turn);
        }
    }

    /// Writes what is new, if that is due or `final_time` is given.
    pub fn flush(&mut self, turn: &mut Turn, final_time: Option<Nanos>) {
        let Some(start) = self.first_launch else { return };
        let Some(time) = final_time.or((turn.now >= self.next_flush).then_some(turn.now)) else {
            return;
        };
        self.next_flush =
            turn.now + (turn.now.saturating_sub(start) / 16).clamp(FIRST_INTERVAL, LAST_INTERVAL);
        for (&agent_id, tally) in &mut self.kernels {
            tally.write(count(&self.tables, agent_id), time, turn);
        }
    }
}

fn count(tables: &BTreeMap<usize, SharedMemory>, agent_id: u32) -> u64 {
    let (table, place) = (agent_id as usize / COUNTERS, agent_id as usize % COUNTERS);
    tables.get(&table).map_or(0, |table| table.words()[place].load(Relaxed))
}

impl Tally {
    fn write(&mut self, launches: u64, time: Nanos, turn: &mut Turn) {
        let count = launches.saturating_sub(self.written.0);
        let refused = self.shapes.refused.saturating_sub(self.written.1);
        if count > 0 || refused > 0 || self.reshaped {
            self.written = (self.written.0 + count, self.written.1 + refused);
            self.reshaped = false;
            turn.event(
                time,
                Fact::Launched(Launches { kernel: self.id, count, refused, ..self.shapes.clone() }),
            );
        }
    }
}
