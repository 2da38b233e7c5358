//! Turns a snapshot's dicts into rows as the pickle is read. What a dict is shows in its keys.

use anyhow::{Context, Result, bail, ensure};

use super::stacks::{RawFrame, Stacks};
use super::words::{Fields, Word};
use crate::event::Region;
use crate::import::pickle::{Builder, Value};
use crate::model::TorchConfig;
use crate::units;

pub const MAX_SIZE: u64 = 4 << 40;
pub const MAX_DEVICES: u64 = 1024;
const MAX_FRAMES: usize = 1 << 16;

pub type Item = Value<Node>;

/// What is left of a string or a container: an index into one of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Text(u32, Option<Word>),
    Frame(u32),
    Stack(u32),
    Entry(u32),
    Block(u32),
    Segment(u32),
    Annotation(u32),
    Settings(u32),
    /// A pair of integers, which is how a pool is named, or the divisions of the settings.
    Numbers(u32),
    List(u32),
    Snapshot(u32),
    /// It has no bearing on the figures.
    Other,
}

/// One step of a device's history.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub action: Option<Word>,
    pub stack: u32,
    /// For an `oom`, the device's free bytes, or `u64::MAX`.
    pub address: u64,
    pub size: u64,
    pub stream: u64,
    /// Microseconds since the Unix epoch; zero where there is no clock.
    pub time: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub state: Option<Word>,
    pub address: Option<u64>,
    pub size: u64,
    pub requested: Option<u64>,
    pub stack: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub device: u32,
    pub region: Region,
    pub expandable: bool,
    pub blocks: Node,
}

#[derive(Clone, Copy, Debug)]
pub struct Annotation {
    pub name: u32,
    pub starts: bool,
    pub time: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub segments: Node,
    pub traces: Node,
    pub settings: Node,
    pub annotations: Node,
}

#[derive(Default)]
pub struct Tables {
    pub stacks: Stacks,
    pub entries: Vec<Entry>,
    pub blocks: Vec<Block>,
    pub segments: Vec<Segment>,
    pub annotations: Vec<Annotation>,
    pub settings: Vec<(String, TorchConfig)>,
    pub snapshots: Vec<Snapshot>,
    /// The pool of each segment's entry that names one, by the entry's index.
    pub entry_pools: foldhash::HashMap<u32, u64>,
    numbers: Vec<Box<[u64]>>,
    lists: Vec<Box<[Node]>>,
    held: usize,
    frames: Vec<u32>,
}

/// Adds a row, and counts its bytes.
macro_rules! add {
    ($tables:ident.$table:ident, $row:expr) => {{
        let row = $row;
        $tables.held += size_of_val(&row);
        $tables.$table.push(row);
        $tables.$table.len() as u32 - 1
    }};
}

impl Tables {
    /// The items of a list; none for anything else.
    pub fn items(&self, list: Node) -> &[Node] {
        if let Node::List(index) = list { &self.lists[index as usize] } else { &[] }
    }

    pub fn listed(&self) -> usize {
        self.lists.iter().map(|list| list.len()).sum()
    }

    fn numbers(&self, node: Node) -> &[u64] {
        if let Node::Numbers(index) = node { &self.numbers[index as usize] } else { &[] }
    }

    fn add_numbers<'a>(&mut self, items: impl Iterator<Item = &'a Item>) -> Node {
        let number = |item: &Item| if let Item::Int(n) = item { Some(*n as u64) } else { None };
        let Some(numbers) = items.map(number).collect::<Option<Box<[u64]>>>() else {
            return Node::Other;
        };
        self.held += size_of_val(&*numbers);
        Node::Numbers(add!(self.numbers, numbers))
    }

    fn pool(&self, fields: &Fields) -> u64 {
        if let [graph, user] = self.numbers(fields.node(Word::Pool)) {
            graph << 32 | user
        } else {
            0
        }
    }

    fn entry(&mut self, fields: &Fields) -> Result<Entry> {
        let action = fields.word(Word::Action);
        let (address, size) = match action {
            Some(Word::Oom) => (
                fields.number(Word::DeviceFree).unwrap_or(u64::MAX),
                fields.number(Word::Size).context("an `oom` has no size")?,
            ),
            Some(Word::Snapshot) | None => (0, 0),
            Some(_) => (address(fields)?, size(fields, Word::Size)?),
        };
        if matches!(action, Some(Word::SegmentAlloc | Word::SegmentFree | Word::SegmentMap))
            && fields.has(Word::Pool)
        {
            self.entry_pools.insert(self.entries.len() as u32, self.pool(fields));
        }
        let stream = fields.number(Word::Stream).unwrap_or(0);
        Ok(Entry { action, stack: stack(fields), address, size, stream, time: time(fields) })
    }

    fn block(&self, fields: &Fields) -> Result<Block> {
        // Up to PyTorch 2.0, the first item of a block's history is the allocation that is there.
        let past = match self.items(fields.node(Word::History)).first() {
            Some(&Node::Block(index)) => Some(self.blocks[index as usize]),
            _ => None,
        };
        Ok(Block {
            state: fields.word(Word::State),
            address: fields.number(Word::Address),
            size: size(fields, Word::Size)?,
            requested: (fields.number(Word::RequestedSize).filter(|&size| size > 0))
                .or(past.map(|past| past.size)),
            stack: past.map_or_else(|| stack(fields), |past| past.stack),
        })
    }

    fn segment(&self, fields: &Fields) -> Result<Segment> {
        let device = fields.number(Word::Device).unwrap_or(0);
        ensure!(device < MAX_DEVICES, "it has over the limit of {MAX_DEVICES} devices");
        let region = Region {
            start: address(fields)?,
            size: size(fields, Word::TotalSize)?,
            page: 0,
            stream: fields.number(Word::Stream).unwrap_or(0),
            pool: self.pool(fields),
            small: fields.word(Word::SegmentType) == Some(Word::Small),
        };
        let expandable = fields.get(Word::IsExpandable) == Item::Bool(true);
        Ok(Segment { device: device as u32, region, expandable, blocks: fields.node(Word::Blocks) })
    }

    /// The string is only the last one that was set, so the values beside it come first.
    fn settings(&self, fields: &Fields) -> (String, TorchConfig) {
        let given = self.stacks.text(text(fields, Word::Conf));
        let mut config = TorchConfig::recorded(&given);
        let as_given = config;
        if let Item::Int(bytes) = fields.get(Word::MaxSplitSize) {
            config.max_split_size = u64::try_from(bytes).ok().filter(|&bytes| bytes < MAX_SIZE);
        }
        if let Item::Float(share) = fields.get(Word::GcThreshold) {
            config.gc_threshold = (share > 0.0 && share < 1.0).then_some(share);
        }
        if let Item::Bool(expandable) = fields.get(Word::ExpandableSegments) {
            config.expandable = expandable;
        }
        let divisions = self.numbers(fields.node(Word::Divisions));
        for (kept, &count) in config.divisions.iter_mut().zip(divisions) {
            *kept = u16::try_from(count).ok().filter(|count| count.is_power_of_two()).unwrap_or(0);
        }
        (if config == as_given { given } else { config.to_string() }, config)
    }
}

impl Builder for Tables {
    type Node = Node;

    fn text(&mut self, text: &[u8]) -> Node {
        let (index, word) = self.stacks.add_text(text);
        Node::Text(index, word)
    }

    fn list(&mut self, items: &[Item]) -> Result<Node> {
        Ok(match items {
            [] => Node::Stack(0),
            [Item::Node(Node::Frame(_)), ..] => {
                ensure!(
                    items.len() <= MAX_FRAMES,
                    "a stack is over the limit of {MAX_FRAMES} frames"
                );
                self.frames.clear();
                self.frames.extend(items.iter().filter_map(|item| match item {
                    Item::Node(Node::Frame(frame)) => Some(frame),
                    _ => None,
                }));
                Node::Stack(self.stacks.add_stack(&self.frames))
            }
            [Item::Int(_), Item::Int(_)] => self.add_numbers(items.iter()),
            _ => {
                let node =
                    |item: &Item| if let Item::Node(node) = item { *node } else { Node::Other };
                let nodes: Box<[Node]> = items.iter().map(node).collect();
                self.held += size_of_val(&*nodes);
                Node::List(add!(self.lists, nodes))
            }
        })
    }

    fn dict(&mut self, items: &[Item]) -> Result<Node> {
        let fields = &Fields::new(items);
        Ok(if fields.has(Word::Action) {
            Node::Entry(add!(self.entries, self.entry(fields)?))
        } else if fields.has(Word::Filename) {
            let line = fields.number(Word::Line).and_then(|line| line.try_into().ok()).unwrap_or(0);
            let (name, file) = (text(fields, Word::Name), text(fields, Word::Filename));
            Node::Frame(self.stacks.add_frame(RawFrame { name, file, line }))
        } else if fields.has(Word::State) && fields.has(Word::Size) {
            Node::Block(add!(self.blocks, self.block(fields)?))
        } else if fields.has(Word::RealSize) {
            let (size, stack) = (size(fields, Word::RealSize)?, stack(fields));
            let past = Block { state: None, address: None, size, requested: None, stack };
            Node::Block(add!(self.blocks, past))
        } else if fields.has(Word::TotalSize) {
            Node::Segment(add!(self.segments, self.segment(fields)?))
        } else if fields.has(Word::Stage) {
            let (name, time) = (text(fields, Word::Name), time(fields));
            let starts = fields.word(Word::Stage) == Some(Word::Start);
            Node::Annotation(add!(self.annotations, Annotation { name, starts, time }))
        } else if fields.has(Word::Conf) || fields.has(Word::MaxSplitSize) {
            ensure!(self.settings.len() < 16, "it holds the allocator's settings many times over");
            Node::Settings(add!(self.settings, self.settings(fields)))
        } else if fields.has(Word::OneMib) {
            self.add_numbers(items.iter().skip(1).step_by(2))
        } else if fields.has(Word::Segments) {
            let snapshot = Snapshot {
                segments: fields.node(Word::Segments),
                traces: fields.node(Word::DeviceTraces),
                settings: fields.node(Word::AllocatorSettings),
                annotations: fields.node(Word::ExternalAnnotations),
            };
            Node::Snapshot(add!(self.snapshots, snapshot))
        } else {
            Node::Other
        })
    }

    fn held(&self) -> usize {
        self.held + self.stacks.held
    }
}

fn address(fields: &Fields) -> Result<u64> {
    let address = fields.number(Word::Address).context("an event or a segment has no address")?;
    ensure!(address <= u64::MAX - 2 * MAX_SIZE, "{address:#x} is not a device address");
    Ok(address)
}

fn size(fields: &Fields, key: Word) -> Result<u64> {
    match fields.number(key).context("an event, a segment or a block has no size")? {
        size @ ..=MAX_SIZE => Ok(size),
        size => bail!("the size {} is not within 0 to {}", size as i64, units::bytes(MAX_SIZE)),
    }
}

fn time(fields: &Fields) -> u64 {
    fields.number(Word::TimeUs).filter(|&time| time <= u64::MAX / 1000).unwrap_or(0)
}

fn text(fields: &Fields, key: Word) -> u32 {
    if let Node::Text(index, _) = fields.node(key) { index } else { 0 }
}

fn stack(fields: &Fields) -> u32 {
    if let Node::Stack(index) = fields.node(Word::Frames) { index } else { 0 }
}
