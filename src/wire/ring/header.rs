//! The counters at the start of a ring.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::event::Nanos;

/// Keeps busy counters off their neighbours' cache lines.
#[derive(Debug)]
#[repr(C, align(128))]
pub(super) struct Alone<T>(pub T);

#[derive(Debug)]
#[repr(C)]
pub struct Header {
    pub(super) head_and_seen_tail: Alone<[AtomicU64; 2]>,
    pub(super) tail: Alone<AtomicU64>,
    pub(super) heartbeat: AtomicU64,
    pub(super) lost: AtomicU64,
    changes_begun: AtomicU64,
    changes_ended: AtomicU64,
    crowded: AtomicU64,
    gauge_ticket: AtomicU64,
    gauge_device: AtomicU64,
    gauge_process: AtomicU64,
}

/// The driver's figures for a device; `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    pub device_used: Option<u64>,
    pub process_used: Option<u64>,
}

impl Header {
    /// When the recorder last looked.
    pub fn heartbeat(&self) -> Nanos {
        self.heartbeat.load(Relaxed)
    }

    pub fn count_lost(&self, calls: u64) {
        self.lost.fetch_add(calls, Relaxed);
    }

    /// Brackets a call that may change the driver's figure, together with its records.
    pub fn begin_change(&self) {
        self.changes_begun.fetch_add(1, SeqCst);
    }

    pub fn end_change(&self) {
        self.changes_ended.fetch_add(1, SeqCst);
    }

    /// The changes so far, if just `under_way` of them are unfinished. Two equal answers mean that no
    /// other came between.
    pub fn changes(&self, under_way: u64) -> Option<u64> {
        let (ended, begun) = (self.changes_ended.load(SeqCst), self.changes_begun.load(SeqCst));
        (begun.wrapping_sub(ended) == under_way).then_some(begun)
    }

    /// Whether other processes use one of this process's devices.
    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed) != 0
    }

    pub fn set_crowded(&self, crowded: bool) {
        self.crowded.store(crowded.into(), Relaxed);
    }

    pub fn answer(&self, ticket: u64, gauge: Gauge) {
        self.gauge_device.store(gauge.device_used.unwrap_or(u64::MAX), Relaxed);
        self.gauge_process.store(gauge.process_used.unwrap_or(u64::MAX), Relaxed);
        self.gauge_ticket.store(ticket, Release);
    }

    pub fn answer_to(&self, ticket: u64) -> Option<Gauge> {
        let known = |word: &AtomicU64| Some(word.load(Relaxed)).filter(|&bytes| bytes != u64::MAX);
        (self.gauge_ticket.load(Acquire) == ticket).then(|| Gauge {
            device_used: known(&self.gauge_device),
            process_used: known(&self.gauge_process),
        })
    }
}
