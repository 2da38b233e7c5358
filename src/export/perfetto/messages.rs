//! The fields of Perfetto's `TracePacket` that track events need.

use prost::Message;

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;
pub const COUNTER: i32 = 4;
pub const UNIT_BYTES: i32 = 3;
pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;

#[derive(Clone, PartialEq, Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "11")]
    pub event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    pub flags: u32,
    #[prost(message, optional, tag = "60")]
    pub track: Option<Track>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    pub arguments: Vec<Argument>,
    #[prost(int32, tag = "9")]
    pub kind: i32,
    #[prost(uint64, tag = "10")]
    pub name_id: u64,
    #[prost(uint64, tag = "11")]
    pub track: u64,
    #[prost(int64, optional, tag = "30")]
    pub value: Option<i64>,
}

/// Has one of its three values.
#[derive(Clone, PartialEq, Message)]
pub struct Argument {
    #[prost(uint64, tag = "1")]
    pub name_id: u64,
    #[prost(uint64, optional, tag = "3")]
    pub number: Option<u64>,
    #[prost(uint64, optional, tag = "7")]
    pub pointer: Option<u64>,
    #[prost(uint64, optional, tag = "17")]
    pub text_id: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Interned {
    #[prost(message, repeated, tag = "2")]
    pub event_names: Vec<Text>,
    #[prost(message, repeated, tag = "3")]
    pub argument_names: Vec<Text>,
    #[prost(message, repeated, tag = "29")]
    pub argument_texts: Vec<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Text {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Track {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub process: Option<Process>,
    #[prost(uint64, tag = "5")]
    pub parent: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<Counter>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Process {
    #[prost(int32, tag = "1")]
    pub pid: i32,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Counter {
    #[prost(int32, tag = "3")]
    pub unit: i32,
    /// Counters with the same key are drawn to one scale.
    #[prost(string, tag = "7")]
    pub scale: String,
}
