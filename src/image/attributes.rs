//! The `.nv.info` sections, which tell the driver what each function needs.

use foldhash::HashMap;

use super::cubin::Cubin;
use super::read;

/// The linker passes it up to each caller, and the wrapper has it.
pub const READS_BLOCK_Z: u8 = 0x04;
pub const MOST_THREADS: u8 = 0x05;
pub const PARAMETER_BANK: u8 = 0x0a;
pub const EXTERNS: u8 = 0x0f;
pub const REQUIRED_THREADS: u8 = 0x10;
pub const FRAME_SIZE: u8 = 0x11;
pub const STACK_SIZE: u8 = 0x12;
pub const CALL_STACK_SIZE: u8 = 0x1e;
pub const REGISTERS: u8 = 0x2f;
/// Where a function that was compiled whole calls the driver's own functions.
pub const SYSCALL_OFFSETS: u8 = 0x46;

/// Each attribute's id and value.
pub fn parse(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const SIZED: u8 = 4;
    std::iter::from_fn(move || {
        let ([format, id], rest) = data.split_first_chunk()?;
        let (inline, rest) = rest.split_first_chunk::<2>()?;
        let value;
        (value, data) = match *format {
            SIZED => rest.split_at_checked(u16::from_le_bytes(*inline).into())?,
            _ => (inline.as_slice(), rest),
        };
        Some((*id, value))
    })
}

/// The attributes but for those with one id.
pub fn without(data: &[u8], unwanted: u8) -> Vec<u8> {
    let (mut kept, mut start) = (Vec::new(), 0);
    for (id, value) in parse(data) {
        let end = value.as_ptr_range().end.addr() - data.as_ptr().addr();
        kept.extend(if id == unwanted { &[] } else { &data[start..end] });
        start = end;
    }
    kept
}

/// Each function's own attributes, by the section of its code.
pub fn by_section<'a>(cubin: &Cubin<'a>) -> HashMap<usize, &'a [u8]> {
    let infos = cubin.sections.iter().filter(|section| section.name.starts_with(b".nv.info."));
    infos.map(|info| (info.header.info as usize, info.data)).collect()
}

/// One figure of each function that has it, by the function's name.
pub fn by_function<'a>(cubin: &Cubin<'a>, wanted: u8) -> HashMap<&'a [u8], u32> {
    let data = cubin.section(b".nv.info").map_or(&[][..], |(_, section)| section.data);
    let figure = |(_, value)| {
        let [symbol, figure]: [u32; 2] = read(value, 0)?;
        Some((cubin.symbols.get(symbol as usize)?.name, figure))
    };
    parse(data).filter(|&(id, _)| id == wanted).filter_map(figure).collect()
}
