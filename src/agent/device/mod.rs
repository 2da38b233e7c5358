//! Modules, launches and the in-kernel heap.

use super::contexts::Context;
use super::driver::sys::{CUgraphExec, CUgraphNode, CUstream};
use super::hook::{After, Hook};
use super::session::Session;

pub static TABLES: &[&[&Hook]] = &[];

/// `kernels` are the kernel nodes that the executable graph was made or updated from.
pub fn graph_instantiated(
    _session: &'static Session,
    _graph: CUgraphExec,
    _kernels: &[CUgraphNode],
) {
}

pub fn launching_graph(
    _session: &'static Session,
    _graph: CUgraphExec,
    _stream: CUstream,
) -> impl After {
    |_| {}
}

pub fn graph_destroyed(_graph: CUgraphExec) {}

/// The driver has destroyed the context; the recorder hears of it next.
pub fn context_ended(_session: &'static Session, _context: &'static Context) {}

pub fn exiting(_session: &'static Session) {}
