//! What a loaded module tells the loader: its symbols, relocations and dependencies. Reading them
//! here takes none of the locks that `dlsym` does, and runs no constructor as `dlopen` may.

use std::ffi::CStr;

use object::elf::{self, DynamicTag};
use object::{LittleEndian as Le, Pod, U32};

use super::modules::{self, Module};

pub type Symbol = elf::Sym64<Le>;
pub type Relocation = elf::Rela64<Le>;

pub struct Dynamic<'a> {
    pub module: Module<'a>,
    /// An address in the module, by which to find it again.
    pub place: u64,
    entries: &'a [elf::Dyn64<Le>],
}

/// The first answer of `look`, in the order of loading. As for [`modules::find`], it must not wait.
pub fn find<T>(mut look: impl FnMut(Dynamic) -> Option<T>) -> Option<T> {
    modules::find(|module| look(Dynamic::of(module)?))
}

pub fn all<T>(mut look: impl FnMut(Dynamic) -> T) -> Vec<T> {
    let mut answers = Vec::new();
    find(|dynamic| {
        answers.push(look(dynamic));
        None::<()>
    });
    answers
}

impl<'a> Dynamic<'a> {
    pub fn of(module: Module<'a>) -> Option<Self> {
        let place = module.segments(libc::PT_DYNAMIC).next()?.1.start;
        Some(Self { entries: array(module.rest_of_segment(place)?)?, place, module })
    }

    fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> + use<'a> {
        let entries = self.entries.iter().map(|entry| (entry.d_tag.get(Le), entry.d_val.get(Le)));
        let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL);
        entries.filter(move |entry| entry.0 == tag).map(|entry| entry.1)
    }

    /// It runs to the end of its segment.
    fn table<T: Pod>(&self, tag: DynamicTag) -> Option<&'a [T]> {
        let address = self.values(tag).next()?;
        // The loader adds the bias only where the section is writable.
        let unbiased = || self.module.rest_of_segment(address.wrapping_add(self.module.bias()));
        array(self.module.rest_of_segment(address).or_else(unbiased)?)
    }

    fn string(&self, offset: u64) -> Option<&'a CStr> {
        CStr::from_bytes_until_nul(self.table(elf::DT_STRTAB)?.get(offset as usize..)?).ok()
    }

    /// The names by which other modules may ask for it.
    pub fn names(&self) -> impl Iterator<Item = &'a [u8]> {
        let soname = self.values(elf::DT_SONAME).filter_map(|offset| self.string(offset));
        let path = self.module.name();
        soname.chain([path]).map(CStr::to_bytes).chain([file_name(path)])
    }

    pub fn needs(&self) -> impl Iterator<Item = &'a [u8]> {
        let names = self.values(elf::DT_NEEDED).filter_map(|offset| self.string(offset));
        // The loader has expanded `$ORIGIN` and the like.
        names.map(
            |name| if name.to_bytes().contains(&b'$') { file_name(name) } else { name.to_bytes() },
        )
    }

    /// Those that name a symbol, except for calls.
    pub fn relocations(&self) -> Option<&'a [Relocation]> {
        let nameless = self.values(elf::DT_RELACOUNT).next().unwrap_or(0) as usize;
        let count = self.values(elf::DT_RELASZ).next()? as usize / size_of::<Relocation>();
        self.table(elf::DT_RELA)?.get(nameless..count)
    }

    pub fn symbol(&self, index: usize) -> Option<(&'a CStr, &'a Symbol)> {
        let symbol: &Symbol = self.table(elf::DT_SYMTAB)?.get(index)?;
        Some((self.string(symbol.st_name.get(Le).into())?, symbol))
    }

    /// The address of a function or variable that the module exports.
    pub fn definition(&self, name: &CStr) -> Option<u64> {
        let mut symbols = self.candidates(name)?.filter_map(|index| self.symbol(index));
        let (_, symbol) = symbols.find(|(found, symbol)| *found == name && is_defined(symbol))?;
        Some(self.module.bias().wrapping_add(symbol.st_value.get(Le)))
    }

    /// The symbols in a name's bucket; all of them in a module with only the older kind of table.
    fn candidates(&self, name: &CStr) -> Option<std::ops::Range<usize>> {
        let number = |word: &U32<Le>| word.get(Le) as usize;
        let Some([buckets, first, filter, _, rest @ ..]) = self.table(elf::DT_GNU_HASH) else {
            return Some(0..number(self.table(elf::DT_HASH)?.get(1)?));
        };
        let (buckets, chains) =
            rest.get(2 * number(filter)..)?.split_at_checked(number(buckets))?;
        let hash = elf::gnu_hash(name.to_bytes()) as usize;
        let start = number(&buckets[hash.checked_rem(buckets.len())?]);
        let chain = chains.get(start.checked_sub(number(first))?..)?;
        Some(start..start + 1 + chain.iter().position(|hash| number(hash) & 1 == 1)?)
    }
}

pub fn is_defined(symbol: &Symbol) -> bool {
    symbol.st_shndx.get(Le) != elf::SHN_UNDEF
}

fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

fn array<T: Pod>(bytes: &[u8]) -> Option<&[T]> {
    Some(object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).ok()?.0)
}

/// Where the loader looks for a module's symbols after the global scope: in the library whose
/// `dlopen` brought it in, and then breadth first in that library's dependencies.
pub struct LocalScope(Vec<u64>);

impl LocalScope {
    pub fn of(address: u64) -> Self {
        struct Node {
            place: u64,
            is_wanted: bool,
            names: Vec<Vec<u8>>,
            needs: Vec<Vec<u8>>,
        }
        let nodes = all(|dynamic| Node {
            place: dynamic.place,
            is_wanted: dynamic.module.rest_of_segment(address).is_some(),
            names: dynamic.names().map(Vec::from).collect(),
            needs: dynamic.needs().map(Vec::from).collect(),
        });
        let loader_of = |&index: &usize| {
            let names = &nodes[index].names;
            nodes[..index].iter().position(|node| node.needs.iter().any(|it| names.contains(it)))
        };
        let wanted = nodes.iter().position(|node| node.is_wanted);
        let mut order = Vec::from_iter(std::iter::successors(wanted, loader_of).last());
        let mut done = 0;
        while let Some(&index) = order.get(done) {
            for name in &nodes[index].needs {
                let needed = nodes.iter().position(|node| node.names.contains(name));
                order.extend(needed.filter(|needed| !order.contains(needed)));
            }
            done += 1;
        }
        Self(order.into_iter().map(|index| nodes[index].place).collect())
    }

    pub fn definition(&self, name: &CStr) -> Option<u64> {
        let look = |&place| modules::containing(place, |it| Dynamic::of(it)?.definition(name));
        self.0.iter().find_map(look)
    }
}
