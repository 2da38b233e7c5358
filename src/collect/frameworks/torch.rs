//! PyTorch's caching allocator: one heap for each device.

use foldhash::HashMap;

use crate::collect::history::Turn;
use crate::event::{
    Action, Alloc, Api, Certainty, Definition, Fact, Failure, Free, HeapId, HeapInfo, HeapKind,
    Layout, Region, Setting,
};
use crate::wire::Record;
use crate::wire::frameworks::Kind;

const MIB: u64 = 1 << 20;
/// Both a segment and a page of the small pool, and less than any of the large one.
const SMALL: u64 = 2 * MIB;
const LARGE_PAGE: u64 = 20 * MIB;

#[derive(Default)]
pub struct Torch {
    /// By ordinal.
    devices: Vec<Option<Device>>,
    /// Private pools are numbered from one, in the order of their first segments.
    pools: HashMap<(u64, u64), u64>,
    large_page: Option<u64>,
}

struct Device {
    heap: HeapId,
    /// Only the scalar hook speaks of it, so it has a size and no regions.
    bare: bool,
    reserved: u64,
    cap: Option<u64>,
    /// Tells where a run of evictions starts.
    latest: Kind,
}

impl Torch {
    pub fn configure(&mut self, value: String, turn: &mut Turn) {
        let mut options = value.split(',').filter_map(|option| option.split_once(':'));
        if let Some((_, size)) = options.rfind(|(name, _)| name.trim() == "large_segment_size_mb") {
            self.large_page =
                size.trim().parse::<u64>().ok().and_then(|size| size.checked_mul(MIB));
        }
        let (process, name) = (turn.process, "PYTORCH_CUDA_ALLOC_CONF".into());
        turn.history.define(Definition::Setting(Setting { process, name, value }));
    }

    #[inline]
    pub fn record(&mut self, kind: Kind, record: &Record, turn: &mut Turn) {
        let Record { time, address, size, owner: stream, detail, .. } = *record;
        let ordinal = usize::from(record.result as u8);
        if self.devices.len() <= ordinal {
            self.devices.resize_with(ordinal + 1, || None);
        }
        let device = self.devices[ordinal].get_or_insert_with(|| Device::new(kind, ordinal, turn));
        let (heap, key) = (device.heap, address);
        if device.bare && std::mem::replace(&mut device.reserved, detail) != detail {
            turn.event(time, Fact::Reserved { heap, bytes: detail });
        }
        let previous = match kind {
            Kind::Cap | Kind::Reusable => device.latest,
            _ => std::mem::replace(&mut device.latest, kind),
        };
        let action: Action = match kind {
            Kind::Tensor | Kind::BareTensor | Kind::FirstTensor => {
                if kind == Kind::FirstTensor && detail > device.reserved {
                    // Its segment went unseen, but a new segment's first block lies at its start.
                    let size = detail - std::mem::replace(&mut device.reserved, detail);
                    let region =
                        Region { start: address, size, small: size == SMALL, ..Region::default() };
                    turn.event(time, Fact::RegionAdded { heap, region });
                }
                let requested = if kind == Kind::Tensor { detail } else { size };
                let call = turn.call(Api::Alloc, record, None);
                Action::Alloc(Alloc {
                    heap,
                    key,
                    handle: false,
                    requested,
                    used: size,
                    stream,
                    call,
                })
            }
            Kind::Free | Kind::PendingFree => {
                let (pending, call) =
                    (kind == Kind::PendingFree, turn.call(Api::Free, record, None));
                Action::Free(Free { heap, key, pending, call })
            }
            Kind::Reusable => Action::Reusable { heap, key },
            Kind::Segment | Kind::Pages => {
                device.reserved = device.reserved.saturating_add(size);
                let small = size == SMALL;
                let page = match kind {
                    Kind::Pages if small => SMALL,
                    Kind::Pages => self.large_page.unwrap_or(LARGE_PAGE),
                    _ => 0,
                };
                let pool = match ((detail, record.duration), self.pools.len() as u64 + 1) {
                    ((0, 0), _) => 0,
                    (id, next) => *self.pools.entry(id).or_insert(next),
                };
                let region = Region { start: address, size, page, stream, pool, small };
                Fact::RegionAdded { heap, region }.into()
            }
            Kind::Returned | Kind::Evicted => {
                if kind == Kind::Evicted && previous != Kind::Evicted {
                    turn.event(time, Fact::Squeezed { heap });
                }
                device.reserved = device.reserved.saturating_sub(size);
                Fact::RegionRemoved { heap, start: address, size }.into()
            }
            Kind::OutOfMemory | Kind::BareOutOfMemory => Fact::Failed(Failure {
                heap,
                requested: size,
                stream,
                error: Failure::OUT_OF_MEMORY,
                device_free: Some(address).filter(|&free| free != u64::MAX),
                call: turn.call(Api::Alloc, record, None),
            })
            .into(),
            Kind::Cap if device.cap.replace(size) != Some(size) => {
                Fact::Cap { heap, bytes: size }.into()
            }
            Kind::Cap | Kind::Block | Kind::BlockResized | Kind::BlockFreed => return,
        };
        turn.event(time, action);
    }
}

impl Device {
    #[cold]
    fn new(first: Kind, ordinal: usize, turn: &mut Turn) -> Self {
        let bare = matches!(first, Kind::BareTensor | Kind::BareOutOfMemory);
        let (layout, requested) = match bare {
            true => (Layout::Sampled, Certainty::Unknown),
            false => (Layout::Regions, Certainty::Measured),
        };
        let info = HeapInfo::new(turn.process, ordinal as u32, HeapKind::Torch, layout);
        let heap = turn.history.heap(HeapInfo { nested: true, requested, ..info });
        Self { heap, bare, reserved: 0, cap: None, latest: Kind::Free }
    }
}
