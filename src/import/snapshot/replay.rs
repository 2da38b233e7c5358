//! Plays one device's history forwards as events, and gives each block the size that it really took.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::device::{Device, Held};
use super::regions::Regions;
use super::tables::{Entry, MAX_SIZE};
use super::words::Word;
use crate::event::{
    Action, Alloc, Api, Call, Fact, Failure, Free, HeapId, Mark, MarkKind, ProcessId, Region,
    StackId,
};
use crate::model::TorchConfig;
use crate::units;

/// A free that took this many microseconds has waited, even if nothing happened meanwhile.
const WAITED: u64 = 1000;

pub struct Replay<'a> {
    device: Device<'a>,
    heap: HeapId,
    process: ProcessId,
    config: TorchConfig,
    stacks: &'a [StackId],
    position: usize,
    regions: Regions,
    /// The size of each block, and whether it is pending.
    blocks: HashMap<u64, (u64, bool)>,
    /// The blocks that can be larger than their request, since they may not have been split.
    large: BTreeSet<u64>,
    /// The run of segments being given back has been looked at up to here.
    flush_end: usize,
    /// Events and blocks that contradict the rest.
    pub mismatches: u64,
}

impl<'a> Replay<'a> {
    pub fn new(
        device: Device<'a>,
        (process, heap): (ProcessId, HeapId),
        config: TorchConfig,
        stacks: &'a [StackId],
    ) -> Self {
        Self {
            device,
            heap,
            process,
            config,
            stacks,
            position: 0,
            regions: Regions::default(),
            blocks: HashMap::default(),
            large: BTreeSet::new(),
            flush_end: 0,
            mismatches: 0,
        }
    }

    /// What was there before the history.
    pub fn start(&mut self, emit: &mut impl FnMut(Action)) -> Result<()> {
        let first = std::mem::take(&mut self.device.first);
        first.regions.iter().try_for_each(|region| self.add_region(*region, emit))?;
        self.large.extend(first.blocks.keys());
        first.blocks.iter().for_each(|(address, block)| self.present(*address, block, emit));
        Ok(())
    }

    pub fn next(&self) -> Option<(usize, &'a Entry)> {
        Some((self.position, self.device.history.get(self.position)?))
    }

    pub fn step(&mut self, emit: &mut impl FnMut(Action)) -> Result<()> {
        let Some((position, entry)) = self.next() else { return Ok(()) };
        self.position += 1;
        let (heap, key) = (self.heap, entry.address);
        match entry.action {
            Some(Word::Alloc) => {
                let known = self.device.lasting.pop_if(|(lasting, _)| *lasting == position);
                let used = self.place(key, entry.size, known.map(|(_, size)| size), false);
                let (requested, stream) = (entry.size, entry.stream);
                let call = self.call(Api::Alloc, entry.stack);
                emit(Action::Alloc(Alloc {
                    heap,
                    key,
                    handle: false,
                    requested,
                    used,
                    stream,
                    call,
                }));
            }
            Some(Word::FreeRequested) => {
                let at_once = self.next().is_some_and(|(_, next)| {
                    (next.action, next.address) == (Some(Word::FreeCompleted), key)
                        && next.time < entry.time + WAITED
                });
                self.position += usize::from(at_once);
                let completes = self.device.has_completions
                    || self.device.last.blocks.get(&key).is_some_and(|block| block.pending);
                self.free(entry, !at_once && completes, emit);
            }
            Some(Word::FreeCompleted) => self.free(entry, false, emit),
            Some(Word::SegmentAlloc | Word::SegmentMap) => {
                if let Some(region) = self.device.added.pop() {
                    self.add_region(region, emit)?;
                }
            }
            Some(Word::SegmentFree | Word::SegmentUnmap) => {
                if position >= self.flush_end && self.makes_room(position, entry) {
                    emit(Fact::Squeezed { heap }.into());
                }
                self.mismatches += u64::from(self.regions.cut(key, entry.size) != entry.size);
                emit(Fact::RegionRemoved { heap, start: key, size: entry.size }.into());
            }
            Some(Word::Oom) => emit(Action::from(Fact::Failed(Failure {
                heap,
                requested: entry.size,
                stream: entry.stream,
                error: Failure::OUT_OF_MEMORY,
                device_free: Some(entry.address).filter(|&free| free != u64::MAX),
                call: self.call(Api::Alloc, entry.stack),
            }))),
            Some(Word::Snapshot) => {
                let (process, name) = (self.process, "snapshot".into());
                emit(
                    Fact::Marked(Mark { process, thread: 0, kind: MarkKind::Instant, name }).into(),
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Where the history does not lead to the final state, the final state is right.
    pub fn finish(&mut self, emit: &mut impl FnMut(Action)) -> Result<()> {
        let (heap, last) = (self.heap, std::mem::take(&mut self.device.last));
        let (mut surplus, mut lacking) = (self.regions.clone(), last.regions.clone());
        last.regions.iter().for_each(|region| _ = surplus.cut(region.start, region.size));
        self.regions.iter().for_each(|region| _ = lacking.cut(region.start, region.size));
        let regions_differ = surplus.bytes() + lacking.bytes() > 0;

        let is_wrong = |key: &u64, (size, pending): &mut (u64, bool)| {
            let block = last.blocks.get(key).map(|block| (block.size, block.pending));
            regions_differ || block != Some((Some(*size), *pending))
        };
        let wrong: BTreeSet<u64> = self.blocks.extract_if(is_wrong).map(|(key, _)| key).collect();
        wrong.iter().for_each(|&key| emit(Fact::Released { heap, key }.into()));
        self.mismatches += wrong.len() as u64 + u64::from(regions_differ);
        if regions_differ {
            for &Region { start, size, .. } in std::mem::take(&mut self.regions).iter() {
                emit(Fact::RegionRemoved { heap, start, size }.into());
            }
            last.regions.iter().try_for_each(|region| self.add_region(*region, emit))?;
        }
        for (address, block) in &last.blocks {
            if !self.blocks.contains_key(address) {
                self.mismatches += u64::from(!wrong.contains(address));
                self.present(*address, block, emit);
            }
        }
        Ok(())
    }

    fn add_region(&mut self, region: Region, emit: &mut impl FnMut(Action)) -> Result<()> {
        self.mismatches += u64::from(self.regions.add(region) > 0);
        ensure!(
            self.regions.bytes() <= MAX_SIZE,
            "a device's segments are over the limit of {}",
            units::bytes(MAX_SIZE)
        );
        emit(Fact::RegionAdded { heap: self.heap, region }.into());
        Ok(())
    }

    fn present(&mut self, key: u64, held: &Held, emit: &mut impl FnMut(Action)) {
        let requested = held.requested.or(held.size).unwrap_or(0);
        let used = self.place(key, requested, held.size, held.pending);
        let (heap, stream, call) = (self.heap, held.stream, self.call(Api::Alloc, held.stack));
        let block = Alloc { heap, key, handle: false, requested, used, stream, call };
        emit(Fact::Present { block, pending: held.pending }.into());
    }

    /// A block takes the low end of a hole, or all of it if the rest is not worth splitting off.
    fn place(&mut self, address: u64, requested: u64, known: Option<u64>, pending: bool) -> u64 {
        let mut size = self.config.round(requested);
        match self.regions.at(address) {
            Some(region) if !region.small && region.page == 0 => {
                let next = self.large.range(address + 1..region.end()).next();
                let hole = next.copied().unwrap_or(region.end()) - address;
                if !self.config.splits_large(size, hole) {
                    size = hole.max(requested);
                }
                self.large.insert(address);
            }
            Some(_) => {}
            None => self.mismatches += 1,
        }
        let size = known.unwrap_or(size);
        self.mismatches += u64::from(self.blocks.insert(address, (size, pending)).is_some());
        size
    }

    fn free(&mut self, entry: &Entry, pending: bool, emit: &mut impl FnMut(Action)) {
        let (heap, key) = (self.heap, entry.address);
        let Some((size, was_pending)) = self.blocks.remove(&key) else {
            self.mismatches += 1;
            return;
        };
        if pending {
            self.blocks.insert(key, (size, true));
        } else if !TorchConfig::is_small(size) {
            self.large.remove(&key);
        }
        let call = self.call(Api::Free, entry.stack);
        match (was_pending, pending) {
            (false, _) => emit(Action::Free(Free { heap, key, pending, call })),
            (true, false) => emit(Action::Reusable { heap, key }),
            (true, true) => self.mismatches += 1,
        }
    }

    /// Segments that go to make room carry the stack of the request that follows them, and those
    /// of `empty_cache` carry its own.
    fn makes_room(&mut self, position: usize, first: &Entry) -> bool {
        let ahead = (position..).map_while(|at| Some((at, self.device.history.get(at)?)));
        let mut ahead = ahead.skip_while(|(_, entry)| {
            matches!(
                entry.action,
                Some(Word::SegmentFree | Word::SegmentUnmap | Word::FreeCompleted)
            )
        });
        let request = ahead.next();
        self.flush_end = request.map_or(usize::MAX, |(at, _)| at);
        request.is_some_and(|(_, request)| {
            matches!(request.action, Some(Word::SegmentAlloc | Word::SegmentMap | Word::Oom))
                && first.stack != 0
                && request.stack == first.stack
        })
    }

    fn call(&self, api: Api, stack: u32) -> Call {
        Call { api, stack: self.stacks[stack as usize], ..Call::default() }
    }
}
