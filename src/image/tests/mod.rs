//! On the committed images, which need no toolkit.

mod builds;
mod damage;

use super::fatbin::{self, Kind};
use super::{Arch, Error, Image, Input, Instrumented, Linker, Program, Result, Target, ptx};

const FATBIN: &[u8] = include_bytes!("../../../tests/images/rows.fatbin");
const LINKED: &[u8] = include_bytes!("../../../tests/images/rows.linked.cubin");

const PTX: &[u8] = b"// malloc(
.file 1 \"/src/free (old)/a.cu\"
.extern .func (.param .b64 r) malloc
(.param .b64 malloc_param_0);
.func free(.param .b64 p) { ret; }
.entry first() { call (r), malloc, (n); call free, (r); call my_malloc, (n); }
.visible .entry second() { ret; }";

fn cubin() -> Vec<u8> {
    fatbin::best(&fatbin::entries(FATBIN).unwrap(), Kind::Cubin, Arch(90))
        .unwrap()
        .unpack()
        .unwrap()
        .into_owned()
}

fn find(bytes: &[u8], gpu: u32) -> Result<Option<Program<'_>>> {
    Program::find(&Image { bytes, parts: Vec::new() }, Target { gpu: Arch(gpu), force_ptx: false })
}

/// Answers each link with the next of its outputs.
#[derive(Default)]
struct Canned {
    outputs: Vec<Vec<u8>>,
    links: Vec<Vec<Input>>,
}

impl Linker for Canned {
    fn link(&mut self, inputs: &[Input]) -> std::result::Result<Vec<u8>, String> {
        self.links.push(inputs.to_vec());
        self.outputs.get(self.links.len() - 1).cloned().ok_or_else(|| "no more".into())
    }

    fn original_registers(&mut self, kernels: &[&[u8]]) -> Option<Vec<u32>> {
        Some(vec![64; kernels.len()])
    }
}

fn instrument(image: &[u8], linked: &[u8]) -> Result<Option<Instrumented>> {
    let mut linker = Canned { outputs: vec![linked.to_vec(); 2], ..Canned::default() };
    find(image, 90)?.map_or(Ok(None), |program| program.instrument(7, &mut linker))
}

/// Each is a kind, an architecture, flags and the code, which is packed as the flags say.
fn pack(entries: &[(Kind, u32, u64, &[u8])]) -> Vec<u8> {
    let mut body = Vec::new();
    for &(kind, arch, flags, code) in entries {
        let packed = match flags & 0xa000 {
            0x2000 => lz4_flex::block::compress(code),
            0x8000 => zstd::bulk::compress(code, 1).unwrap(),
            _ => code.to_vec(),
        };
        let size = packed.len() as u64;
        let header = [
            kind as u64 | 64 << 32,
            size,
            size,
            u64::from(arch) << 32,
            0,
            flags,
            0,
            code.len() as u64,
        ];
        body.extend([bytemuck::cast_slice(&header), &packed[..]].concat());
    }
    [&fatbin::MAGIC[..], &[1, 0, 16, 0], &(body.len() as u64).to_le_bytes(), &body].concat()
}

/// Each kernel with the lines of its heap calls.
fn lines(image: &Instrumented) -> Vec<(&str, Vec<u32>)> {
    let kernels = image.kernels.iter();
    let mut all: Vec<_> =
        kernels.map(|k| (k.name.as_str(), k.lines.iter().map(|line| line.1).collect())).collect();
    all.sort();
    all
}

#[test]
fn kernels_get_the_lines_of_every_call_that_they_reach() {
    let image = instrument(FATBIN, LINKED).unwrap().unwrap();
    assert_eq!(lines(&image), [("grow", vec![8, 16]), ("replace", vec![8, 20])]);
    assert!(image.kernels.iter().all(|kernel| kernel.shares_calls && kernel.added_stack > 0));
    let shared = image.functions.iter().find(|function| function.name == "make_row").unwrap();
    assert_eq!((shared.kernels.len(), shared.sites.len()), (2, 1));
    assert_eq!(find(FATBIN, 90).unwrap().unwrap().suspects().len(), 2);
}

#[test]
fn only_imported_names_are_renamed_in_ptx() {
    let expected = String::from_utf8_lossy(PTX)
        .replace(") malloc\n", ") gpuheap_malloc\n")
        .replace(", malloc,", ", gpuheap_malloc,");
    assert_eq!(String::from_utf8(ptx::renamed(PTX)).unwrap(), expected);
    assert_eq!(find(PTX, 90).unwrap().unwrap().suspects(), ["first", "second"]);
    assert!(find(b".func free(.param .b64 p) { ret; } // malloc", 90).unwrap().is_none());
}

#[test]
fn the_entry_is_the_one_that_the_driver_would_pick() {
    const ONE_ARCH: u64 = 0x10_0000;
    const ONE_FAMILY: u64 = 0x20_0000;
    let entries = [
        (Kind::Cubin, 80, 0),
        (Kind::Cubin, 86, 0),
        (Kind::Cubin, 90, ONE_ARCH),
        (Kind::Cubin, 90, 0),
        (Kind::Ptx, 75, 0),
        (Kind::Ptx, 90, ONE_ARCH),
        (Kind::Ptx, 100, ONE_FAMILY),
    ];
    let fatbin = pack(&entries.map(|(kind, arch, flags)| (kind, arch, flags, &b"code"[..])));
    let entries = fatbin::entries(&fatbin).unwrap();
    let best = |kind, gpu| fatbin::best(&entries, kind, Arch(gpu)).map(|entry| entry.target());
    assert_eq!(
        [80, 89, 90, 100].map(|gpu| best(Kind::Cubin, gpu)),
        [Some((80, false, false)), Some((86, false, false)), Some((90, true, false)), None]
    );
    assert_eq!(
        [70, 103, 120].map(|gpu| best(Kind::Ptx, gpu)),
        [None, Some((100, false, true)), Some((75, false, false))]
    );
}

#[test]
fn a_failed_relink_falls_back_to_ptx_of_the_same_target_only() {
    for (arch, links) in [(90, 2), (75, 1)] {
        let fatbin = pack(&[(Kind::Cubin, 90, 0x2000, &cubin()), (Kind::Ptx, arch, 0x8000, PTX)]);
        let mut linker =
            Canned { outputs: vec![b"rubbish".to_vec(), LINKED.to_vec()], ..Canned::default() };
        let outcome = find(&fatbin, 90).unwrap().unwrap().instrument(0, &mut linker);
        assert_eq!((outcome.is_ok(), linker.links.len()), (links == 2, links));
        assert!(linker.links[1..].iter().all(|inputs| inputs[0] == Input::Ptx(ptx::renamed(PTX))));
    }
}

/// The packed data is cut short, so reading on past the names would be an error.
#[test]
fn a_packed_cubin_without_heap_calls_is_unpacked_only_as_far_as_its_names() {
    let mut code = cubin();
    for name in [&b"\0malloc\0"[..], b"\0free\0"] {
        while let Some(at) = memchr::memmem::find(&code, name) {
            code[at + 1] = b'X';
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    code.extend((0..2 << 20).map(|_| random.u8(..4)));
    for flags in [0x2000, 0x8000] {
        let mut fatbin = pack(&[(Kind::Cubin, 90, flags, &code)]);
        let half = fatbin.len() / 2;
        fatbin[half..].fill(0);
        assert!(find(&fatbin, 90).unwrap().is_none());
        assert!(fatbin::entries(&fatbin).unwrap()[0].unpack().is_err());
    }
}

#[test]
fn sizes_beyond_the_limit_or_the_data_are_refused_before_they_are_allocated() {
    const UNPACKED_SIZE: usize = 16 + 56;
    for flags in [0x2000, 0x8000] {
        let mut fatbin = pack(&[(Kind::Ptx, 90, flags, PTX)]);
        for (size, error) in
            [(1u64 << 40, Error::TooLarge), (1 << 30, Error::Unreadable("compressed code"))]
        {
            fatbin[UNPACKED_SIZE..][..8].copy_from_slice(&size.to_le_bytes());
            assert_eq!(find(&fatbin, 90).err(), Some(error));
        }
    }
    // Nor does a stream that unpacks to more than it said.
    let mut bomb = pack(&[(Kind::Ptx, 90, 0x8000, &vec![b' '; 8 << 20])]);
    bomb[UNPACKED_SIZE..][..8].copy_from_slice(&100u64.to_le_bytes());
    assert_eq!(fatbin::entries(&bomb).unwrap()[0].unpack().unwrap().len(), 100);
    assert_eq!(Image::size(&[&FATBIN[..8], &[0xff; 8]].concat()), Err(Error::TooLarge));
}
