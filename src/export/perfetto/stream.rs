//! Writes packets, and hands out the ids of tracks and texts.

use std::io::{self, Write};

use super::messages::{Interned, NEEDS_STATE, Packet, STATE_CLEARED, Text, Track, TrackEvent};
use crate::event::Nanos;

/// The field of a `Trace` that holds its packets.
const PACKET_TAG: u32 = 1;

#[derive(Clone, Copy)]
pub enum Role {
    EventName,
    ArgumentName,
    ArgumentText,
}

/// Packets gather in memory until [`Stream::drain`].
pub struct Stream {
    bytes: Vec<u8>,
    last_id: u64,
}

impl Stream {
    pub fn new() -> Self {
        let mut stream = Self { bytes: Vec::new(), last_id: 0 };
        stream.push(&mut Packet { flags: STATE_CLEARED, ..Packet::default() });
        stream
    }

    pub fn drain(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    pub fn track(&mut self, track: Track) -> u64 {
        self.last_id += 1;
        self.push(&mut Packet {
            track: Some(Track { id: self.last_id, ..track }),
            ..Packet::default()
        });
        self.last_id
    }

    pub fn text(&mut self, role: Role, text: &str) -> u64 {
        self.last_id += 1;
        let mut interned = Interned::default();
        let list = match role {
            Role::EventName => &mut interned.event_names,
            Role::ArgumentName => &mut interned.argument_names,
            Role::ArgumentText => &mut interned.argument_texts,
        };
        list.push(Text { id: self.last_id, text: text.into() });
        self.push(&mut Packet {
            interned: Some(interned),
            flags: NEEDS_STATE,
            ..Packet::default()
        });
        self.last_id
    }

    pub fn event(&mut self, time: Nanos, event: TrackEvent) {
        let flags = if event.name_id == 0 { 0 } else { NEEDS_STATE };
        self.push(&mut Packet {
            timestamp: Some(time),
            event: Some(event),
            flags,
            ..Packet::default()
        });
    }

    fn push(&mut self, packet: &mut Packet) {
        packet.sequence = 1;
        prost::encoding::message::encode(PACKET_TAG, packet, &mut self.bytes);
    }
}
