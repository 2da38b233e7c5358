//! Fills `corpus/` from the repository's real files.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use gpuheap_top::export::Format;
use gpuheap_top_fuzz::targets::{FATBIN, LINKED};
use gpuheap_top_fuzz::unsealed::{exported, with_caches};
// It has the functions that instrumented code calls.
use libfuzzer_sys as _;

/// Larger inputs only slow a fuzzer down.
const MAX_SIZE: usize = 32 << 10;

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn add(target: &str, bytes: &[u8]) {
    let folder = source("fuzz/corpus").join(target);
    fs::create_dir_all(&folder).unwrap();
    if bytes.len() <= MAX_SIZE {
        fs::write(folder.join(format!("seed-{:08x}", crc32fast::hash(bytes))), bytes).unwrap();
    }
}

fn add_trace(path: PathBuf) {
    let Ok(trace) = gpuheap_top::import::open(&[path]) else { return };
    add("trace", &with_caches(&trace));
    exported(&trace, Format::Torch).inspect(|snapshot| add("import", snapshot));
}

/// Each entry is a kind and its code, unpacked and for sm_90.
fn fatbin(entries: &[(u64, &[u8])]) -> Vec<u8> {
    let entry = |&(kind, code): &(u64, &[u8])| {
        let header = [kind | 64 << 32, code.len() as u64, 0, 90 << 32, 0, 0, 0, 0];
        [header.map(u64::to_le_bytes).as_flattened(), code].concat()
    };
    let body: Vec<u8> = entries.iter().flat_map(entry).collect();
    [&FATBIN[..8], &body.len().to_le_bytes(), &body].concat()
}

fn main() {
    for folder in ["traces", "traces/cases", "tests/data"] {
        source(folder).read_dir().unwrap().for_each(|file| add_trace(file.unwrap().path()));
    }
    add("import", &fs::read(source("tests/data/h100-oom.default.pickle")).unwrap());
    let log = fs::read_to_string(source("tests/data/h100-rmm.dev0.csv")).unwrap();
    add("import", log.split_inclusive('\n').take(20).collect::<String>().as_bytes());

    let mut cubin = Vec::new();
    zstd::Decoder::new(&FATBIN[80..]).unwrap().single_frame().read_to_end(&mut cubin).unwrap();
    let ptx = fs::read(source("src/workload/kernels.ptx")).unwrap();
    for image in [FATBIN, &ptx, &fatbin(&[(1, &ptx)]), &fatbin(&[(2, &cubin), (1, &ptx)])] {
        add("fatbin", image);
    }
    add("cubin", &cubin);
    add("cubin", LINKED);
}
