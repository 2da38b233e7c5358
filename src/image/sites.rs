//! Where a linked cubin calls the wrapper, and from which kernels.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::calls::CallGraph;
use super::cubin::{Cubin, FUNCTION};
use super::lines::Lines;
use super::{attributes, read, read_all, text, wrapper};
use crate::wire::device::{HeapFunction, Site};

const INSTRUCTION: u64 = 16;

/// A kernel whose threads may call the heap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeapKernel {
    /// Mangled.
    pub name: String,
    pub lines: BTreeSet<(String, u32)>,
    /// Some of its calls lie in a function that other kernels reach too.
    pub shares_calls: bool,
    /// The wrapper's part of its local memory.
    pub added_stack: u32,
}

#[derive(Default)]
pub struct Sites {
    pub kernels: Vec<HeapKernel>,
    pub functions: Vec<HeapFunction>,
    /// The index of each function's symbol.
    pub symbols: Vec<usize>,
}

impl Sites {
    pub fn new(cubin: &Cubin, graph: &CallGraph) -> Self {
        let (mut sites, lines) = (Self::default(), Lines::new(cubin));
        // A kernel that was compiled whole has its callees in its own section, after its own code.
        let mut starts = BTreeMap::new();
        for (index, symbol) in
            cubin.symbols.iter().enumerate().filter(|(_, s)| s.kind() == FUNCTION)
        {
            starts.insert((symbol.section().unwrap_or(0), symbol.entry.value), index);
        }
        let infos = attributes::by_section(cubin);
        let others = other_imports(cubin);
        let mut indexes = HashMap::default();

        for &section in &graph.heap_callers {
            let Some(&symbol) = starts.get(&(section, 0)) else { continue };
            let direct = cubin.relocations[section].iter();
            let direct = direct.filter(|to| wrapper::is_entry(cubin.symbols[to.symbol].name));
            let indirect = attributes::parse(infos.get(&section).unwrap_or(&&[][..]))
                .filter(|&(id, _)| id == attributes::SYSCALL_OFFSETS)
                .flat_map(|(_, offsets)| read_all::<u32>(offsets).map(u64::from))
                .filter(|&call| {
                    bank_slot(cubin.sections[section].data, call)
                        .is_none_or(|slot| !others.contains(&slot))
                });
            let calls: BTreeSet<_> = direct.map(|to| to.offset).chain(indirect).collect();
            let site = |call: u64| {
                let start =
                    starts.range(..=(section, call)).next_back().map_or(0, |(place, _)| place.1);
                Site {
                    offset: call.wrapping_add(INSTRUCTION) as u32,
                    line: lines.find(section, start, call),
                }
            };
            let mut function = HeapFunction {
                name: text(cubin.symbols[symbol].name),
                kernels: Vec::new(),
                sites: calls.into_iter().map(site).collect(),
            };

            let reaching = graph.kernels_reaching([section]);
            for &symbol in reaching.iter().filter_map(|&kernel| starts.get(&(kernel, 0))) {
                let index = *indexes.entry(symbol).or_insert_with(|| {
                    sites.kernels.push(HeapKernel {
                        name: text(cubin.symbols[symbol].name),
                        ..HeapKernel::default()
                    });
                    sites.kernels.len() - 1
                });
                sites.kernels[index]
                    .lines
                    .extend(function.sites.iter().filter_map(|site| site.line.clone()));
                sites.kernels[index].shares_calls |= reaching.len() > 1;
                function.kernels.push(index as u32);
            }
            sites.functions.push(function);
            sites.symbols.push(symbol);
        }
        sites
    }
}

/// The slots of constant bank 4 that hold the driver's other functions, such as `printf`'s.
fn other_imports(cubin: &Cubin) -> BTreeSet<u64> {
    let slots =
        cubin.section(b".nv.constant4").map_or(&[][..], |(index, _)| &cubin.relocations[index]);
    slots
        .iter()
        .filter(|to| cubin.symbols[to.symbol].section().is_none())
        .map(|to| to.offset)
        .collect()
}

/// The slot of constant bank 4 that a call goes through, if the code before it is the usual
/// `MOV index, slot` ... `LDC target, c[4][index]` ... `CALL target`.
fn bank_slot(code: &[u8], call: u64) -> Option<u64> {
    const LOAD_CONSTANT: u64 = 0xb82;
    const MOVE_NUMBER: u64 = 0x802;
    const REACH: u64 = 256;
    let (source, destination) = (|word: u64| word >> 24 & 0xff, |word: u64| word >> 16 & 0xff);
    let mut backwards = (0..REACH)
        .map_while(|back| read::<u64>(code, call.checked_sub(back * INSTRUCTION)? as usize));
    let target = source(backwards.next()?);
    let mut writer = |opcode, register| {
        backwards.find(|&word| word & 0xfff == opcode && destination(word) == register)
    };
    let load = writer(LOAD_CONSTANT, target)?;
    Some(writer(MOVE_NUMBER, source(load))? >> 32)
}
