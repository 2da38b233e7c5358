//! How to get from a frame to its caller's, from the unwind tables as they lie in memory.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow,
    X86_64,
};

use crate::agent::loader::modules::{self, Module};
use crate::agent::table::Table;

/// Where the caller's stack pointer is. The return address lies just below it.
///
/// ```text
///  bits  0-7                               8-26                  27
///        words below it that rbp is saved  words above the base  the base is rbp, not rsp
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rule(u32);

impl Rule {
    const FROM_FRAME_POINTER: u32 = 1 << 27;
    /// It leads nowhere, which ends the walk.
    const OUTERMOST: Self = Self(0);
    /// The guess for code without tables.
    const FRAME_POINTER: Self = Self(Self::FROM_FRAME_POINTER | 2 << 8 | 2);

    #[inline]
    pub fn at(address: u64, epoch: u64) -> Self {
        static RULES: Table<{ 1 << 13 }> = Table::new();
        let hash = FixedState::with_seed(epoch).hash_one(address);
        Self(RULES.get(hash).unwrap_or_else(|| {
            let rule = Self::look_up(address).0;
            RULES.insert(hash, rule);
            rule
        }))
    }

    #[inline]
    pub fn caller_stack(self, stack: u64, frame: u64) -> u64 {
        let base = if self.0 & Self::FROM_FRAME_POINTER == 0 { stack } else { frame };
        base.wrapping_add(u64::from((self.0 & !Self::FROM_FRAME_POINTER) >> 8) * 8)
    }

    /// In bytes below the caller's stack pointer.
    #[inline]
    pub fn saved_frame_pointer(self) -> Option<u64> {
        Some(u64::from(self.0 as u8) * 8).filter(|&offset| offset != 0)
    }

    #[cold]
    #[inline(never)]
    fn look_up(address: u64) -> Self {
        let rule = modules::containing(address, |module| {
            let Function { tables, bases, entry } = Function::find(&module, address)?;
            let mut context = Box::new(UnwindContext::<usize, SmallStorage>::new_in());
            Self::from_row(
                entry.unwind_info_for_address(&tables, &bases, &mut context, address).ok()?,
            )
        });
        rule.unwrap_or(Self::FRAME_POINTER)
    }

    fn from_row(row: &UnwindTableRow<usize, SmallStorage>) -> Option<Self> {
        let words = |bytes: i64, bits: u32| {
            u32::try_from(bytes / 8).ok().filter(|words| bytes % 8 == 0 && words >> bits == 0)
        };
        match row.register(X86_64::RA) {
            None | Some(RegisterRule::Undefined) => return Some(Self::OUTERMOST),
            Some(RegisterRule::Offset(-8)) => {}
            Some(_) => return None,
        }
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let base = match register {
            X86_64::RSP => 0,
            X86_64::RBP => Self::FROM_FRAME_POINTER,
            _ => return None,
        };
        let saved = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => words(offset.checked_neg()?, 8)?,
            _ => 0,
        };
        Some(Self(base | words(offset, 19)? << 8 | saved))
    }
}

/// The code of the function that has an address.
pub fn function_at(address: u64) -> Option<Range<u64>> {
    modules::containing(address, |module| {
        let entry = Function::find(&module, address)?.entry;
        Some(entry.initial_address()..entry.end_address())
    })
}

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

struct Function<'a> {
    tables: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    entry: FrameDescriptionEntry<Bytes<'a>>,
}

impl<'a> Function<'a> {
    fn find(module: &Module<'a>, address: u64) -> Option<Self> {
        let index_at = module.segments(libc::PT_GNU_EH_FRAME).next()?.1.start;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_at);
        let index = EhFrameHdr::new(module.rest_of_segment(index_at)?, LittleEndian);
        let index = index.parse(&bases, 8).ok()?;
        let tables_at = index.eh_frame_ptr().direct().ok()?;
        let tables = EhFrame::new(module.rest_of_segment(tables_at)?, LittleEndian);
        let bases = bases.set_eh_frame(tables_at);
        let entry =
            index.table()?.fde_for_address(&tables, &bases, address, EhFrame::cie_from_offset);
        Some(Self { entry: entry.ok()?, tables, bases })
    }
}

/// The default has room for any architecture's registers, which a small thread's stack has not.
struct SmallStorage;

impl UnwindContextStorage<usize> for SmallStorage {
    type Rules = [(Register, RegisterRule<usize>); 12];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}
