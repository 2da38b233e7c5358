//! Where CPython keeps what a stack needs: offsets in bytes, from each version's headers, for the
//! usual build with the GIL.

#[derive(Clone, Copy)]
pub struct Layout {
    /// In a thread's state.
    pub top_frame: u64,
    /// In the `_PyCFrame` that `top_frame` leads to, where there is one.
    pub in_c_frame: Option<u64>,

    pub previous: u64,
    pub code: u64,
    pub position: Position,
    /// The byte that tells the interpreter's own entry frames from the program's.
    pub owner: Option<u64>,

    pub name: u64,
    pub file: u64,
    pub identity: Identity,

    /// The text of a compact string, if it is ASCII and if it is not.
    pub text: (u64, u64),
}

/// How a frame tells its instruction.
#[derive(Clone, Copy)]
pub enum Position {
    Index { at: u64 },
    Pointer { at: u64, instructions: u64 },
}

/// What tells a code object from an earlier one at the same address.
#[derive(Clone, Copy)]
pub enum Identity {
    Version { at: u64 },
    Contents { first_line: u64, line_table: u64 },
}

pub const TYPE: u64 = 8;
/// Of strings and bytes.
pub const LENGTH: u64 = 16;
pub const STRING_HASH: u64 = 24;
pub const STRING_STATE: u64 = 32;
pub const BYTES_DATA: u64 = 32;
/// Owners from this one on are the interpreter.
pub const FIRST_INTERNAL_OWNER: u8 = 3;

const V3_10: Layout = Layout {
    top_frame: 24,
    in_c_frame: None,
    previous: 24,
    code: 32,
    position: Position::Index { at: 96 },
    owner: None,
    name: 112,
    file: 104,
    identity: Identity::Contents { first_line: 40, line_table: 120 },
    text: (48, 72),
};

const V3_11: Layout = Layout {
    top_frame: 56,
    in_c_frame: Some(8),
    previous: 48,
    position: Position::Pointer { at: 56, instructions: 184 },
    name: 128,
    file: 112,
    identity: Identity::Contents { first_line: 72, line_table: 136 },
    ..V3_10
};

const V3_12: Layout = Layout {
    in_c_frame: Some(0),
    previous: 8,
    code: 0,
    position: Position::Pointer { at: 56, instructions: 192 },
    owner: Some(70),
    identity: Identity::Version { at: 92 },
    text: (40, 56),
    ..V3_11
};

const V3_13: Layout = Layout {
    top_frame: 72,
    in_c_frame: None,
    position: Position::Pointer { at: 56, instructions: 200 },
    ..V3_12
};

const V3_14: Layout =
    Layout { position: Position::Pointer { at: 56, instructions: 208 }, owner: Some(74), ..V3_13 };

/// `version` is as `Py_GetVersion` gives it.
pub fn of(version: &str) -> Option<Layout> {
    match version.strip_prefix("3.")?.split('.').next()? {
        "10" => Some(V3_10),
        "11" => Some(V3_11),
        "12" => Some(V3_12),
        "13" => Some(V3_13),
        "14" => Some(V3_14),
        _ => None,
    }
}
