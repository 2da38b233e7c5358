//! Who calls whom in a cubin. A function is known by the index of the section that holds its code.

use std::collections::BTreeSet;

use super::cubin::{Cubin, Symbol};
use super::{read_all, wrapper};

// `.nv.callgraph` is pairs of symbols, in lists that each start with zero and one of these.
const DIRECT_CALLS: i32 = -1;
const ADDRESS_TAKEN: i32 = -2;
const INDIRECT_CALLERS: i32 = -3;

pub struct CallGraph {
    /// By callee. One more, the last, stands for whatever is called through a pointer.
    callers: Vec<Vec<usize>>,
    kernels: Vec<bool>,
    /// The functions that call the heap, or the wrapper in its place.
    pub heap_callers: BTreeSet<usize>,
    /// It uses dynamic parallelism, so a kernel may run that the host never launched.
    pub launches_kernels: bool,
}

impl CallGraph {
    pub fn new(cubin: &Cubin) -> Self {
        let pointer = cubin.sections.len();
        let home = |symbol: &Symbol| symbol.section().filter(|&section| section < pointer);
        let launcher = |symbol: &Symbol| {
            symbol.section().is_none()
                && symbol.name.windows(b"LaunchDevice".len()).any(|part| part == b"LaunchDevice")
        };
        let mut graph = Self {
            callers: vec![Vec::new(); pointer + 1],
            kernels: vec![false; pointer + 1],
            heap_callers: BTreeSet::new(),
            launches_kernels: cubin.symbols.iter().any(launcher),
        };
        for section in cubin.symbols.iter().filter(|symbol| symbol.is_kernel()).filter_map(home) {
            graph.kernels[section] = true;
        }

        let data = cubin.section(b".nv.callgraph").map_or(&[][..], |(_, section)| section.data);
        let symbol = |index: i32| cubin.symbols.get(index as usize);
        let mut list = DIRECT_CALLS;
        for [first, second] in read_all::<[i32; 2]>(data) {
            let Some((function, own)) = symbol(first).and_then(|own| Some((home(own)?, own)))
            else {
                list = if first == 0 { second } else { list };
                continue;
            };
            match (list, symbol(second)) {
                (DIRECT_CALLS, Some(callee)) if is_heap(callee) && own.name != wrapper::CORE => {
                    graph.heap_callers.insert(function);
                }
                (DIRECT_CALLS, Some(callee)) => {
                    home(callee).inspect(|&callee| graph.callers[callee].push(function));
                }
                (ADDRESS_TAKEN, _) => graph.callers[function].push(pointer),
                (INDIRECT_CALLERS, _) => graph.callers[pointer].push(function),
                _ => {}
            }
        }
        graph
    }

    /// The kernels whose own threads can run any of these functions.
    pub fn kernels_reaching(&self, functions: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let (mut waiting, mut seen) = (Vec::from_iter(functions), BTreeSet::new());
        while let Some(function) = waiting.pop() {
            if seen.insert(function) && !self.kernels[function] {
                waiting.extend(&self.callers[function]);
            }
        }
        seen.retain(|&function| self.kernels[function]);
        seen
    }
}

fn is_heap(callee: &Symbol) -> bool {
    wrapper::is_entry(callee.name) || wrapper::is_import(callee)
}
