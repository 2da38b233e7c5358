//! Requests as every simulated allocator takes them, and one allocator's run through them.

use super::async_pool::AsyncPool;
use super::buckets::Buckets;
use super::torch::Torch;
use super::{Config, Prediction};
use crate::model::prefetch;

/// Names a live block by a small number, which is used again after its free.
pub type Slot = u32;

/// Blocks of different lanes never share PyTorch's segments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lane {
    pub pool: u64,
    pub stream: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Alloc {
        slot: Slot,
        size: u64,
        lane: Lane,
    },
    /// One that failed in the recording.
    Try {
        size: u64,
        lane: Lane,
    },
    /// The program has freed it, but another stream still uses it.
    Hold(Slot),
    Free(Slot),
    EmptyCache {
        pool: u64,
    },
    Limit(u64),
    /// The recorded run met a limit that the trace does not state. It had at least this much, but
    /// perhaps far more, so this holds for the next request only.
    Pinch(u64),
    /// The heap's context is gone.
    Clear,
    /// All so far was there before the history, and cost no call.
    Begin,
    /// A segment that was there before the history.
    Segment {
        start: u64,
        size: u64,
        lane: Lane,
        small: bool,
    },
    /// Where the block of the next `Alloc` lay in the last `Segment`.
    Resident {
        slot: Slot,
        offset: u64,
        used: u64,
    },
}

/// An allocator's account with the driver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Driver {
    pub reserved: u64,
    pub cap: Option<u64>,
    pinch: Option<u64>,
    peak: u64,
    pub calls: u64,
}

impl Driver {
    /// Keeps sums in range where there is no limit.
    const MOST: u64 = 1 << 50;

    pub fn room(&self) -> u64 {
        self.pinch.or(self.cap).map_or(Self::MOST, |limit| limit.min(Self::MOST))
    }

    pub fn hold(&mut self, reserved: u64) {
        (self.reserved, self.peak) = (reserved, self.peak.max(reserved));
    }

    pub fn take(&mut self, bytes: u64) {
        self.hold(self.reserved + bytes);
        self.calls += 1;
    }

    pub fn give_back(&mut self, bytes: u64) {
        self.reserved -= bytes;
        self.calls += 1;
    }
}

pub trait Allocator {
    type Block: Copy;

    fn alloc(&mut self, size: u64, lane: Lane, driver: &mut Driver) -> Option<Self::Block>;
    fn free(&mut self, block: Self::Block, driver: &mut Driver);

    /// Tries again once pending frees have finished and the cache has been emptied.
    fn retry(&mut self, size: u64, lane: Lane, driver: &mut Driver) -> Option<Self::Block> {
        self.alloc(size, lane, driver)
    }

    /// Fetches what the block's free will read. `deep` is for a second call, once that has arrived.
    fn prefetch(&self, _block: Self::Block, _deep: bool) {}

    fn empty_cache(&mut self, _pool: u64, _driver: &mut Driver) {}

    /// One that can take over a recorded layout does so in these two.
    fn adopt_segment(
        &mut self,
        _start: u64,
        _size: u64,
        _lane: Lane,
        _small: bool,
        _: &mut Driver,
    ) {
    }

    fn adopt_block(&mut self, _offset: u64, _used: u64) -> Option<Self::Block> {
        None
    }
}

pub struct Simulation {
    pub config: Config,
    account: Account,
    state: Box<dyn Serve + Send>,
}

#[derive(Default)]
struct Account {
    driver: Driver,
    refused: bool,
    /// A request that the program relied on was refused, so it would have got no further.
    has_died: bool,
}

impl Simulation {
    pub fn new(config: Config) -> Self {
        Self { config, account: Account::default(), state: start(config) }
    }

    pub fn run(&mut self, requests: &[Request]) {
        for part in requests.split_inclusive(|request| matches!(request, Request::Clear)) {
            self.state.serve(part, &mut self.account);
            if let [.., Request::Clear] = part {
                (self.state, self.account.driver.reserved) = (start(self.config), 0);
            }
        }
    }

    /// `inferred` is the most that the recorded run is known to have had, if it met an unstated limit.
    pub fn predict(&self, inferred: Option<u64>) -> Prediction {
        let Account { driver, refused, .. } = self.account;
        let is_within = inferred.map_or(driver.cap.is_some(), |limit| driver.peak <= limit);
        let fits = (refused || is_within).then_some(!refused);
        Prediction {
            config: self.config,
            peak_reserved: driver.peak,
            driver_calls: driver.calls,
            fits,
        }
    }
}

fn start(config: Config) -> Box<dyn Serve + Send> {
    match config {
        Config::Torch(config) => Box::new(State::new(Torch::new(config))),
        Config::Buckets { capacity } => Box::new(State::new(Buckets::new(capacity))),
        Config::AsyncPool { threshold } => Box::new(State::new(AsyncPool::new(threshold))),
    }
}

trait Serve {
    fn serve(&mut self, requests: &[Request], account: &mut Account);
}

struct State<A: Allocator> {
    allocator: A,
    /// By slot. A pending block that was waited for has none.
    blocks: Vec<Option<A::Block>>,
    held: foldhash::HashSet<Slot>,
}

impl<A: Allocator> State<A> {
    fn new(allocator: A) -> Self {
        Self { allocator, blocks: Vec::new(), held: foldhash::HashSet::default() }
    }

    /// With many live blocks, a free is three cache misses in a row. Those of the coming ones overlap.
    #[inline]
    fn prefetch(&self, coming: &[Request]) {
        const STEP: usize = 4;
        let freed = |ahead: usize| match coming.get(ahead * STEP) {
            Some(&Request::Free(slot)) => self.blocks.get(slot as usize),
            _ => None,
        };
        freed(3).map(prefetch);
        for (ahead, deep) in [(2, false), (1, true)] {
            if let Some(&Some(block)) = freed(ahead) {
                self.allocator.prefetch(block, deep);
            }
        }
    }

    fn block(&mut self, slot: Slot) -> &mut Option<A::Block> {
        if self.blocks.len() <= slot as usize {
            self.blocks.resize(slot as usize + 1, None);
        }
        &mut self.blocks[slot as usize]
    }

    fn alloc(&mut self, size: u64, lane: Lane, account: &mut Account) -> Option<A::Block> {
        let driver = &mut account.driver;
        let mut block = self.allocator.alloc(size, lane, driver);
        if block.is_none() {
            self.empty_cache(0, driver);
            block = self.allocator.retry(size, lane, driver);
        }
        account.refused |= block.is_none();
        driver.pinch = None;
        block
    }

    fn free(&mut self, slot: Slot, driver: &mut Driver) {
        if let Some(block) = self.block(slot).take() {
            self.allocator.free(block, driver);
        }
    }

    fn empty_cache(&mut self, pool: u64, driver: &mut Driver) {
        let mut held: Vec<_> = self.held.drain().collect();
        held.sort_unstable();
        held.into_iter().for_each(|slot| self.free(slot, driver));
        self.allocator.empty_cache(pool, driver);
    }
}

impl<A: Allocator> Serve for State<A> {
    fn serve(&mut self, requests: &[Request], account: &mut Account) {
        for (index, &request) in requests.iter().enumerate() {
            if account.has_died {
                return;
            }
            self.prefetch(&requests[index..]);
            let driver = &mut account.driver;
            match request {
                Request::Alloc { slot, size, lane } => {
                    if self.block(slot).is_none() {
                        let is_pinched = driver.pinch.is_some();
                        let block = self.alloc(size, lane, account);
                        let block = block
                            .or_else(|| is_pinched.then(|| self.alloc(size, lane, account))?);
                        (*self.block(slot), account.has_died) = (block, block.is_none());
                    }
                }
                Request::Try { size, lane } => {
                    if let Some(block) = self.alloc(size, lane, account) {
                        self.allocator.free(block, &mut account.driver);
                    }
                }
                Request::Hold(slot) => drop(self.held.insert(slot)),
                Request::Free(slot) => {
                    if !self.held.is_empty() {
                        self.held.remove(&slot);
                    }
                    self.free(slot, driver);
                }
                Request::EmptyCache { pool } => self.empty_cache(pool, driver),
                Request::Limit(bytes) => driver.cap = Some(bytes),
                Request::Pinch(bytes) => driver.pinch = Some(bytes),
                Request::Begin => driver.calls = 0,
                Request::Segment { start, size, lane, small } => {
                    self.allocator.adopt_segment(start, size, lane, small, driver);
                }
                Request::Resident { slot, offset, used } => {
                    *self.block(slot) = self.allocator.adopt_block(offset, used);
                }
                Request::Clear => {}
            }
        }
    }
}
