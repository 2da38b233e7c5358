//! Hostile and damaged files, each under a memory cap.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::made::{entry, pickle, segment, snapshot};
use super::{assert_refused, data};
use crate::support::Scratch;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// Unpacks to `start` and then 4 GiB of `unit`.
fn bomb(start: &[u8], unit: &[u8]) -> Vec<u8> {
    [gzip(start), gzip(&unit.repeat((1 << 20) / unit.len())).repeat(4096)].concat()
}

#[test]
fn code_in_a_pickle_is_never_run() {
    let scratch = Scratch::new();
    let ran = scratch.path("ran");
    let call = format!("cos\nmkdir\n(V{}\ntR.", ran.display());
    assert_refused([b"\x80\x02", call.as_bytes()].concat(), "nothing was run");
    assert!(!ran.exists());
}

#[test]
fn decompression_bombs_are_refused() {
    assert_refused(bomb(b"\x80\x04", b"N"), "more memory than the limit");
    let skipped = [b"X", &60_000u32.to_le_bytes()[..], &[b'a'; 60_000]].concat();
    assert_refused(bomb(b"\x80\x04", &skipped), "unpacks to more than the limit");
    assert_refused(bomb(b"Action,Pointer,Size\n", b"\n"), "the row is over the limit of 1 MiB");
    assert_refused(bomb(b"Action,Pointer,Size\n\"", b"a"), "a quote is not closed");
    assert_refused(bomb(b"", b"\0"), "it is not a gpuheap-top trace");
}

#[test]
fn nesting_and_sizes_have_limits() {
    assert_refused([b"\x80\x04", &b"](".repeat(100)[..]].concat(), "limit of 64 deep");
    assert_refused([b"\x80\x04", &b"]".repeat(100_000)[..]].concat(), "limit of 64 deep");
    assert_refused(b"\x80\x04X\xff\xff\xff\xff", "a string is over the limit of 1 MiB");
    assert_refused(b"\x80\x04]r\xff\xff\xff\xff.", "damaged");
    assert_refused(b"\x80\x04]\x94h\x00a.", "holds itself");
    assert_refused(snapshot(&[], &[entry("alloc", 0, 1 << 50)]), "is not within 0 to 4 TiB");
    let huge = [0, 1 << 43].map(|offset| segment(offset, &[("inactive", 3 << 40, 0)]));
    assert_refused(snapshot(&huge, &[]), "segments are over the limit of 4 TiB");
    let devices = vec![json!([]); 2000];
    assert_refused(
        pickle(&json!({ "segments": [], "device_traces": devices })),
        "limit of 1024 devices",
    );
}

#[test]
fn a_list_cannot_be_repeated_without_bound() {
    let entry = pickle(&entry("alloc", 0, 512));
    let history =
        [b"](", &entry[2..entry.len() - 1], b"\x94", &b"h\0".repeat(900), b"e\x94"].concat();
    let traces = [b"](", &history[..], &b"h\x01".repeat(900), b"e"].concat();
    let file = [b"\x80\x04}(\x8c\x08segments]\x8c\x0ddevice_traces", &traces[..], b"u."].concat();
    assert_refused(file, "repeats its lists over the limit");
}

#[test]
fn damage_is_named() {
    let plain = fs::read(data("h100-oom.default.pickle")).unwrap();
    let mut packed = gzip(&plain);
    assert_refused(&plain[..3000], "cut short");
    assert_refused(&packed[..500], "cut short");
    assert_refused(plain.repeat(2), "give each snapshot its own file");
    assert_refused(pickle(&json!({ "weights": [1, 2, 3] })), "not a PyTorch memory snapshot");
    assert_refused(pickle(&json!(["a"])), "not a PyTorch memory snapshot");
    let checksum = packed.len() - 6;
    packed[checksum] ^= 1;
    assert_refused(packed, "checksum");
}
