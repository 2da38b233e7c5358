//! Snapshots made for a test, in the shapes that real ones have.

use serde_json::{Value, json};

pub const BASE: u64 = 0x7f00_0000_0000;

/// Protocol 2, without a memo.
pub fn pickle(value: &Value) -> Vec<u8> {
    fn encode(value: &Value) -> Vec<u8> {
        let text =
            |text: &str| [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
        let batch = |items: Vec<Vec<u8>>, open: &[u8], close: &[u8]| {
            [open, &items.concat(), close].concat()
        };
        match value {
            Value::Null => b"N".into(),
            Value::Bool(truth) => vec![0x89 - u8::from(*truth)],
            Value::Number(number) => match number.as_i128() {
                Some(integer) => {
                    let length = if integer < 0 { 8 } else { 9 };
                    [&[0x8a, length as u8], &integer.to_le_bytes()[..length]].concat()
                }
                None => [b"G", &number.as_f64().unwrap().to_be_bytes()[..]].concat(),
            },
            Value::String(string) => text(string),
            Value::Array(items) => batch(items.iter().map(encode).collect(), b"](", b"e"),
            Value::Object(fields) => batch(
                fields.iter().flat_map(|(key, value)| [text(key), encode(value)]).collect(),
                b"}(",
                b"u",
            ),
        }
    }
    [b"\x80\x02", &encode(value)[..], b"."].concat()
}

pub fn frames(line: u32) -> Value {
    json!([{ "filename": "train.py", "name": "step", "line": line }])
}

pub fn entry(action: &str, offset: u64, size: u64) -> Value {
    json!({ "action": action, "addr": BASE + offset, "size": size, "stream": 0, "frames": frames(1) })
}

/// Each block is `(state, size, requested)`.
pub fn segment(offset: u64, blocks: &[(&str, u64, u64)]) -> Value {
    let total: u64 = blocks.iter().map(|block| block.1).sum();
    let blocks = blocks.iter().map(|(state, size, requested)| {
        json!({ "state": state, "size": size, "requested_size": requested, "frames": frames(2) })
    });
    json!({
        "device": 0, "address": BASE + offset, "total_size": total, "stream": 0,
        "segment_type": if total == 2 << 20 { "small" } else { "large" }, "blocks": blocks.collect::<Value>(),
    })
}

pub fn snapshot(segments: &[Value], history: &[Value]) -> Vec<u8> {
    pickle(&json!({ "segments": segments, "device_traces": [history] }))
}
