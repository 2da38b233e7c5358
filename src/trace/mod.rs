//! The `.ghtrace` file, which `docs/trace-format.md` describes: writing it, and reading it at any
//! moment, also while it grows.

mod columns;
mod cursor;
mod frame;
mod integrity;
mod limits;
mod merge;
mod modeller;
mod output;
mod pipeline;
mod reader;
#[cfg(test)]
mod tests;
mod varint;
mod writer;

pub use cursor::Cursor;
pub use frame::{MAGIC, kind};
pub use integrity::Integrity;
pub use limits::{Limits, MAX_HEAPS};
pub use merge::merge;
pub use reader::Trace;
pub use writer::Writer;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a gpuheap-top trace")]
    NotATrace,
    #[error(
        "it has trace format {0}, and this gpuheap-top reads up to {max}; install a newer one",
        max = frame::VERSION
    )]
    NewerVersion(u32),
    #[error("the trace is damaged at byte {0}")]
    Damaged(u64),
    #[error("it has more than {limit} {what}, which is the limit")]
    TooLarge { what: &'static str, limit: usize },
}

pub type Result<T> = std::result::Result<T, Error>;
