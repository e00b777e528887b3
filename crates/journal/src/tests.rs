use std::collections::VecDeque;

use proptest::prelude::*;

use super::*;
use crate::writer::OVERHEAD_BYTES;

const OPTIONS: Options = Options {
    stream_bytes: 1000,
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

#[test]
fn a_flipped_byte_empties_its_record_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("journal");
    let journal = Journal::open(&file, OPTIONS).unwrap();
    for record in ["load 41.5", "load 42.5"] {
        let change = Change::Append {
            stream: "a".into(),
            number: None,
            record: record.into(),
        };
        wait(journal.submit(change, Until::Durable));
    }
    drop(journal);
    let mut bytes = std::fs::read(&file).unwrap();
    while let Some(at) = bytes.windows(9).position(|found| found == b"load 41.5") {
        bytes[at + 5] = b'1';
    }
    std::fs::write(&file, bytes).unwrap();
    let records = Journal::open(&file, OPTIONS)
        .unwrap()
        .read("a", 0, 100)
        .unwrap();
    assert_eq!(records, [(1, Vec::new()), (2, b"load 42.5".into())]);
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
