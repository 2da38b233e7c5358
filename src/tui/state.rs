//! Everything that the user has chosen.

use std::ops::Range;

use foldhash::HashSet;

use super::filter::Filter;
use crate::event::{HeapId, Nanos};
use crate::model::Moment;

/// An enum whose values have names, and which a key steps through.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident $title:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { #[default] $($variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)* }
            }

            pub fn next(self) -> Self {
                Self::ALL[(self as usize + 1) % Self::ALL.len()]
            }
        }
    )*};
}

choices! {
    Screen {
        Overview "Overview", Map "Map", Buckets "Buckets", Latency "Latency",
        Sites "Sites", Kernels "Kernels", Findings "Findings", Log "Log",
    }
    MapView { Blocks "blocks", Traffic "over time", }
    Colouring { State "state", Site "site", Age "age", Bucket "bucket", Stream "stream", }
    Grouping { Call "call", Bucket "bucket", Kernel "kernel", }
    SitesView { Table "table", Tree "tree", Flame "flame graph", }
    /// What sites are sorted and sized by.
    Weight { Live "live", Peak "peak", Growth "growth", Calls "calls", }
    KernelOrder { HeapCalls "heap calls", Launches "launches", Shared "shared memory", Occupancy "occupancy", }
}

/// Where the time cursor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// After this many events.
    Position(u64),
    Time(Nanos),
    /// Follows a growing trace, and shows an ended process as it was before its teardown.
    End,
}

/// What a jump changes, and Esc restores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub screen: Screen,
    /// Until the user chooses, the view does: the first OOM or the peak, or the end when live.
    pub at: Option<Target>,
    /// Until the user chooses, the heap that matters most.
    pub heap: Option<HeapId>,
    /// The map's cursor. Until the user moves it, it is on the block that pins most.
    pub address: Option<u64>,
    /// The times that the map's scale is halved.
    pub zoom: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overlay {
    /// Scrolled by this many lines.
    Help(usize),
    Quit,
    Filter(String),
    GoTo(String),
}

/// The command under a live view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Running,
    Stopping,
    Exited(std::process::ExitStatus),
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub place: Place,
    pub trail: Vec<Place>,
    pub playing: bool,
    /// Doublings of real time; until the user chooses, one that suits the window.
    pub speed: Option<i32>,
    /// The zoomed part of the time axis.
    pub window: Option<Range<Nanos>>,
    pub filter: Filter,
    pub mark: Option<Moment>,
    pub overlay: Option<Overlay>,
    /// Takes the place of the key hints until the next key.
    pub toast: Option<String>,
    /// The last key stepped by an event, so that event is spelled out.
    pub stepped: bool,
    /// An address whose heap is being looked for.
    pub locating: Option<u64>,
    /// The selected row of each screen's two panes.
    pub rows: [[usize; 2]; Screen::ALL.len()],
    pub second_pane: bool,
    pub map_view: MapView,
    pub colouring: Colouring,
    pub grouping: Grouping,
    pub kernel_order: KernelOrder,
    pub sites: SitesState,
    /// The events over which a what-if was last asked for.
    pub what_if: Option<u64>,
}

/// Nodes are named by their paths' hashes, which hold from one moment to the next.
#[derive(Clone, Debug, Default)]
pub struct SitesState {
    pub view: SitesView,
    pub weight: Weight,
    /// The tree's nodes that are open or shut against their default.
    pub toggled: HashSet<u64>,
    pub flame_cursor: Option<u64>,
    pub flame_root: Option<u64>,
}

impl State {
    pub fn row(&self, pane: usize) -> usize {
        self.rows[self.place.screen as usize][pane]
    }

    pub fn pane(&self) -> usize {
        usize::from(self.second_pane)
    }

    pub fn select(&mut self, row: usize) {
        self.rows[self.place.screen as usize][self.pane()] = row;
    }

    pub fn open(&mut self, screen: Screen) {
        (self.place.screen, self.second_pane) = (screen, false);
    }

    pub fn seek(&mut self, target: Target) {
        (self.place.at, self.playing) = (Some(target), false);
    }

    /// Goes somewhere that Esc comes back from.
    pub fn jump(&mut self, to: Place) {
        self.trail.push(self.place);
        (self.place, self.playing, self.second_pane) = (to, false, false);
    }
}
