//! Names addresses from their modules' files, so that the process may be gone or the library unloaded.
//! It has a thread of its own: a large library takes longer to read than the rings take to fill.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use foldhash::HashMap;

use crate::event::Frame;
use crate::model::site;
use crate::wire::stacks::ModuleFile;

/// Templates make names of many kilobytes, whose start says enough.
const MAX_NAME: usize = 240;

#[derive(Clone)]
pub struct Address {
    pub module: Arc<ModuleFile>,
    pub address: u64,
}

pub struct Resolver {
    questions: Sender<Address>,
    answers: Receiver<Vec<Frame>>,
}

impl Resolver {
    pub fn start() -> Self {
        let ((questions, asked), (answer, answers)) = (channel::<Address>(), channel());
        // Without the thread there are no answers, and frames go by their offsets.
        let _ = std::thread::Builder::new().name("symbols".into()).spawn(move || {
            let mut readers = HashMap::default();
            asked.into_iter().try_for_each(|address| {
                let reader =
                    readers.entry(address.module.clone()).or_insert_with(|| Reader::open(&address));
                let frames = reader.as_ref().and_then(|reader| reader.frames(&address));
                answer.send(frames.unwrap_or_else(|| vec![address.unnamed()]))
            })
        });
        Self { questions, answers }
    }

    pub fn ask(&self, address: Address) {
        let _ = self.questions.send(address);
    }

    /// Answers come in the order of the questions, each with its innermost frame first.
    pub fn answer(&self, deadline: Instant) -> Option<Vec<Frame>> {
        self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
    }
}

impl Address {
    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.module.path))
    }

    pub fn unnamed(&self) -> Frame {
        let name = self.path().file_name().unwrap_or_default().display();
        let library = Some(self.path().display().to_string());
        Frame { function: format!("{name}+{:#x}", self.address), library, ..Frame::default() }
    }
}

/// One for each module, since two modules may have had the same path.
struct Reader {
    symbolizer: Symbolizer,
    source: Source<'static>,
}

impl Reader {
    /// `None` if the file has gone or been rebuilt since it was loaded.
    fn open(first: &Address) -> Option<Self> {
        let path = first.path();
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let is_there = |(offset, note): &(u64, Vec<u8>)| {
            let mut found = vec![0; note.len()];
            file.read_exact_at(&mut found, *offset).is_ok() && found == *note
        };
        first.module.notes.iter().all(is_there).then(|| {
            // Nobody asks for lines of the C library or the interpreter, and they are slow to read.
            let debug_syms = !site::is_runtime(&first.unnamed());
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(path) });
            Self { symbolizer: Symbolizer::builder().enable_auto_reload(false).build(), source }
        })
    }

    fn frames(&self, address: &Address) -> Option<Vec<Frame>> {
        let input = Input::VirtOffset(address.address);
        let symbol = self.symbolizer.symbolize_single(&self.source, input).ok()?.into_sym()?;
        let frame = |name: &str, code: Option<&CodeInfo>| Frame {
            function: site::qualified_name(name).chars().take(MAX_NAME).collect(),
            file: code.map(|code| code.to_path().display().to_string()),
            line: code.and_then(|code| code.line),
            ..address.unnamed()
        };
        let inlined = symbol.inlined.iter().rev();
        let inlined = inlined.map(|inlined| frame(&inlined.name, inlined.code_info.as_ref()));
        Some(inlined.chain([frame(&symbol.name, symbol.code_info.as_deref())]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_gone_or_rebuilt_is_not_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"....build id").unwrap();
        let loaded = |note: &[u8], path: &Path| {
            let (path, notes) = (path.as_os_str().as_bytes().into(), vec![(4, note.into())]);
            Address { module: Arc::new(ModuleFile { path, notes }), address: 0x10 }
        };
        assert!(Reader::open(&loaded(b"build id", file.path())).is_some());
        assert!(Reader::open(&loaded(b"older id", file.path())).is_none());

        let resolver = Resolver::start();
        resolver.ask(loaded(b"", Path::new("/nowhere/libgone.so")));
        assert_eq!(resolver.answers.recv().unwrap()[0].function, "libgone.so+0x10");
    }
}
