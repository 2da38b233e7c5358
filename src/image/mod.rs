//! GPU code as programs hand it to the driver (fatbins, cubins and PTX), and how its heap calls are
//! sent through a wrapper that records them. Nothing here calls CUDA: a [`Linker`] is handed in.

mod attributes;
mod calls;
mod check;
mod cubin;
mod fatbin;
mod instrument;
mod lines;
mod program;
mod ptx;
mod registers;
mod relink;
mod sites;
#[cfg(test)]
mod tests;
mod wrapper;

pub use fatbin::Arch;
pub use instrument::{Input, Instrumented, Linker};
pub use program::{Image, Program, Target};
pub use sites::HeapKernel;

/// The most that an image, or what it unpacks to, may take.
pub const MAX_SIZE: usize = 1 << 30;

/// Why an image is loaded as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its {0} cannot be read")]
    Unreadable(&'static str),
    #[error("it is larger than 1 GiB")]
    TooLarge,
    #[error("machine code for sm_100 and later cannot be relinked; embed its PTX too")]
    NeedsPtx,
    #[error("the driver's linker refused it: {0}")]
    Linker(String),
    #[error("relinking would change {0}")]
    Changed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// The `T` at an offset, if it lies within the bytes.
fn read<T: bytemuck::Pod>(bytes: &[u8], offset: usize) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(bytes.get(offset..)?.get(..size_of::<T>())?))
}

/// The whole `T`s in the bytes.
fn read_all<T: bytemuck::Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}
