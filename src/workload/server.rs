//! The demo: a make-believe inference server that fragments its memory. Each request has large,
//! short-lived buffers, and leaves a small session behind among them. It takes under 1 GiB.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::gpu::{Buffer, Gpu};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// The requests of each wave of traffic.
const WAVES: [usize; 8] = [40, 90, 160, 110, 260, 70, 190, 30];
/// Slow enough to watch.
const WAVE_TIME: Duration = Duration::from_millis(600);

pub(super) fn run(gpu: &Gpu) -> Result<()> {
    println!("loading the model");
    let _weights = load_weights(gpu)?;
    let (nodes, mut sessions) = (gpu.nodes()?, Vec::new());
    for (wave, requests) in (1..).zip(WAVES) {
        let pause = WAVE_TIME / requests as u32;
        let mut buffers = Vec::new();
        for request in 0..requests {
            buffers.extend(decode_request(gpu, request * wave as usize)?);
            if request % 2 == 0 {
                sessions.push(keep_session(gpu, request)?);
            }
            sleep(pause);
        }
        gpu.grow(&nodes, wave)?;
        for buffer in buffers {
            gpu.free(buffer)?;
            sleep(pause / 6);
        }
        gpu.prune(&nodes, 4 + wave)?;
        println!("wave {wave}: {requests} requests served, {} sessions open", sessions.len());
    }
    Ok(())
}

#[inline(never)]
fn load_weights(gpu: &Gpu) -> Result<Vec<Buffer>> {
    let mut layers = Vec::new();
    for size in [24, 12, 12, 6, 6, 4] {
        layers.push(gpu.alloc(size * MIB)?);
        sleep(WAVE_TIME / 6);
    }
    Ok(layers)
}

#[inline(never)]
fn decode_request(gpu: &Gpu, request: usize) -> Result<Vec<Buffer>> {
    let mut buffers = Vec::new();
    for part in 0..3 {
        buffers.push(gpu.alloc((64 + (request * 137 + part * 311) % 900) * KIB)?);
    }
    Ok(buffers)
}

/// Large enough that it does not always fit in an old hole, so that it pins a new page.
#[inline(never)]
fn keep_session(gpu: &Gpu, request: usize) -> Result<Buffer> {
    Ok(gpu.alloc((96 + request * 29 % 160) * KIB)?)
}
