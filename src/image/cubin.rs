//! A cubin: machine code in an ELF file with NVIDIA's own section and symbol types.

use bytemuck::{Pod, Zeroable};
use object::elf;

use super::{Error, Result, read, read_all};

pub const MAGIC: [u8; 4] = elf::ELFMAG;
pub const RELOCATABLE: u16 = elf::ET_REL.0;
pub const OBJECT: u8 = elf::STT_OBJECT.0;
pub const FUNCTION: u8 = elf::STT_FUNC.0;
/// In `st_other`.
const KERNEL: u8 = 0x10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    ident: [u8; 16],
    pub kind: u16,
    machine: u16,
    version: u32,
    entry: u64,
    pub segments: u64,
    pub sections: u64,
    flags: u32,
    size: u16,
    segment_size: u16,
    pub segment_count: u16,
    section_size: u16,
    section_count: u16,
    section_names: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SectionHeader {
    name: u32,
    pub kind: u32,
    pub flags: u64,
    address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    entry_size: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SymbolEntry {
    pub name: u32,
    pub info: u8,
    pub other: u8,
    pub section: u16,
    pub value: u64,
    pub size: u64,
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub header: SectionHeader,
    /// Empty for one that takes no room in the file.
    pub data: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub entry: SymbolEntry,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    /// Indexes [`Cubin::symbols`].
    pub symbol: usize,
    pub addend: u64,
    /// Where its kind and symbol stand in the file.
    pub info_at: usize,
}

pub struct Cubin<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// The index of the section of `symbols`.
    pub symbol_table: usize,
    /// By the section that they apply to.
    pub relocations: Vec<Vec<Relocation>>,
}

/// How far the header says that the file reaches. Both of its tables follow the sections.
pub fn size(start: &[u8]) -> Option<usize> {
    let header: Header = read(start, 0)?;
    let end = |start: u64, count, size| start.checked_add(u64::from(count) * u64::from(size));
    let sections = end(header.sections, header.section_count, header.section_size)?;
    Some(sections.max(end(header.segments, header.segment_count, header.segment_size)?) as usize)
}

pub fn string(table: &[u8], offset: u32) -> Option<&[u8]> {
    /// The longest kernel names, of templates, have some thousands.
    const MAX_NAME: usize = 1 << 16;
    let rest = table.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(MAX_NAME)])?])
}

impl<'a> Cubin<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::read(bytes).ok_or(Error::Unreadable("cubin"))
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let header = read::<Header>(bytes, 0).filter(|header| header.ident.starts_with(&MAGIC))?;
        let table = bytes.get(header.sections as usize..)?;
        let table = table.get(..usize::from(header.section_count) * size_of::<SectionHeader>())?;
        let headers: Vec<SectionHeader> = read_all(table).collect();
        let data = |header: &SectionHeader| {
            bytes.get(header.offset as usize..)?.get(..header.size as usize)
        };
        let names = data(headers.get(usize::from(header.section_names))?)?;
        let section = |header: &SectionHeader| {
            let name = string(names, header.name)?;
            // Before linking, these have types of their own in place of NOBITS.
            let empty =
                header.kind == elf::SHT_NOBITS.0 || name == b".nv.global" || is_shared(name);
            let data = if empty { &[] } else { data(header)? };
            Some(Section { name, header: *header, data })
        };
        let sections: Vec<_> = headers.iter().map(section).collect::<Option<_>>()?;
        // Only the second copy of the code that sm_100 brought shares bytes, so this bounds all work.
        let total = sections.iter().map(|section| section.data.len()).sum::<usize>();
        (total <= 2 * bytes.len()).then_some(())?;

        let symbol_table =
            sections.iter().position(|section| section.header.kind == elf::SHT_SYMTAB.0)?;
        let names = sections.get(sections[symbol_table].header.link as usize)?.data;
        let mut budget = 16 * bytes.len();
        let symbols: Vec<_> = read_all::<SymbolEntry>(sections[symbol_table].data)
            .map(|entry| {
                let name = string(names, entry.name)?;
                budget = budget.checked_sub(name.len())?;
                Some(Symbol { name, entry })
            })
            .collect::<Option<_>>()?;

        let mut relocations = vec![Vec::new(); sections.len()];
        for Section { header, data, .. } in &sections {
            let size = match elf::SectionType(header.kind) {
                elf::SHT_REL => 16,
                elf::SHT_RELA => 24,
                _ => continue,
            };
            for (number, entry) in data.chunks_exact(size).enumerate() {
                let [kind, symbol]: [u32; 2] = read(entry, 8)?;
                symbols.get(symbol as usize)?;
                relocations.get_mut(header.info as usize)?.push(Relocation {
                    offset: read(entry, 0)?,
                    kind,
                    symbol: symbol as usize,
                    addend: read(entry, 16).unwrap_or(0),
                    info_at: header.offset as usize + number * size + 8,
                });
            }
        }
        Some(Self { bytes, header, sections, symbols, symbol_table, relocations })
    }

    pub fn section(&self, name: &[u8]) -> Option<(usize, &Section<'a>)> {
        self.sections.iter().enumerate().find(|(_, section)| section.name == name)
    }

    pub fn symbol(&self, name: &[u8]) -> Option<(usize, &Symbol<'a>)> {
        self.symbols.iter().enumerate().find(|(_, symbol)| symbol.name == name)
    }

    /// None for a variable that starts as zeros.
    pub fn initial_value(&self, symbol: &Symbol) -> Option<&'a [u8]> {
        let data = self.sections.get(symbol.section()?)?.data;
        data.get(symbol.entry.value as usize..)?.get(..symbol.entry.size as usize)
    }

    /// What its code and variables take on a device.
    pub fn loaded_size(&self) -> u64 {
        let loaded =
            self.sections.iter().filter(|section| section.header.flags & elf::SHF_ALLOC.0 != 0);
        loaded.fold(0, |sum, section| sum.saturating_add(section.header.size))
    }

    /// From sm_100 on there is a second copy of the code, from which the linker makes the first anew.
    pub fn has_second_copy(&self) -> bool {
        self.sections.iter().any(|section| section.name.starts_with(b".nv.merc."))
    }
}

fn is_shared(name: &[u8]) -> bool {
    name.starts_with(b".nv.shared.")
        || name == b".nv_debug.shared"
        || name.starts_with(b".nv.merc.nv.shared.")
}

impl Section<'_> {
    pub fn is_code(&self) -> bool {
        self.name.starts_with(b".text.")
    }

    /// It gives the size of one kernel's static shared memory.
    pub fn is_kernel_shared(&self) -> bool {
        self.name.starts_with(b".nv.shared.") && !self.name.starts_with(b".nv.shared.reserved.")
    }
}

impl Symbol<'_> {
    pub fn kind(&self) -> u8 {
        self.entry.info & 15
    }

    /// None if it is undefined.
    pub fn section(&self) -> Option<usize> {
        (self.entry.section != 0).then_some(self.entry.section.into())
    }

    pub fn is_kernel(&self) -> bool {
        self.kind() == FUNCTION && self.entry.other & KERNEL != 0 && self.section().is_some()
    }
}
