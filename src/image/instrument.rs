//! Joins a program with the wrapper: by its machine code if that comes out unchanged, else by its PTX.

use std::borrow::Cow;

use super::attributes::{self, by_function};
use super::calls::CallGraph;
use super::cubin::{self, Cubin};
use super::fatbin::{Entry, Kind};
use super::sites::{HeapKernel, Sites};
use super::{Error, Program, Result, check, ptx, registers, relink, wrapper};
use crate::wire::device::HeapFunction;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Cubin(Vec<u8>),
    /// The program's own, without a final NUL.
    Ptx(Vec<u8>),
    /// PTX too, to be compiled within this many registers.
    Wrapper(Vec<u8>, u32),
}

/// The driver, or the toolkit in its place.
pub trait Linker {
    /// Gives a cubin, or says why not.
    fn link(&mut self, inputs: &[Input]) -> std::result::Result<Vec<u8>, String>;

    /// The registers that each of these kernels gets when the original image is loaded as it is.
    fn original_registers(&mut self, kernels: &[&[u8]]) -> Option<Vec<u32>>;
}

/// An image to load in place of the program's.
#[derive(Clone, Debug)]
pub struct Instrumented {
    pub id: u32,
    pub cubin: Vec<u8>,
    /// What its code and variables take on a device.
    pub loaded_size: u64,
    /// In the order of their places in the link.
    pub functions: Vec<HeapFunction>,
    pub kernels: Vec<HeapKernel>,
    /// It uses dynamic parallelism, so any of its kernels may lead to any other.
    pub launches_kernels: bool,
}

impl Program<'_> {
    /// None if no kernel turns out to reach the heap.
    pub fn instrument(&self, id: u32, linker: &mut impl Linker) -> Result<Option<Instrumented>> {
        match instrument(&self.units, id, linker) {
            Err(_) if !self.fallback.is_empty() => instrument(&self.fallback, id, linker),
            outcome => outcome,
        }
    }
}

fn instrument(units: &[Entry], id: u32, linker: &mut impl Linker) -> Result<Option<Instrumented>> {
    let codes: Vec<Cow<[u8]>> = units.iter().map(Entry::unpack).collect::<Result<_>>()?;
    let (mut inputs, mut imports, mut functions, mut finished) = (Vec::new(), Vec::new(), 0, None);
    for (unit, code) in units.iter().zip(&codes) {
        if unit.kind == Kind::Ptx {
            functions += ptx::functions(code);
            imports.extend(ptx::imports(code));
            inputs.push(Input::Ptx(ptx::renamed(code)));
            continue;
        }
        let cubin = Cubin::parse(code)?;
        let callers = CallGraph::new(&cubin).heap_callers.len();
        if cubin.has_second_copy() && callers > 0 {
            return Err(Error::NeedsPtx);
        }
        functions += callers;
        imports.extend(cubin.symbols.iter().filter(|s| wrapper::is_import(s)).map(|s| s.name));
        inputs.push(Input::Cubin(relink::linkable(&cubin)?));
        finished = Some(cubin).filter(|cubin| cubin.header.kind != cubin::RELOCATABLE);
    }
    inputs.push(Input::Wrapper(wrapper::ptx(functions, &imports), wrapper::REGISTERS));

    let mut bytes = linker.link(&inputs).map_err(Error::Linker)?;
    bytes = match &finished {
        Some(original) => relink::loadable(&Cubin::parse(&bytes)?, original),
        None => registers::keep_block_sizes(bytes, inputs, linker)?,
    };
    let linked = Cubin::parse(&bytes)?;
    if let Some(original) = &finished {
        check::same_program(original, &linked)?;
    }
    check::all_wrapped(&linked)?;

    let graph = CallGraph::new(&linked);
    let Sites { mut kernels, functions, symbols } = Sites::new(&linked, &graph);
    if linked.symbol(wrapper::CORE).is_none() {
        return Ok(None);
    } else if functions.is_empty() {
        return Err(Error::Unreadable("call graph"));
    }
    set_added_stack(&mut kernels, finished.as_ref(), &linked);
    Ok(Some(Instrumented {
        id,
        cubin: relink::labelled(&linked, id, &symbols).ok_or(Error::Unreadable("wrapper"))?,
        loaded_size: linked.loaded_size(),
        functions,
        kernels,
        launches_kernels: graph.launches_kernels,
    }))
}

fn set_added_stack(kernels: &mut [HeapKernel], original: Option<&Cubin>, linked: &Cubin) {
    let frames = by_function(linked, attributes::FRAME_SIZE);
    let frame = |name| frames.get(name).copied().unwrap_or(0);
    let entry = wrapper::CALLS.iter().map(|(_, name)| frame(*name)).max().unwrap_or(0);
    let before = original.map(|original| by_function(original, attributes::STACK_SIZE));
    let after = by_function(linked, attributes::STACK_SIZE);
    for kernel in kernels {
        let name = kernel.name.as_bytes();
        kernel.added_stack =
            match (before.as_ref().and_then(|before| before.get(name)), after.get(name)) {
                (Some(before), Some(after)) => after - before,
                _ => entry.saturating_add(frame(wrapper::CORE)),
            };
    }
}
