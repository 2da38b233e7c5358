//! A heap profile with the four values of Go's: what each stack allocated in all, and what it holds
//! at one moment.

mod messages;

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use super::Source;
use crate::event::{Action, Caller, Catalog, Frame, FrameId, HeapId, KernelSetId, StackId};
use crate::model::{Block, Heap, names};
use crate::report::At;
use crate::units::{self, printable};
use messages::{Function, Label, Line, Location, Profile, Sample, ValueType};

const VALUES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

/// A call from a kernel has no stack, so its kernel stands in for one.
type Origin = (HeapId, StackId, KernelSetId);

/// Returns what the user should know.
pub fn write(source: Source, at: Option<At>, out: impl Write) -> Result<Vec<String>> {
    let (trace, catalog) = (source.trace, &**source.trace.catalog());
    let moment = At::model(at, trace)?;
    let mut sums = HashMap::<Origin, [i64; VALUES.len()]>::default();
    let mut add = |origin, first: usize, bytes: u64| {
        let values = &mut sums.entry(origin).or_default()[first..];
        values[0] += 1;
        values[1] = values[1].saturating_add(bytes.min(Block::MAX_SIZE) as i64);
    };
    // A block does not remember its kernel, so those of the moment's blocks are noted on the way.
    let mut kernels_of = HashMap::default();
    source.each_step(|step, model| {
        if let Action::Alloc(block) = &step.event.action
            && let Some(then) = moment.heap(block.heap)
        {
            let mut kernels = KernelSetId::UNKNOWN;
            if let Caller::Gpu(thread) = block.call.caller {
                kernels = thread.kernels;
                if then.block(block.key).is_some_and(|kept| kept.born == model.time()) {
                    kernels_of.insert((block.heap, block.key), kernels);
                }
            }
            add((block.heap, block.call.stack, kernels), 0, block.used);
        }
        Ok(())
    })?;
    for heap in moment.heaps() {
        for block in moment.own_blocks(heap).filter(|block| !block.pending) {
            let kernels = kernels_of.get(&(heap.id, block.key)).copied().unwrap_or_default();
            add((heap.id, block.stack, kernels), 2, block.used);
        }
    }

    let mut builder = Builder::new(catalog);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable();
    for ((heap, stack, kernels), values) in sums {
        let locations = builder.locations(stack, kernels);
        let labels = builder.labels(&moment.heaps()[heap.index()]);
        builder.profile.samples.push(Sample { locations, values: values.into(), labels });
    }
    let comment = builder.string(&format!("in use at {}", units::duration(moment.time())));
    let recording = &catalog.recording;
    let profile = Profile {
        time_nanos: recording.started.unwrap_or(0) as i64,
        duration_nanos: if recording.timed { trace.end().time as i64 } else { 0 },
        comments: recording.timed.then_some(comment).into_iter().collect(),
        ..builder.profile
    };
    let mut out = GzEncoder::new(out, Compression::fast());
    out.write_all(&profile.encode_to_vec())?;
    out.try_finish()?;
    Ok(Vec::from_iter(At::warning(at, &moment)))
}

struct Builder<'a> {
    catalog: &'a Catalog,
    profile: Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    frames: HashMap<FrameId, u64>,
    stand_ins: HashMap<KernelSetId, u64>,
    labels: HashMap<HeapId, Vec<Label>>,
}

impl<'a> Builder<'a> {
    fn new(catalog: &'a Catalog) -> Self {
        let mut builder = Self {
            catalog,
            profile: Profile::default(),
            strings: HashMap::default(),
            functions: HashMap::default(),
            frames: HashMap::default(),
            stand_ins: HashMap::default(),
            labels: HashMap::default(),
        };
        builder.string("");
        for (name, unit) in VALUES {
            let (name, unit) = (builder.string(name), builder.string(unit));
            builder.profile.sample_types.push(ValueType { name, unit });
            builder.profile.default_sample_type = name;
        }
        builder
    }

    /// pprof prints these to a terminal as they are.
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(printable(text).into_owned()).or_insert_with_key(|text| {
            self.profile.strings.push(text.clone());
            self.profile.strings.len() as i64 - 1
        })
    }

    fn locations(&mut self, stack: StackId, kernels: KernelSetId) -> Vec<u64> {
        let catalog = self.catalog;
        let frames = catalog.stacks.get(&stack).into_iter().flatten();
        let frames = frames.filter_map(|&id| Some((id, catalog.frames.get(id.index())?)));
        let mut locations: Vec<u64> = frames
            .map(|(id, frame)| {
                let location =
                    self.frames.get(&id).copied().unwrap_or_else(|| self.location(frame));
                *self.frames.entry(id).or_insert(location)
            })
            .collect();
        if locations.is_empty() {
            let location = self.stand_ins.get(&kernels).copied().unwrap_or_else(|| {
                let function = names::kernels(catalog, kernels).unwrap_or(units::UNKNOWN.into());
                self.location(&Frame { function, ..Frame::default() })
            });
            locations.push(*self.stand_ins.entry(kernels).or_insert(location));
        }
        locations
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let file = frame.file.as_ref().or(frame.library.as_ref());
        let (name, file) =
            (self.string(&frame.function), self.string(file.map_or("", |file| file)));
        let Profile { functions, locations, .. } = &mut self.profile;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            functions.push(Function { id: functions.len() as u64 + 1, name, file });
            functions.len() as u64
        });
        let lines = vec![Line { function, line: frame.line.unwrap_or(0).into() }];
        locations.push(Location { id: locations.len() as u64 + 1, lines });
        locations.len() as u64
    }

    fn labels(&mut self, heap: &Heap) -> Vec<Label> {
        if !self.labels.contains_key(&heap.id) {
            let labels = [
                ("heap", heap.info.kind.name().into()),
                ("device", heap.info.device.to_string()),
                ("process", names::process(self.catalog, heap.info.process)),
            ];
            let labels =
                labels.map(|(key, text)| Label { key: self.string(key), text: self.string(&text) });
            self.labels.insert(heap.id, labels.into());
        }
        self.labels[&heap.id].clone()
    }
}
