//! The recorder believes nothing that a program's memory holds, and shares nothing with other users.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use gpuheap_top::event::{LedgerRow, ProcessInfo};
use gpuheap_top::wire::socket::{self, Message};
use gpuheap_top::wire::stacks::{RawFrame, StackNote};
use gpuheap_top::wire::{Note, Record, env, now, ring};

use crate::support::{Scratch, TRACE, build, eventually, stderr, succeeded};

/// Records and notes that are well framed, but mean nothing.
fn babble(ring: &ring::Writer, random: &mut fastrand::Rng) {
    for _ in 0..2000 {
        let mut figure = || random.choice([0, 1, 2, 4 << 20, 1 << 40, 1 << 63, u64::MAX]).unwrap();
        let mut record: Record = bytemuck::cast([(); 8].map(|()| figure()));
        let (id, other, bytes) = (figure() as u32, figure() as u32, figure());
        (record.op, record.code) = (random.u8(..14), random.u8(..32));
        record.result = random.choice([0, 0, 0, 1, 2, u16::MAX]).unwrap();
        ring.publish(record);
        let row = LedgerRow::Context;
        ring.note(&match random.u8(..16) {
            0 => Note::Context { id, device: other },
            1 => Note::ContextEnded { id },
            2 => Note::Pool {
                handle: bytes,
                device: Some(id),
                default: true,
                release_threshold: bytes,
            },
            3 => Note::PoolEnded { handle: bytes },
            4 => Note::Charge {
                context: id,
                row,
                bytes: bytes as i64,
                stack: other,
                kernel: Some(id),
            },
            5 => Note::Gauge { device: id, ticket: bytes, settled: true },
            6 => Note::Stack(StackNote::Frame(
                id,
                RawFrame::Native { module: other, address: bytes },
            )),
            7 => Note::Stack(StackNote::Stack { id, frames: vec![id, other], caller: other }),
            _ => continue,
        });
    }
}

#[test]
fn a_process_that_ruins_its_ring_costs_the_others_nothing() {
    for seed in 0..6 {
        let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(seed));
        let script = format!("echo ${}; read go; exec \"$0\" churn", env::SOCKET);
        let mut record = scratch.tool(&["record", "-o", TRACE, "--", "sh", "-c", &script]);
        record.arg(build::program("plain")).stderr(Stdio::piped());
        let mut launcher = record.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let name = BufReader::new(launcher.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let hand_in = |memory: &fs::File| {
            let info = ProcessInfo { name: "ruined".into(), ..ProcessInfo::default() };
            let hello = Message::Hello { token: now(), info, settings: Vec::new() };
            socket::send(socket::connect(&name).unwrap(), &hello, Some(memory.as_fd())).unwrap();
        };

        // One that could shrink under the recorder's mapping.
        let (ring, memory) = ring::Writer::create().unwrap();
        let unsealed = tempfile::tempfile().unwrap();
        unsealed.set_len(memory.metadata().unwrap().len()).unwrap();
        hand_in(&unsealed);
        hand_in(&memory);
        babble(&ring, &mut random);
        unsealed.set_len(0).unwrap();
        if seed % 2 == 1 {
            let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(16 << 10).collect();
            memory.write_all_at(&noise, 0).unwrap();
        }
        drop((ring, memory));

        let said = stderr(&succeeded(launcher.wait_with_output().unwrap()));
        assert!(!said.contains("ended early"), "{seed}: {said}");
        eventually(|| scratch.recorder().is_none().then_some(()));
        let report = scratch.report(TRACE, "end");
        assert!(!report["warnings"].to_string().contains("cut short"), "{seed}");
        let heaps = report["heaps"].as_array().unwrap().iter();
        let sound: Vec<_> = heaps.filter(|heap| heap["process"] == "plain").collect();
        assert_eq!([&sound[0]["allocs"], &sound[0]["frees"]], [14, 14], "{seed}");
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn the_agent_is_private_and_nothing_else_is_left_behind() {
    let scratch = Scratch::new();
    let [cache, temporary] = ["cache", "temporary"].map(|name| scratch.path(name));
    fs::create_dir(&temporary).unwrap();
    let scratch = scratch.with_env("XDG_CACHE_HOME", &cache).with_env("TMPDIR", &temporary);
    scratch.record("plain", &["churn"]);
    scratch.stdout(&["demo", "strand"]);

    let [agent] = &files(&cache)[..] else { panic!("{:?}", files(&cache)) };
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(agent), mode(agent.parent().unwrap())], [0o600, 0o700]);
    let mut left = files(&scratch.path(""));
    left.sort();
    assert_eq!(left, [agent.clone(), scratch.path(TRACE)]);
}

#[test]
fn a_folder_that_others_could_write_to_never_holds_the_agent() {
    for is_link in [false, true] {
        let scratch = Scratch::new();
        let [folder, elsewhere] = ["gpuheap-top", "elsewhere"].map(|name| scratch.path(name));
        fs::create_dir(&elsewhere).unwrap();
        if is_link {
            symlink(&elsewhere, &folder).unwrap();
        } else {
            fs::create_dir(&folder).unwrap();
            fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        }
        let here = scratch.path("");
        let scratch = scratch.with_env("XDG_CACHE_HOME", &here).with_env("TMPDIR", &here);
        assert_eq!(scratch.record("plain", &["churn"])["events"], 28);
        assert_eq!(files(&folder).len(), 0);
    }
}
