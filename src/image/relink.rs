//! Makes a finished cubin fit for the linker again, and the linker's output fit for the driver.

use bytemuck::{bytes_of, cast_slice};
use foldhash::HashMap;

use super::cubin::{self, Cubin, SectionHeader, SymbolEntry};
use super::{Error, Result, attributes, read_all, wrapper};
use crate::wire::device::link;

/// The types that variables and shared memory have until they are linked.
const UNLINKED_OBJECT: u8 = 13;
const UNLINKED_SHARED: u32 = 0x7000_000a;
/// In `st_other`.
const IN_SHARED_MEMORY: u8 = 0x40;
const ADDRESS_64: u32 = 2;

/// A relocatable copy that calls the wrapper in place of the heap.
pub fn linkable(cubin: &Cubin) -> Result<Vec<u8>> {
    let mut headers: Vec<_> = cubin.sections.iter().map(|section| section.header).collect();
    let names_index = headers[cubin.symbol_table].link as usize;
    let mut names = cubin.sections[names_index].data.to_vec();
    let mut symbols: Vec<_> = cubin.symbols.iter().map(|symbol| symbol.entry).collect();
    let mut bytes = cubin.bytes.to_vec();
    let mut add_name = |name: &[u8]| {
        names.extend(name.iter().chain(&[0]));
        (names.len() - name.len() - 1) as u32
    };

    let mut renamed = vec![false; symbols.len()];
    for (index, symbol) in cubin.symbols.iter().enumerate() {
        if let (None, Some(name)) = (symbol.section(), wrapper::renamed(symbol.name)) {
            (symbols[index].name, renamed[index]) = (add_name(name), true);
        }
    }
    // The linker drops shared memory that no symbol claims. `loadable` gives it its size back.
    for (index, section) in cubin.sections.iter().enumerate() {
        if section.is_kernel_shared() && cubin.header.kind != cubin::RELOCATABLE {
            const SIZE: u64 = 16;
            (headers[index].kind, headers[index].size) = (UNLINKED_SHARED, SIZE);
            symbols.push(SymbolEntry {
                name: add_name(format!("gpuheap_shared_{index}").as_bytes()),
                info: UNLINKED_OBJECT,
                other: IN_SHARED_MEMORY,
                section: index as u16,
                value: 4, // its alignment
                size: SIZE,
            });
        }
    }
    // After a `|`, the prototype of one of the driver's functions has what the wrapper's cannot match.
    if let Some((_, section)) = cubin.section(b".nv.prototype") {
        for (number, [symbol, prototype]) in read_all::<[u32; 2]>(section.data).enumerate() {
            if renamed.get(symbol as usize) == Some(&true) {
                let prototype = cubin::string(cubin.sections[names_index].data, prototype)
                    .and_then(|text| text.split(|&byte| byte == b'|').next())
                    .ok_or(Error::Unreadable("prototypes"))?;
                put(
                    &mut bytes,
                    section.header.offset as usize + 8 * number + 4,
                    &add_name(prototype),
                );
            }
        }
    }

    let mut append = |data: &[u8]| {
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes.extend(data);
        (bytes.len() - data.len()) as u64
    };
    for (index, data) in [(cubin.symbol_table, cast_slice(&symbols)), (names_index, &names[..])] {
        (headers[index].offset, headers[index].size) = (append(data), data.len() as u64);
    }
    // The linker adds each kernel's new stack size, and would leave the old one standing before it.
    if let Some((index, info)) = cubin.section(b".nv.info") {
        let data = attributes::without(info.data, attributes::STACK_SIZE);
        (headers[index].offset, headers[index].size) = (append(&data), data.len() as u64);
    }
    let mut header = cubin.header;
    (header.kind, header.sections) = (cubin::RELOCATABLE, append(cast_slice(&headers)));
    (header.segments, header.segment_count) = (0, 0);
    put(&mut bytes, 0, &header);
    Ok(bytes)
}

/// Undoes what a second linking did to the `original`'s variables and shared memory.
pub fn loadable(linked: &Cubin, original: &Cubin) -> Vec<u8> {
    let mut bytes = linked.bytes.to_vec();
    let table = linked.sections[linked.symbol_table].header.offset as usize;
    for (index, symbol) in linked.symbols.iter().enumerate() {
        if symbol.kind() == UNLINKED_OBJECT {
            let entry =
                SymbolEntry { info: symbol.entry.info & !15 | cubin::OBJECT, ..symbol.entry };
            put(&mut bytes, table + index * size_of::<SymbolEntry>(), &entry);
        }
    }
    // The code has its offsets in shared memory built in, so the size is all that the section tells.
    let shared = original.sections.iter().filter(|section| section.is_kernel_shared());
    let shared: HashMap<_, _> = shared.map(|section| (section.name, section.header)).collect();
    for (index, section) in linked.sections.iter().enumerate() {
        if let Some(before) = shared.get(section.name) {
            let mut header = section.header;
            (header.size, header.align) = (before.size, before.align);
            put(
                &mut bytes,
                linked.header.sections as usize + index * size_of::<SectionHeader>(),
                &header,
            );
        }
    }
    bytes
}

/// Writes the image's id into its link, and has the driver put the address of each of these function
/// symbols there as it loads them.
pub fn labelled(linked: &Cubin, id: u32, functions: &[usize]) -> Option<Vec<u8>> {
    let (_, symbol) = linked.symbol(link::SYMBOL.to_bytes())?;
    let (anchor, _) = linked.symbol(wrapper::ANCHOR)?;
    let section = symbol.section()?;
    linked.initial_value(symbol)?.get(..8 * (link::PLACES + functions.len()))?;

    let mut bytes = linked.bytes.to_vec();
    let start = linked.sections[section].header.offset + symbol.entry.value;
    put(&mut bytes, start as usize + 8 * link::IMAGE, &u64::from(id));
    let mut places: Vec<_> =
        linked.relocations[section].iter().filter(|to| to.symbol == anchor).collect();
    places.sort_by_key(|place| place.offset);
    for (place, &function) in places.get(..functions.len())?.iter().zip(functions) {
        put(&mut bytes, place.info_at, &[ADDRESS_64, function as u32]);
    }
    Some(bytes)
}

/// The place must be one that the parser has read.
fn put(bytes: &mut [u8], offset: usize, value: &impl bytemuck::Pod) {
    bytes[offset..][..size_of_val(value)].copy_from_slice(bytes_of(value));
}
