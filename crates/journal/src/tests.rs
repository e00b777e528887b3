use std::collections::VecDeque;

use proptest::prelude::*;

use super::*;
use crate::writer::OVERHEAD_BYTES;

const OPTIONS: Options = Options {
    stream_bytes: 1000,
    spare_bytes: None,
    linger: Duration::ZERO,
};

fn wait(receipt: Receipt) {
    receipt.0.blocking_recv().unwrap().unwrap();
}

#[derive(Clone, Debug)]
enum Step {
    Append(usize, usize),
    Trim(usize, u64),
    Reopen,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        10 => (0..2usize, 0..400usize).prop_map(|(stream, size)| Step::Append(stream, size)),
        2 => (0..2usize, 0..20u64).prop_map(|(stream, through)| Step::Trim(stream, through)),
        1 => Just(Step::Reopen),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn it_behaves_like_a_queue_with_a_cap(steps in prop::collection::vec(step(), 1..40)) {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("journal");
        let mut journal = Journal::open(&file, OPTIONS).unwrap();
        // One name begins with the other, and their records must still stay apart.
        let names = ["a", "ab"];
        type Records = VecDeque<(u64, Vec<u8>)>;
        let mut model: [(u64, Records); 2] = Default::default();
        let bytes = |kept: &VecDeque<(u64, Vec<u8>)>| -> u64 {
            kept.iter().map(|(_, record)| record.len() as u64 + OVERHEAD_BYTES).sum()
        };
        for step in steps {
            match step {
                Step::Append(which, size) => {
                    let (last, kept) = &mut model[which];
                    *last += 1;
                    let record = vec![*last as u8; size];
                    kept.push_back((*last, record.clone()));
                    while bytes(kept) > OPTIONS.stream_bytes {
                        kept.pop_front();
                    }
                    let stream = names[which].into();
                    wait(journal.submit(Change::Append { stream, number: None, record }, Until::Visible));
                }
                Step::Trim(which, through) => {
                    model[which].1.retain(|(number, _)| *number > through);
                    wait(journal.submit(Change::Trim { stream: names[which].into(), through }, Until::Durable));
                }
                Step::Reopen => {
                    drop(journal);
                    journal = Journal::open(&file, OPTIONS).unwrap();
                }
            }
            for (name, (last, kept)) in names.iter().zip(&model) {
                prop_assert_eq!(kept, &journal.read(name, 0, usize::MAX).unwrap());
                prop_assert_eq!(journal.extent(name).unwrap(), Extent { last: *last, bytes: bytes(kept) });
            }
        }
    }
}

fn append(journal: &Journal, record: Vec<u8>) -> Receipt {
    let (stream, number) = ("a".into(), None);
    journal.submit(
        Change::Append {
            stream,
            number,
            record,
        },
        Until::Durable,
    )
}

const ROOMY: Options = Options {
    stream_bytes: 1 << 30,
    ..OPTIONS
};
const RECORDS_WRITTEN: u64 = 60;

fn record(number: u64) -> Vec<u8> {
    format!("load {number:03} ").repeat(20).into()
}

/// A file as a crash leaves it, and as a shutdown does.
fn written() -> [Vec<u8>; 2] {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal");
    let journal = Journal::open(&file, ROOMY).unwrap();
    for number in 1..=RECORDS_WRITTEN {
        let (key, value) = ("seen".into(), number.to_be_bytes().into());
        drop(journal.submit(Change::Put { key, value }, Until::Visible));
        wait(append(&journal, record(number)));
    }
    let crashed = std::fs::read(&file).unwrap();
    drop(journal);
    [crashed, std::fs::read(&file).unwrap()]
}

/// Opens the bytes, checks that nothing is made up and no number reused, and gives what is left.
fn survivors(bytes: &[u8]) -> (u64, bool) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal");
    std::fs::write(&file, bytes).unwrap();
    mark::Mark::open(&file)
        .unwrap()
        .set(open::next_range(0) + 2 * RECORDS_WRITTEN);
    let journal = Journal::open(&file, ROOMY).unwrap();
    let (records, damaged) = (
        journal.read("a", 0, usize::MAX).unwrap(),
        journal.was_damaged(),
    );
    assert!(records.iter().all(|(number, it)| *it == record(*number)));
    let count = records.len() as u64;
    assert_eq!(
        journal.extent("a").unwrap().bytes,
        count * (180 + OVERHEAD_BYTES)
    );
    drop(journal);
    let journal = Journal::open(&file, ROOMY).unwrap();
    wait(append(&journal, Vec::new()));
    let next = journal.extent("a").unwrap().last;
    assert!(!journal.was_damaged() && damaged == (next > 1 << 32));
    (count, damaged)
}

#[test]
fn a_flipped_byte_anywhere_costs_one_record_at_most() {
    for whole in written() {
        let used = Vec::from_iter((0..whole.len()).filter(|at| !matches!(whole[*at], 0 | 0xff)));
        let header = used.iter().take_while(|at| **at < 512).step_by(11);
        let mut noticed = 0;
        for at in header.chain(used.iter().step_by(used.len() / 25)) {
            let mut bytes = whole.clone();
            bytes[*at] ^= 1 << (at % 8);
            let (count, damaged) = survivors(&bytes);
            assert!(
                count + u64::from(damaged) >= RECORDS_WRITTEN,
                "byte {at}: {count} are left"
            );
            noticed += u32::from(damaged);
        }
        assert!(noticed > 3, "most of them hit nothing");
    }
}

#[test]
fn a_torn_tail_costs_only_the_records_that_were_in_it() {
    for whole in written() {
        let end = whole.iter().rposition(|byte| *byte != 0).unwrap();
        for length in [whole.len() - 1, end, end - 5000, end / 2, 100, 0] {
            let is_left = |number: &u64| {
                let found =
                    memchr::memmem::find(&whole[..length.saturating_sub(4)], &record(*number));
                found.is_some()
            };
            let left = (1..=RECORDS_WRITTEN).filter(is_left).count() as u64;
            assert_eq!(survivors(&whole[..length]), (left, true), "cut to {length}");
        }
    }
}

#[test]
fn a_damaged_value_falls_back_on_an_earlier_one() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal");
    let journal = Journal::open(&file, OPTIONS).unwrap();
    for value in ["mode shadow 1", "mode shadow 2"] {
        let (key, value) = ("lathe1".into(), value.into());
        wait(journal.submit(Change::Put { key, value }, Until::Durable));
    }
    let mut bytes = std::fs::read(&file).unwrap();
    drop(journal);
    while let Some(at) = memchr::memmem::find(&bytes, b"shadow 2") {
        bytes[at] = b'x';
    }
    bytes.pop();
    std::fs::write(&file, &bytes).unwrap();
    let values = Journal::open(&file, OPTIONS).unwrap().values("").unwrap();
    assert_eq!(values, [("lathe1".into(), b"mode shadow 1".into())]);
    assert!(file.with_extension("damaged").exists());
}

#[test]
fn a_record_that_goes_bad_while_the_file_is_open_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(&folder.path().join("journal"), OPTIONS).unwrap();
    (1..=3).for_each(|number| wait(append(&journal, record(number))));
    let transaction = journal.database.begin_write().unwrap();
    let mut records = transaction.open_table(RECORDS).unwrap();
    let mut sealed = records.get(("a", 1)).unwrap().unwrap().value().to_vec();
    records.insert(("a", 2), &*sealed).unwrap();
    sealed[50] ^= 1;
    records.insert(("a", 1), &*sealed).unwrap();
    drop(records);
    transaction.commit().unwrap();
    assert_eq!(journal.read("a", 0, 0).unwrap(), [(3, record(3))]);
}

#[test]
fn a_stream_stops_growing_while_the_disk_is_nearly_full() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options {
        spare_bytes: Some(u64::MAX),
        ..ROOMY
    };
    let journal = Journal::open(&folder.path().join("journal"), options).unwrap();
    (0..20).for_each(|_| wait(append(&journal, vec![1; 100_000])));
    let kept = journal.read("a", 0, usize::MAX).unwrap();
    assert_eq!((kept[0].0, kept.len()), (11, 10));
}

#[test]
fn the_file_stops_growing_at_the_cap() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal");
    let stream_bytes = 1 << 20;
    let journal = Journal::open(
        &file,
        Options {
            stream_bytes,
            ..OPTIONS
        },
    )
    .unwrap();
    for count in 1..=2000 {
        let (stream, record) = ("a".into(), vec![1; 30_000]);
        let receipt = journal.submit(
            Change::Append {
                stream,
                number: None,
                record,
            },
            Until::Durable,
        );
        if count % 20 == 0 {
            wait(receipt);
        }
    }
    assert!(file.metadata().unwrap().len() < 10 * stream_bytes);
}

#[test]
fn a_file_in_use_or_of_a_newer_format_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal");
    let refusal = || Journal::open(&file, OPTIONS).err().unwrap().0;
    let journal = Journal::open(&file, OPTIONS).unwrap();
    assert!(refusal().contains("another process"));
    let transaction = journal.database.begin_write().unwrap();
    transaction
        .open_table(ABOUT)
        .unwrap()
        .insert("format", 9)
        .unwrap();
    transaction.commit().unwrap();
    drop(journal);
    assert!(refusal().contains("version 9"));
}
