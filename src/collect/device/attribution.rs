//! From a call's return address to its kernel and line. Where several kernels remain, all are named.

use std::collections::BTreeMap;

use cpp_demangle::{DemangleOptions, Symbol};
use foldhash::HashMap;

use crate::collect::history::History;
use crate::event::{Definition, Frame, KernelId, KernelSetId, Language, StackId};
use crate::wire::device::{HeapFunction, KernelPlace, Origin};

/// Far more than any program has call sites; only overwritten records come near it.
const MAX_ANSWERS: usize = 1 << 20;

#[derive(Default)]
pub struct Attribution {
    /// By the origin of their calls.
    images: HashMap<Origin, Image>,
    answers: HashMap<(Origin, u32), (KernelSetId, StackId)>,
    stacks: HashMap<Vec<Frame>, StackId>,
}

#[derive(Default)]
struct Image {
    id: u32,
    functions: Vec<HeapFunction>,
    /// A function and one of its sites, by the low half of the return address.
    sites: HashMap<u32, (usize, usize)>,
    /// By index. Only those that have been launched, or that another kernel may launch.
    kernels: BTreeMap<u32, (KernelId, String)>,
}

impl Attribution {
    fn image(&mut self, id: u32) -> &mut Image {
        self.answers.clear();
        let image = self.images.entry(Origin::new(id, None)).or_default();
        if image.id != id {
            *image = Image { id, ..Image::default() };
        }
        image
    }

    pub fn add_kernel(&mut self, place: KernelPlace, id: KernelId, name: String) {
        self.image(place.image).kernels.insert(place.index, (id, name));
    }

    pub fn add_function(&mut self, image: u32, address: u64, function: HeapFunction) {
        let image = self.image(image);
        for (number, site) in function.sites.iter().enumerate() {
            image.sites.insert(
                (address as u32).wrapping_add(site.offset),
                (image.functions.len(), number),
            );
        }
        image.functions.push(function);
    }

    #[inline]
    pub fn find(
        &mut self,
        origin: Origin,
        return_address: u32,
        history: &mut History,
    ) -> (KernelSetId, StackId) {
        match self.answers.get(&(origin, return_address)) {
            Some(&answer) => answer,
            None => self.work_out(origin, return_address, history),
        }
    }

    #[cold]
    fn work_out(
        &mut self,
        origin: Origin,
        return_address: u32,
        history: &mut History,
    ) -> (KernelSetId, StackId) {
        let unknown = (KernelSetId::UNKNOWN, StackId::NONE);
        let Some(image) = self.images.get(&origin.image()) else { return unknown };
        let site = image
            .sites
            .get(&return_address)
            .map(|&(function, site)| (&image.functions[function], site));
        let mut kernels: Vec<_> = match site {
            Some((function, _)) => {
                let running = origin.kernel().filter(|running| function.kernels.contains(running));
                let possible = function
                    .kernels
                    .iter()
                    .filter(|&&index| running.is_none_or(|running| running == index));
                possible.filter_map(|index| image.kernels.get(index)).collect()
            }
            None => image.kernels.values().collect(),
        };
        kernels.sort_unstable();

        let frame =
            |function: String| Frame { language: Language::Device, function, ..Frame::default() };
        let mut frames = Vec::new();
        if let Some((function, site)) = site {
            let (file, line) = function.sites[site].line.clone().unzip();
            if line.is_some() || kernels.len() != 1 {
                frames.push(Frame { file, line, ..frame(demangle(&function.name)) });
            }
        }
        if let [(_, name)] = kernels[..]
            && frames.last().is_none_or(|frame| frame.function != *name)
        {
            frames.push(frame(name.clone()));
        }

        let ids: Vec<_> = kernels.iter().map(|(id, _)| *id).collect();
        let set = if ids.is_empty() { KernelSetId::UNKNOWN } else { history.kernel_set(ids) };
        let answer = (set, self.stack(frames, history));
        if self.answers.len() < MAX_ANSWERS {
            self.answers.insert((origin, return_address), answer);
        }
        answer
    }

    fn stack(&mut self, frames: Vec<Frame>, history: &mut History) -> StackId {
        if frames.is_empty() {
            return StackId::NONE;
        }
        *self.stacks.entry(frames).or_insert_with_key(|frames| {
            let (id, frames) = (
                history.stack(),
                frames.iter().map(|frame| history.frame(frame.clone())).collect(),
            );
            history.define(Definition::Stack(id, frames));
            id
        })
    }
}

/// Without parameter types, and without ABI tags, in which Numba writes a line of its settings.
pub fn demangle(name: &str) -> String {
    // With `-rdc`, a static function's name follows one that stands for its file.
    let prefixed =
        name.strip_prefix("__nv_static_").and_then(|rest| Some(&rest[rest.find("__Z")? + 1..]));
    let options = DemangleOptions::new().no_params().no_return_type();
    let symbol = Some(prefixed.unwrap_or(name))
        .filter(|name| name.starts_with("_Z"))
        .and_then(|name| Symbol::new(name).ok());
    let plain = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    let mut parts = plain.as_deref().unwrap_or(name).split("[abi:");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once(']')?.1))).collect()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_lose_their_parameters_and_keep_their_template_arguments() {
        assert_eq!(demangle("_Z4fillIfLi4EEvPT_i"), "fill<float, 4>");
        assert_eq!(demangle("__nv_static_26__1a2b3c4d_4_a_cu_5e6f7a8b__Z4growPPv"), "grow");
        assert_eq!(demangle("_ZN8__main__4sumsB2v1B4cw51E5ArrayIxE"), "__main__::sums");
        // As a mangled type, this would be `float`.
        assert_eq!(demangle("f"), "f");
    }
}
