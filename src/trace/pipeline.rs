//! Decodes chunks on one thread while another uses their events.

use std::sync::mpsc::{channel, sync_channel};

use super::columns::Decoder;
use super::frame::Entry;
use super::{Error, Result};
use crate::event::{Definition, Event};

/// Few enough events to stay in the processor's cache, and enough to be worth waking a thread,
/// which takes some 20 µs in a virtual machine.
const BATCH: usize = 8192;
const AHEAD: usize = 4;

/// Definitions, and then a frame of events as stored, if there is one.
pub type Chunk = (Vec<Definition>, Option<(Entry, Vec<u8>)>);

/// `chunks` is run on the other thread. Stops at the first error.
pub fn decode<E: From<Error>>(
    chunks: impl Iterator<Item = Result<Chunk>> + Send,
    mut take: impl FnMut(Vec<Definition>, &[Event]) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    std::thread::scope(|scope| {
        let ((decoded, batches), (give_back, spare)) = (sync_channel(AHEAD), channel());
        let work = move || -> Result<()> {
            for chunk in chunks {
                let (mut definitions, frame) = chunk?;
                let Some((entry, stored)) = frame else {
                    let _ = decoded.send((definitions, Vec::new()));
                    continue;
                };
                let content = entry.unpack(&stored)?;
                let mut decoder = Decoder::new(&content).ok_or(entry.damaged())?;
                for left in (1..=entry.header.events as usize).rev().step_by(BATCH) {
                    let mut events: Vec<_> = spare.try_recv().unwrap_or_default();
                    events.clear();
                    decoder.read(left.min(BATCH), &mut events).ok_or(entry.damaged())?;
                    if decoded.send((std::mem::take(&mut definitions), events)).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        };
        let thread = std::thread::Builder::new().name("decoder".into());
        let decoder = thread.spawn_scoped(scope, work).map_err(Error::from)?;
        for (definitions, events) in batches {
            take(definitions, &events)?;
            let _ = give_back.send(events);
        }
        Ok(decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    })
}
