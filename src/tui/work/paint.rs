//! What a piece of a picture stands for. The theme decides how that looks.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Paint {
    #[default]
    Nothing,
    Used,
    Pending,
    Stranded,
    Idle,
    /// Free, where the source cannot tell stranded from idle, or blocks are coloured otherwise.
    Free,
    /// A slab of a pool whose inside is not visible.
    Opaque,
    /// Memory of which nothing is known.
    Unknown,
    /// Held outside any heap. The number tells neighbours apart.
    Overhead(u8),
    /// A block that the filter leaves out.
    Muted,
    Selected,
    /// One of [`Paint::CATEGORIES`] unordered kinds; any higher number is "the rest".
    Category(u8),
    /// One of [`Paint::STEPS`] ordered ones.
    Step(u8),
}

impl Paint {
    pub const CATEGORIES: u8 = 7;
    pub const STEPS: u8 = 6;
}

/// A paint, in the second of two shades where neighbours must be told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ink {
    pub paint: Paint,
    pub shaded: bool,
}

impl From<Paint> for Ink {
    fn from(paint: Paint) -> Self {
        Self { paint, shaded: false }
    }
}

/// A character cell in two parts: left and right, or lower and upper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split {
    pub first: Ink,
    pub second: Ink,
    /// The eighths that `first` takes.
    pub eighths: u8,
}

impl Split {
    pub fn whole(ink: impl Into<Ink>) -> Self {
        let ink = ink.into();
        Self { first: ink, second: ink, eighths: 8 }
    }
}

pub type Legend = Vec<(Paint, String)>;
