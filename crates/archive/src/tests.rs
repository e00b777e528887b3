use std::collections::HashSet;
use std::path::Path;

use proptest::prelude::*;
use takt_settings::{ArchiveSettings, Document, Plant};
use takt_wire::input::Body;
use takt_wire::time::{MILLISECOND, SECOND, VALID, to_timestamp};
use takt_wire::{
    Column, Decision, Delivery, Evidence, Finding, Input, Link, Message, Mode, Moment, Ruling,
    Samples, Verdict,
};

use super::*;
use crate::part::DAY_NS;
use crate::rows::{ReadingRow, TABLES};

const ASSET: &str = "车床 1=100%";
const MIDNIGHT_NS: i64 = 20_822 * DAY_NS;

fn open(folder: &Path) -> Archive {
    Archive::open(&Location::Folder(folder.into())).unwrap()
}

/// Batch `number` of a spool, with two samples of two tags. The twentieth spans midnight.
fn batch(number: u64) -> Input {
    let time_ns = MIDNIGHT_NS + (number as i64 - 20) * SECOND - MILLISECOND;
    let samples = Samples {
        time_ns: vec![time_ns, time_ns + 2 * MILLISECOND],
        columns: vec![
            Column::of_numbers("load", vec![number as f64, f64::NAN]),
            Column::of_texts("block", vec![format!("N{number}"), String::new()]),
        ],
    };
    let previous = number - 1;
    Input {
        moment: Some(Moment::fresh(time_ns)),
        body: Some(Body::Delivery(Delivery {
            reading: Some(samples.into()),
            link: Some(Link { number, previous }),
            ..Delivery::default()
        })),
    }
}

/// As a replica would that has a checkpoint at `from`, and flushes at `to`.
fn write(archive: &Archive, log: &[Input], from: usize, to: usize) -> Vec<Written> {
    let mut recorder = Recorder::default();
    for (offset, input) in log.iter().enumerate().take(to) {
        if offset == from {
            recorder.take();
        }
        let protobuf = input.encode_to_vec();
        recorder.input(ASSET, offset as u64, &protobuf).unwrap();
    }
    archive.write(&recorder.take()).unwrap()
}

fn merge_all(archive: &Archive, table: Table) {
    for part in archive.list(table, &table.to_string()).unwrap() {
        let merge = || archive.merge_once(&part.folder, Thoroughness::Final, &mut HashSet::new());
        while merge().unwrap() {}
    }
}

/// NaN is not equal to itself, but its bytes are.
fn encoded(inputs: impl IntoIterator<Item = Result<Logged, Error>>) -> Vec<Vec<u8>> {
    let inputs = inputs.into_iter();
    inputs.map(|it| it.unwrap().input.encode_to_vec()).collect()
}

fn assert_holds(archive: &Archive, log: &[Input], batches: u64) {
    let expected: Vec<_> = log.iter().map(Input::encode_to_vec).collect();
    assert_eq!(encoded(archive.inputs(ASSET, VALID).unwrap()), expected);
    let rows = archive.rows::<ReadingRow>(Table::Readings, &Selection::of(ASSET));
    let rows = rows.unwrap();
    assert_eq!(rows.len() as u64, 4 * batches);
    let loads: Vec<_> = rows.iter().filter_map(|row| row.value).collect();
    assert_eq!(loads, Vec::from_iter((1..=batches).map(|it| it as f64)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, failure_persistence: None, ..Default::default() })]

    /// Each write either sees the files so far, or is a zombie's that saw none. Each merge may be
    /// cut short, so that its sources stay.
    #[test]
    fn whoever_writes_and_merges_each_row_is_read_once(
        steps in prop::collection::vec((0..6usize, 1..9usize, any::<[bool; 3]>()), 4..10),
    ) {
        let (folder, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let archive = open(folder.path());
        let log: Vec<_> = (1..=80).map(batch).collect();
        let copy = |from: &Archive, to: &Archive| {
            for entry in from.store.list("").unwrap() {
                let content = from.store.get(&entry.key).unwrap().unwrap();
                to.store.put(&entry.key, content).unwrap();
            }
        };
        let mut stored = 0usize;
        for (step, (back, length, [zombie, merges, crashes])) in steps.into_iter().enumerate() {
            let aside = open(&scratch.path().join(step.to_string()));
            let from = stored.saturating_sub(back);
            write(if zombie { &aside } else { &archive }, &log, from, from + length);
            copy(&aside, &archive);
            stored = stored.max(from + length);
            if merges {
                copy(&archive, &aside);
                merge_all(&archive, Table::Inputs);
                merge_all(&archive, Table::Readings);
            }
            if crashes {
                copy(&aside, &archive);
            }
            assert_holds(&archive, &log[..stored], stored as u64);
        }
        merge_all(&archive, Table::Readings);
        assert_holds(&archive, &log[..stored], stored as u64);
        let files = archive.store.list("readings").unwrap().len();
        assert_eq!(files, if stored < 20 { 1 } else { 2 });
    }
}

#[test]
fn a_resent_batch_is_an_input_again_but_gives_no_samples() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, log) = (open(folder.path()), [1, 2, 1, 2, 3].map(batch));
    write(&archive, &log, 0, 5);
    assert_holds(&archive, &log, 3);
    let again = write(&archive, &log, 2, 5);
    assert!(again.iter().all(|written| written.rows == 0));
    assert_eq!(
        archive.assets(Table::Readings).unwrap(),
        [ASSET.into()].into()
    );
    let from_ns = MIDNIGHT_NS - 18 * SECOND - MILLISECOND;
    let blocks = archive.readings(ASSET, &["block"], from_ns..VALID.end, 4);
    assert_eq!(
        blocks.unwrap()["block"].columns[0].texts,
        ["N2", "", "N3", ""]
    );
    assert!(archive.readings(ASSET, &[], VALID, 11).is_err());
}

#[test]
fn inputs_keep_their_order_through_a_clock_set_back_a_merge_and_a_new_log() {
    let folder = tempfile::tempdir().unwrap();
    let archive = open(folder.path());
    let (log, anew) = ([19, 22, 18, 23, 17, 24].map(batch), [25, 26].map(batch));
    for from in 0..6 {
        write(&archive, &log, from, from + 1);
    }
    write(&archive, &anew, 0, 2);
    let mut inputs = archive.inputs(ASSET, VALID).unwrap();
    let first = inputs.next();
    merge_all(&archive, Table::Inputs);
    let expected: Vec<_> = log.iter().chain(&anew).map(Input::encode_to_vec).collect();
    assert_eq!(encoded(first.into_iter().chain(inputs)), expected);
}

#[test]
fn a_folder_that_is_written_to_all_day_stays_small_and_cheap() {
    let folder = Folder {
        table: Table::Readings,
        asset: ASSET.into(),
        day: 0,
    };
    for flush_bytes in [3_000, 40_000, 3_000_000] {
        let (mut parts, mut merged_bytes) = (Vec::<Part>::new(), 0);
        for offset in 0..2000 {
            parts.push(Part {
                folder: folder.clone(),
                log: 0,
                first: offset,
                last: offset,
                times_ns: 0..SECOND,
                bytes: flush_bytes,
                modified_ns: 0,
                unique_from: offset,
            });
            while let Some(sources) = merge::plan(&parts, Thoroughness::Thrifty, &|_| false) {
                let bytes = parts[sources.clone()].iter().map(|part| part.bytes).sum();
                parts[sources.start].bytes = bytes;
                parts.drain(sources.start + 1..sources.end);
                merged_bytes += bytes;
            }
            let small = parts.iter().filter(|part| part.bytes < FULL_BYTES).count();
            assert!(small <= 20, "{small} small files of {flush_bytes}");
        }
        assert!(merged_bytes <= 6 * 2000 * flush_bytes, "{merged_bytes}");
    }
}

#[test]
fn a_damaged_file_is_named_and_its_neighbours_are_merged_around_it() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, log) = (open(folder.path()), [1, 2, 3, 4, 5].map(batch));
    for from in 0..5 {
        write(&archive, &log, from, from + 1);
    }
    let part = &archive.list(Table::Inputs, "inputs").unwrap()[2];
    archive.store.put(&part.key(), "PAR1").unwrap();
    let mut damaged = HashSet::new();
    let mut merge = || archive.merge_once(&part.folder, Thoroughness::Final, &mut damaged);
    assert!(merge().unwrap_err().0.contains(&part.key()));
    while merge().unwrap() {}
    assert_eq!(archive.store.list("inputs").unwrap().len(), 3);
    let read = archive.inputs(ASSET, VALID).unwrap().map(|it| it.is_ok());
    assert_eq!(Vec::from_iter(read), [true, true, false]);
}

fn decision(origin: u64, finding: Finding) -> Decision {
    let mut verdict = Verdict::new(finding, "=why");
    (verdict.id, verdict.asset) = (Some(origin.to_string()), Some(ASSET.into()));
    verdict.time = Some(to_timestamp(MIDNIGHT_NS + (origin as i64 - 3) * SECOND + 7));
    (verdict.job, verdict.score) = ("breakage".into(), Some(0.1));
    verdict.details.insert("elapsed_s".into(), 1.5.into());
    let ruling = serde_json::json!({
        "job": "breakage", "mode": Mode::Auto, "verdicts": [verdict], "setpoints": [], "repeats": [],
        "evidence": {"2": Evidence { image_png: vec![7], ..Evidence::default() }},
    });
    Decision {
        origin,
        rulings: vec![serde_json::from_value::<Ruling>(ruling).unwrap()],
        ..Decision::default()
    }
}

fn write_decisions(archive: &Archive, decisions: &[Decision]) {
    let mut recorder = Recorder::default();
    for decision in decisions {
        recorder.decision(ASSET, decision);
        archive.write(&recorder.take()).unwrap();
    }
}

#[test]
fn verdicts_come_back_whole_and_once() {
    use Finding::{Alarm, Ok};
    let folder = tempfile::tempdir().unwrap();
    let (archive, all) = (open(folder.path()), Selection::of(ASSET));
    let log = [(1, Alarm), (2, Alarm), (1, Alarm), (3, Ok), (4, Alarm)];
    let log = log.map(|(origin, finding)| decision(origin, finding));
    write_decisions(&archive, &log);
    let verdicts = archive.verdicts(&all).unwrap();
    let expected = [0, 1, 3, 4].map(|at| &log[at].rulings[0].verdicts[0]);
    assert!(verdicts.iter().map(|it| &it.verdict).eq(expected));
    let found = archive
        .verdict(ASSET, "2", MIDNIGHT_NS - SECOND + 7)
        .unwrap();
    assert_eq!(found.unwrap().evidence.unwrap().image_png, [7]);
    let latest = |only| {
        let latest = archive.latest_verdicts(&all, only, 2).unwrap();
        Vec::from_iter(latest.iter().map(|it| it.offset))
    };
    assert_eq!([latest(Only::All), latest(Only::Alarms)], [[4, 3], [4, 2]]);
}

fn settings(folder: &Path, archive: &str) -> ArchiveSettings {
    let file = folder.join("plant.toml");
    std::fs::write(&file, format!("[assets.a]\n[archive]\n{archive}")).unwrap();
    let plant = Document::load(&file, |document| Plant::read(document, &[], |_, _, _| {}));
    plant.unwrap().archive
}

#[test]
fn retention_takes_the_bulk_first_and_only_the_archives_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let archive = open(folder.path());
    write_decisions(&archive, &[decision(1, Finding::Alarm)]);
    write(&archive, &[batch(1)], 0, 1);
    archive.put_checkpoint(ASSET, 7, "score", b"state").unwrap();
    let saved = &archive.checkpoints(ASSET).unwrap()[0];
    assert_eq!(archive.checkpoint(saved).unwrap().unwrap(), b"state");
    archive.store.put("inputs/notes.txt", "mine").unwrap();
    let now_ns = archive.store.list("inputs").unwrap()[0].modified_ns;
    let left = |toml: &str, days: i64| {
        let settings = settings(folder.path(), toml);
        let survey = archive.survey(&settings, 0, now_ns + days * DAY_NS);
        let mut bytes = survey.unwrap().bytes;
        bytes.retain(|_, bytes| *bytes > 0);
        let names: Vec<_> = bytes.keys().map(Table::to_string).collect();
        (names.join(" "), bytes.into_values().sum::<u64>())
    };
    let all = "inputs readings operations verdicts checkpoints";
    assert_eq!(left("", 89).0, all);
    let (tables, bytes) = left("keep_days.readings = inf", 9000);
    assert_eq!(tables, "readings operations verdicts");
    let less = format!("max_gb = {}", (bytes - 10) as f64 / 1e9);
    assert_eq!(left(&less, 0).0, "operations verdicts");
    assert_eq!(left("keep_days.operations = 7", 8).0, "verdicts");
    assert_eq!(left("max_gb = 1e-9", 0).0, "");
    assert_eq!(archive.store.folders("").unwrap(), ["inputs"]);
}

#[test]
fn another_format_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(FORMAT_KEY), "2\n").unwrap();
    let archive = open(folder.path());
    let read = archive.verdicts(&Selection::default()).map(drop);
    for refusal in [read, archive.write(&Rows::default()).map(drop)] {
        assert!(refusal.unwrap_err().0.contains("version 2"));
    }
}

#[test]
fn the_manual_lists_every_column() {
    let manual = include_str!("../../../docs/archive.md");
    for (table, schema) in TABLES {
        let start = format!("| `{table}` |");
        let line = manual.lines().find(|line| line.starts_with(&start));
        for column in schema().fields().iter().map(|field| field.name()) {
            let general = ["time", "offset"].contains(&column.as_str());
            let listed = line.unwrap().contains(&format!("`{column}`"));
            let alike = *table == Table::CandidateVerdicts;
            assert!(general || listed || alike, "{table}.{column}");
        }
    }
}
