//! PTX that is compiled for linking may get more registers than when it is compiled whole. That must
//! not lower the size of block that a kernel can be launched with.

use super::attributes::{self, by_function};
use super::cubin::{Cubin, Symbol};
use super::{Error, Input, Linker, Result, ptx, text};

const MOST_WARPS: u32 = 32;

/// Gives `linked`, or links its `inputs` again with such kernels held to the registers that they had.
pub fn keep_block_sizes(
    linked: Vec<u8>,
    mut inputs: Vec<Input>,
    linker: &mut impl Linker,
) -> Result<Vec<u8>> {
    let caps = shrunk(&Cubin::parse(&linked)?, linker)?;
    if caps.is_empty() {
        return Ok(linked);
    }
    for input in &mut inputs {
        if let Input::Ptx(code) = input {
            *code = ptx::capped(code, &caps);
        }
    }
    let linked = linker.link(&inputs).map_err(Error::Linker)?;
    match shrunk(&Cubin::parse(&linked)?, linker)?.first() {
        Some((kernel, _)) => Err(Error::Changed(format!("the largest block of {}", text(kernel)))),
        None => Ok(linked),
    }
}

/// A block has 65,536 registers, in four parts, and a thread's are rounded up to 8.
fn most_warps(registers: u32) -> u32 {
    (512 / registers.clamp(1, 255).next_multiple_of(8) * 4).min(MOST_WARPS)
}

/// The kernels whose largest block is smaller than it was, each with the registers that it had.
fn shrunk(linked: &Cubin, linker: &mut impl Linker) -> Result<Vec<(Vec<u8>, u32)>> {
    let (registers, infos) =
        (by_function(linked, attributes::REGISTERS), attributes::by_section(linked));
    let warps = |name: &[u8]| registers.get(name).map_or(MOST_WARPS, |&count| most_warps(count));
    // The compiler keeps a kernel within its launch bounds.
    let has_bounds = |kernel: &Symbol| {
        let info = kernel.section().and_then(|own| infos.get(&own)).copied().unwrap_or_default();
        attributes::parse(info)
            .any(|(id, _)| [attributes::MOST_THREADS, attributes::REQUIRED_THREADS].contains(&id))
    };
    let kernels = linked.symbols.iter().filter(|symbol| symbol.is_kernel() && !has_bounds(symbol));
    let names: Vec<_> =
        kernels.map(|kernel| kernel.name).filter(|name| warps(name) < MOST_WARPS).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let before =
        linker.original_registers(&names).ok_or(Error::Unreadable("kernels' registers"))?;
    let shrunk =
        names.into_iter().zip(before).filter(|&(name, before)| warps(name) < most_warps(before));
    Ok(shrunk.map(|(name, before)| (name.to_vec(), before)).collect())
}
