//! The cubin format is undocumented, so nothing that the linker gives is used on trust.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::attributes::{self, by_function};
use super::cubin::{self, Cubin, Relocation, Section, Symbol};
use super::{Error, Result, text, wrapper};

/// Every kernel and variable is as it was, except that the heap is called through the wrapper.
pub fn same_program(original: &Cubin, linked: &Cubin) -> Result<()> {
    let indexes: HashMap<_, _> =
        linked.sections.iter().enumerate().map(|(index, section)| (section.name, index)).collect();
    let is_dropped = |name: &[u8]| !indexes.contains_key(&[b".text.", name].concat()[..]);
    let kernels: Vec<_> = original.symbols.iter().filter(|symbol| symbol.is_kernel()).collect();
    for (index, section) in original.sections.iter().enumerate() {
        let after = indexes.get(section.name).map(|&index| (index, &linked.sections[index]));
        // The linker may leave out a function that nothing refers to. Whatever referred to it would differ.

        let owner =
            section.name.splitn(4, |&byte| byte == b'.').nth(if section.is_code() { 2 } else { 3 });
        if after.is_none() && !section.is_kernel_shared() && owner.is_some_and(is_dropped) {
            continue;
        }
        let same = if section.is_code() || section.name.starts_with(b".nv.constant") {
            after.is_some_and(|(other, after)| {
                same_bytes(section, after)
                    && references(original, &original.relocations[index], 0)
                        == references(linked, &linked.relocations[other], 0)
            })
        } else if section.is_kernel_shared() {
            after.map_or(0, |(_, after)| after.header.size) == section.header.size
        } else if section.name.starts_with(b".nv.info.") {
            after.is_some_and(|(_, after)| demands(section) == demands(after))
        } else {
            true
        };
        require(same, "section", section.name)?;
    }
    let known: HashSet<_> = original.sections.iter().map(|section| section.name).collect();
    for section in linked.sections.iter().filter(|section| section.is_kernel_shared()) {
        require(section.header.size == 0 || known.contains(section.name), "section", section.name)?;
    }

    let both = |id| [original, linked].map(|cubin| by_function(cubin, id));
    let (registers, stacks) = (both(attributes::REGISTERS), both(attributes::STACK_SIZE));
    let still_kernels: HashMap<_, _> =
        linked.symbols.iter().map(|s| (s.name, s.is_kernel())).collect();
    for Symbol { name, .. } in kernels {
        require(still_kernels.get(name) == Some(&true) && !is_dropped(name), "kernel", name)?;
        require(registers[0].get(name) == registers[1].get(name), "the registers of", name)?;
        let [before, after] =
            stacks.each_ref().map(|stacks| stacks.get(name).copied().unwrap_or(0));
        let grown = after.checked_sub(before).is_some_and(|more| more <= wrapper::MAX_STACK);
        require(grown, "the stack of", name)?;
    }

    let after = variables(linked);
    for (variable, count) in variables(original) {
        require(after.get(&variable) == Some(&count), "variable", variable.name)?;
    }
    Ok(())
}

/// No heap call goes past the wrapper.
pub fn all_wrapped(linked: &Cubin) -> Result<()> {
    let core = linked.symbol(wrapper::CORE).and_then(|(_, symbol)| symbol.section());
    for (index, (section, relocations)) in
        linked.sections.iter().zip(&linked.relocations).enumerate()
    {
        let is_heap = |to: &Relocation| wrapper::is_import(&linked.symbols[to.symbol]);
        require(
            Some(index) == core || !relocations.iter().any(is_heap),
            "only some calls in",
            section.name,
        )?;
    }
    Ok(())
}

fn require(same: bool, what: &str, name: &[u8]) -> Result<()> {
    if same { Ok(()) } else { Err(Error::Changed(format!("{what} {}", text(name)))) }
}

/// Older cubins keep a function's barriers in its section's flags.
fn same_bytes(before: &Section, after: &Section) -> bool {
    let barriers = |section: &Section| section.header.flags >> 20 & 0x7f;
    before.data == after.data && barriers(before) == barriers(after)
}

type Reference<'a> = (u64, u32, &'a [u8], u64);

/// What the driver fills in as it loads, at offsets from `start`.
fn references<'a>(cubin: &Cubin<'a>, relocations: &[Relocation], start: u64) -> Vec<Reference<'a>> {
    let reference = |to: &Relocation| {
        let symbol = &cubin.symbols[to.symbol];
        let wrapped = wrapper::renamed(symbol.name).filter(|_| symbol.section().is_none());
        (to.offset - start, to.kind, wrapped.unwrap_or(symbol.name), to.addend)
    };
    let mut references: Vec<_> = relocations.iter().map(reference).collect();
    references.sort_unstable();
    references
}

/// A function's parameters, barriers, launch bounds and all else but its callees and its stack.
fn demands<'a>(info: &Section<'a>) -> Vec<(u8, &'a [u8])> {
    let demand = |(id, value): (u8, &'a [u8])| match id {
        attributes::EXTERNS | attributes::CALL_STACK_SIZE | attributes::READS_BLOCK_Z => None,
        // It starts with a symbol's index.
        attributes::PARAMETER_BANK => Some((id, value.get(4..).unwrap_or_default())),
        _ => Some((id, value)),
    };
    let mut demands: Vec<_> = attributes::parse(info.data).filter_map(demand).collect();
    demands.sort_unstable();
    demands
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Variable<'a> {
    name: &'a [u8],
    section: &'a [u8],
    /// Such as whether it is managed.
    flags: u8,
    size: u64,
    /// Only in a constant bank, where the code has it built in.
    offset: Option<u64>,
    value: Option<&'a [u8]>,
    references: Vec<Reference<'a>>,
}

/// With how many there are of each: the names of static ones need not differ.
fn variables<'a>(cubin: &Cubin<'a>) -> BTreeMap<Variable<'a>, usize> {
    let mut relocations = cubin.relocations.clone();
    relocations.iter_mut().for_each(|all| all.sort_unstable_by_key(|to| to.offset));
    let mut variables = BTreeMap::new();
    for symbol in cubin.symbols.iter().filter(|symbol| symbol.kind() == cubin::OBJECT) {
        let Some((section, all)) =
            symbol.section().and_then(|own| cubin.sections.get(own).zip(relocations.get(own)))
        else {
            continue;
        };
        let constant = section.name.starts_with(b".nv.constant");
        if !constant && !section.name.starts_with(b".nv.global") {
            continue;
        }
        let cubin::SymbolEntry { value: start, size, other: flags, .. } = symbol.entry;
        let up_to = |offset| all.partition_point(|to| to.offset < offset);
        let variable = Variable {
            name: symbol.name,
            section: section.name,
            flags,
            size,
            offset: constant.then_some(start),
            value: cubin.initial_value(symbol),
            references: references(
                cubin,
                &all[up_to(start)..up_to(start.saturating_add(size))],
                start,
            ),
        };
        *variables.entry(variable).or_default() += 1;
    }
    variables
}
