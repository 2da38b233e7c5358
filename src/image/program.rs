//! Which code of an image a GPU would run, and whether that calls the heap.

use memchr::memmem;

use super::calls::CallGraph;
use super::cubin::{self, Cubin};
use super::fatbin::{self, Arch, Entry, Kind};
use super::{Error, MAX_SIZE, Result, ptx, text, wrapper};

/// What a program hands to the driver.
#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    /// A fatbin, a cubin or PTX.
    pub bytes: &'a [u8],
    /// With `-rdc`, the fatbins that it was linked from. The driver links them anew for another GPU.
    pub parts: Vec<&'a [u8]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub gpu: Arch,
    /// The driver has been told to ignore machine code.
    pub force_ptx: bool,
}

/// Code that calls the heap.
#[derive(Debug)]
pub struct Program<'a> {
    /// What the driver would load, or link together.
    pub(super) units: Vec<Entry<'a>>,
    /// The same program with PTX in place of machine code; empty if the image has none.
    pub(super) fallback: Vec<Entry<'a>>,
}

impl Image<'_> {
    /// How many bytes of an image that starts with `magic` tell its size; none for PTX, a string.
    pub fn header_size(magic: [u8; 4]) -> Option<usize> {
        match magic {
            fatbin::MAGIC => Some(fatbin::HEADER_SIZE),
            cubin::MAGIC => Some(size_of::<cubin::Header>()),
            _ => None,
        }
    }

    pub fn size(header: &[u8]) -> Result<usize> {
        let size = if header.starts_with(&cubin::MAGIC) { cubin::size } else { fatbin::size };
        size(header).filter(|&size| size <= MAX_SIZE).ok_or(Error::TooLarge)
    }
}

impl<'a> Program<'a> {
    /// None if the code for this GPU makes no heap call, or there is no such code.
    pub fn find(image: &Image<'a>, target: Target) -> Result<Option<Self>> {
        let bare =
            |kind| Self { units: vec![Entry::bare(kind, image.bytes)], fallback: Vec::new() };
        let program = match image.bytes.first_chunk() {
            Some(&fatbin::MAGIC) => Self::choose(image, target)?,
            Some(&cubin::MAGIC) => bare(Kind::Cubin),
            _ => bare(Kind::Ptx),
        };
        for unit in &program.units {
            if calls_heap(unit)? {
                return Ok(Some(program));
            }
        }
        Ok(None)
    }

    fn choose(image: &Image<'a>, target: Target) -> Result<Self> {
        let best = |entries: &[Entry<'a>]| {
            let cubin =
                fatbin::best(entries, Kind::Cubin, target.gpu).filter(|_| !target.force_ptx);
            cubin.or_else(|| fatbin::best(entries, Kind::Ptx, target.gpu))
        };
        // PTX for another target may have been compiled from other lines of the source.
        let source = |entries: &[Entry<'a>], unit: Entry<'a>| {
            let same = |entry: &&Entry| entry.kind == Kind::Ptx && entry.target() == unit.target();
            entries.iter().find(same).copied()
        };
        let whole = fatbin::entries(image.bytes)?;
        let parts: Vec<_> =
            image.parts.iter().map(|part| fatbin::entries(part)).collect::<Result<_>>()?;
        let best_parts =
            parts.iter().map(|part| best(part)).collect::<Option<Vec<_>>>().unwrap_or_default();
        let part_sources = || {
            let both = parts.iter().zip(&best_parts);
            both.map(|(part, &unit)| source(part, unit).unwrap_or(unit)).collect::<Vec<_>>()
        };
        let (units, mut fallback) = match best(&whole) {
            Some(unit) => {
                (vec![unit], source(&whole, unit).map_or_else(part_sources, |ptx| vec![ptx]))
            }
            None => (best_parts.clone(), part_sources()),
        };
        let count =
            |entries: &[Entry]| entries.iter().filter(|entry| entry.kind == Kind::Ptx).count();
        if count(&fallback) <= count(&units) {
            fallback.clear();
        }
        Ok(Self { units, fallback })
    }

    /// The mangled names of the kernels that may call the heap.
    pub fn suspects(&self) -> Vec<String> {
        let mut names = Vec::new();
        for unit in &self.units {
            let Ok(code) = unit.unpack() else { continue };
            if unit.kind == Kind::Ptx {
                names.extend(ptx::kernels(&code).map(text));
            } else if let Ok(cubin) = Cubin::parse(&code) {
                let graph = CallGraph::new(&cubin);
                // Any kernel may reach a call that lies in another unit.
                let all = self.units.len() > 1 || graph.launches_kernels;
                let callers = graph.kernels_reaching(graph.heap_callers.iter().copied());
                let suspect = |symbol: &&cubin::Symbol| {
                    symbol.is_kernel()
                        && (all || symbol.section().is_some_and(|own| callers.contains(&own)))
                };
                names.extend(cubin.symbols.iter().filter(suspect).map(|symbol| text(symbol.name)));
            }
        }
        names
    }
}

fn calls_heap(unit: &Entry) -> Result<bool> {
    if unit.kind == Kind::Ptx {
        return Ok(!ptx::imports(&unit.unpack()?).is_empty());
    }
    let mut size = 128 << 10;
    while unit.is_packed() && size < unit.unpacked_size() / 2 {
        match symbol_names(&unit.unpack_start(size)?) {
            Some(names) if !mentions_heap(names) => return Ok(false),
            Some(_) => break,
            None => size *= 4,
        }
    }
    let code = unit.unpack()?;
    if symbol_names(&code).is_some_and(|names| !mentions_heap(names)) {
        return Ok(false);
    }
    Ok(Cubin::parse(&code)?.symbols.iter().any(wrapper::is_import))
}

/// Finds the names of a cubin's symbols without its section table, which is at the far end. They
/// follow the names of the sections, start as those do, and end at the first symbol, all zeros.
fn symbol_names(start: &[u8]) -> Option<&[u8]> {
    const FIRST_NAMES: &[u8] = b"\0.shstrtab\0.strtab\0";
    let names = &start[memmem::find_iter(start, FIRST_NAMES).nth(1)?..];
    let (names, symbols) =
        names.split_at(memmem::find(names, &[0; size_of::<cubin::SymbolEntry>()])? + 1);
    symbols.iter().take(64).any(|&byte| byte != 0).then_some(names)
}

fn mentions_heap(names: &[u8]) -> bool {
    wrapper::CALLS
        .iter()
        .any(|(name, _)| memmem::find(names, &[b"\0", *name, b"\0"].concat()).is_some())
}
