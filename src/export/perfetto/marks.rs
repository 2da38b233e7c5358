//! The program's own ranges. They may overlap without nesting, so each open one has a track to
//! itself; Perfetto draws tracks of one name as one.

use foldhash::HashMap;

use super::messages::{INSTANT, SLICE_BEGIN, SLICE_END, Track, TrackEvent};
use super::stream::{Role, Stream};
use crate::event::{Mark, MarkKind, Nanos, ProcessId};

#[derive(Default)]
pub struct Marks {
    names: HashMap<String, u64>,
    open: HashMap<(ProcessId, u64), u64>,
    spare: HashMap<ProcessId, Vec<u64>>,
}

impl Marks {
    /// `parents` are the processes' tracks.
    pub fn mark(&mut self, stream: &mut Stream, parents: &[u64], time: Nanos, mark: &Mark) {
        let process = mark.process;
        match mark.kind {
            MarkKind::Instant => self.instant(stream, parents, time, process, &mark.name),
            MarkKind::Begin(id) => {
                let event = self.start(stream, parents, process, &mark.name);
                self.open.insert((process, id), event.track);
                stream.event(time, TrackEvent { kind: SLICE_BEGIN, ..event });
            }
            MarkKind::End(id) => {
                let Some(track) = self.open.remove(&(process, id)) else { return };
                self.spare.entry(process).or_default().push(track);
                stream.event(time, TrackEvent { kind: SLICE_END, track, ..TrackEvent::default() });
            }
        }
    }

    pub fn instant(
        &mut self,
        stream: &mut Stream,
        parents: &[u64],
        time: Nanos,
        process: ProcessId,
        name: &str,
    ) {
        let event = self.start(stream, parents, process, name);
        self.spare.entry(process).or_default().push(event.track);
        stream.event(time, TrackEvent { kind: INSTANT, ..event });
    }

    fn start(
        &mut self,
        stream: &mut Stream,
        parents: &[u64],
        process: ProcessId,
        name: &str,
    ) -> TrackEvent {
        let track = self.spare.entry(process).or_default().pop().unwrap_or_else(|| {
            let parent = parents.get(process.index()).copied().unwrap_or(0);
            stream.track(Track { name: "marks".into(), parent, ..Track::default() })
        });
        let name_id =
            *self.names.entry(name.into()).or_insert_with(|| stream.text(Role::EventName, name));
        TrackEvent { track, name_id, ..TrackEvent::default() }
    }
}
