//! What is done with a fuzzer's bytes. Any answer or refusal will do, but no panic or hang.
//! Each target tells whether the bytes were taken to the end.

use std::io;

use gpuheap_top::image::{Arch, Image, Input, Linker, Program, Target};
use gpuheap_top::report::{At, Format, Report};

use super::unsealed::seal;

pub const FATBIN: &[u8] = include_bytes!("../../images/rows.fatbin");
pub const LINKED: &[u8] = include_bytes!("../../images/rows.linked.cubin");

pub fn trace(unsealed: &[u8]) -> bool {
    import(&seal(unsealed))
}

/// A PyTorch snapshot, an RMM log or a trace.
pub fn import(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let at = bytes.len().is_multiple_of(2).then_some(At::End);
    gpuheap_top::import::open_verified(&[file.path().into()])
        .and_then(|trace| Report::new(&trace, at)?.write(Format::Text, &mut io::sink()))
        .is_ok()
}

/// Also PTX. The bytes stand for the image and for one that it was linked from.
pub fn fatbin(bytes: &[u8]) -> bool {
    let _ = Image::size(bytes);
    instrument(bytes, vec![bytes, FATBIN], LINKED) | instrument(bytes, Vec::new(), LINKED)
}

/// As the program's cubin, as the linker's, and as both.
pub fn cubin(bytes: &[u8]) -> bool {
    let roles = [(bytes, LINKED), (FATBIN, bytes), (bytes, bytes)];
    roles.map(|(image, linked)| instrument(image, Vec::new(), linked)).contains(&true)
}

fn instrument(bytes: &[u8], parts: Vec<&[u8]>, linked: &[u8]) -> bool {
    let target = Target { gpu: Arch(90), force_ptx: false };
    let Ok(Some(program)) = Program::find(&Image { bytes, parts }, target) else { return false };
    program.suspects();
    matches!(program.instrument(1, &mut Canned(linked)), Ok(Some(_)))
}

struct Canned<'a>(&'a [u8]);

impl Linker for Canned<'_> {
    fn link(&mut self, _: &[Input]) -> Result<Vec<u8>, String> {
        Ok(self.0.to_vec())
    }

    fn original_registers(&mut self, kernels: &[&[u8]]) -> Option<Vec<u32>> {
        Some(vec![24; kernels.len()])
    }
}
