//! The strings that mean something in a snapshot, and a dict's values by them.

use super::tables::{Item, Node};

macro_rules! words {
    ($($variant:ident $($text:literal)|+,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Word { $($variant,)* }

        impl Word {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn find(text: &str) -> Option<Self> {
                match text {
                    $($($text)|+ => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

words! {
    Segments "segments",
    DeviceTraces "device_traces",
    AllocatorSettings "allocator_settings",
    ExternalAnnotations "external_annotations",

    Device "device",
    Address "address" | "addr",
    TotalSize "total_size",
    Stream "stream",
    SegmentType "segment_type",
    Pool "segment_pool_id" | "pool_id",
    IsExpandable "is_expandable",
    Blocks "blocks",
    Size "size",
    RequestedSize "requested_size",
    State "state",
    History "history",
    RealSize "real_size",
    Frames "frames",
    Name "name",
    Filename "filename",
    Line "line",
    Action "action",
    TimeUs "time_us",
    DeviceFree "device_free",
    Stage "stage",

    Conf "PYTORCH_CUDA_ALLOC_CONF" | "PYTORCH_ALLOC_CONF",
    MaxSplitSize "max_split_size",
    GcThreshold "garbage_collection_threshold",
    ExpandableSegments "expandable_segments",
    Divisions "roundup_power2_divisions",
    // The first key of the divisions, which are by size in MiB.
    OneMib "1",

    Small "small",
    Pending "active_pending_free" | "active_awaiting_free",
    Inactive "inactive",
    Start "START",
    Alloc "alloc",
    FreeRequested "free_requested",
    FreeCompleted "free_completed" | "free",
    SegmentAlloc "segment_alloc",
    SegmentFree "segment_free",
    SegmentMap "segment_map",
    SegmentUnmap "segment_unmap",
    Oom "oom",
    Snapshot "snapshot",
}

/// A dict whose known keys can be looked up in constant time.
pub struct Fields<'a> {
    items: &'a [Item],
    /// Where each word's value is in `items`; zero, which is a key's place, for none.
    places: [u32; Word::ALL.len()],
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn new(items: &'a [Item]) -> Self {
        let mut places = [0; Word::ALL.len()];
        for (key, place) in items.iter().step_by(2).zip((1..).step_by(2)) {
            if let Item::Node(Node::Text(_, Some(word))) = key {
                places[*word as usize] = place;
            }
        }
        Self { items, places }
    }

    pub fn has(&self, key: Word) -> bool {
        self.places[key as usize] != 0
    }

    pub fn get(&self, key: Word) -> Item {
        if self.has(key) { self.items[self.places[key as usize] as usize] } else { Item::None }
    }

    pub fn number(&self, key: Word) -> Option<u64> {
        if let Item::Int(number) = self.get(key) { Some(number as u64) } else { None }
    }

    pub fn node(&self, key: Word) -> Node {
        if let Item::Node(node) = self.get(key) { node } else { Node::Other }
    }

    pub fn word(&self, key: Word) -> Option<Word> {
        if let Node::Text(_, word) = self.node(key) { word } else { None }
    }
}
