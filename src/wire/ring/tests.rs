use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;

use super::slots::{Slots, WORDS};
use super::{Batch, CAPACITY, Reader, Writer, slots};
use crate::wire::{Note, Op, Record};

fn pair() -> (Writer, Reader) {
    let (writer, file) = Writer::create().unwrap();
    (writer, Reader::accept(file.into()).unwrap())
}

fn numbered(number: u64) -> Record {
    Record { address: number, size: !number, ..Record::new(Op::Alloc, number) }
}

fn drain(reader: &mut Reader, ended: bool) -> Batch {
    let (mut all, mut batch) = (Batch::default(), Batch { behind: true, ..Batch::default() });
    while batch.behind {
        reader.read(&mut batch, ended);
        all.records.append(&mut batch.records);
        all.notes.append(&mut batch.notes);
        all.lost += batch.lost;
    }
    all
}

#[test]
fn notes_keep_their_place_among_records() {
    let (writer, mut reader) = pair();
    let long = Note::Warning("x".repeat(300_000));
    assert!(writer.publish(numbered(1)) && writer.note(&long) && writer.publish(numbered(2)));
    let batch = drain(&mut reader, false);
    let ops: Vec<_> =
        batch.records.iter().map(|record| Op::from_code(record.op).unwrap()).collect();
    assert_eq!(ops, [Op::Alloc, Op::NoteStart, Op::Alloc]);
    assert_eq!(batch.notes[0].1, long);
}

#[test]
fn a_full_ring_with_a_quiet_recorder_drops_and_counts_until_there_is_room() {
    let (writer, mut reader) = pair();
    writer.header().heartbeat.store(0, std::sync::atomic::Ordering::Relaxed);
    let kept = (0..CAPACITY as u64 + 10).filter(|&number| writer.publish(numbered(number))).count();
    let batch = drain(&mut reader, false);
    assert_eq!((kept, batch.records.len(), batch.lost), (CAPACITY, CAPACITY, 10));
    assert!(writer.publish(numbered(0)));
}

#[test]
fn records_behind_a_killed_threads_slot_are_read_once_the_process_has_ended() {
    let (memory, file) = crate::wire::SharedMemory::create(super::SIZE).unwrap();
    let mut reader = Reader::accept(file.into()).unwrap();
    slots(&memory).claim(1).unwrap();
    slots(&memory).write(slots(&memory).claim(1).unwrap(), numbered(7));
    assert!(drain(&mut reader, false).records.is_empty() && !reader.is_abandoned());
    drop(memory);
    assert!(reader.is_abandoned());
    assert_eq!(drain(&mut reader, true).records[0].address, 7);
}

/// Two writers race for one slot while the reader frees it: nothing is torn, lost or doubled.
#[test]
fn every_interleaving_delivers_what_was_accepted() {
    struct Ring([AtomicU64; 3], [[AtomicU64; WORDS]; 1]);
    impl Ring {
        fn slots(&self) -> Slots<'_, AtomicU64> {
            let [head, seen_tail, tail] = &self.0;
            Slots { head, seen_tail, tail, slots: &self.1 }
        }
    }

    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(3);
    checker.check(|| {
        let zero = || AtomicU64::new(0);
        let ring =
            Arc::new(Ring(std::array::from_fn(|_| zero()), [std::array::from_fn(|_| zero())]));
        let writers = [1, 2].map(|number| {
            let ring = ring.clone();
            loom::thread::spawn(move || {
                let position = ring.slots().claim(1)?;
                ring.slots().write(position, numbered(number));
                Some(number)
            })
        });
        let mut read = Vec::new();
        let mut poll = || {
            while let Some(record) = ring.slots().read(read.len() as u64) {
                assert_eq!(Record { stamp: 0, ..record }, numbered(record.address));
                read.push(record.address);
                ring.slots().free_up_to(read.len() as u64);
            }
        };
        poll();
        let accepted: Vec<_> =
            writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect();
        poll();
        read.sort_unstable();
        assert_eq!(read, accepted);
    });
}
