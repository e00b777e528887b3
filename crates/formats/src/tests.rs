//! The promises of recordings and labels tables, on files as people save them.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray, TimestampMillisecondArray};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use takt_wire::time::{MILLISECOND, SECOND};
use takt_wire::{Reading, Samples};

use crate::{DateOrder, Labels, Recording, TimeUnit, Timing, inspect};

const CLEAN: &str = "time_s,load,state\n0,41.5,run\n0.5,1042.25,run\n1,-0.125,feed hold\n";
/// 2027-01-31T20:00:00Z
const EVENING_NS: i64 = 1_801_425_600 * SECOND;

fn saved(content: impl AsRef<[u8]>) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    std::fs::write(&path, content).unwrap();
    (folder, path)
}

fn read(content: impl AsRef<[u8]>, timing: &Timing) -> Result<Recording, String> {
    let (_folder, path) = saved(content);
    Recording::read(&path, timing).map_err(|error| error.to_string())
}

fn at(rate: f64) -> Timing {
    Timing {
        rate: Some(rate),
        ..Timing::default()
    }
}

fn load(content: &str) -> Result<Vec<f64>, String> {
    let recording = read(content, &at(1.0))?;
    recording
        .numbers("load")
        .map(<[f64]>::to_vec)
        .map_err(|error| error.to_string())
}

fn times(content: &str) -> Result<Vec<i64>, String> {
    Ok(read(content, &Timing::default())?.samples.time_ns)
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, words: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(words), "{message}");
}

#[test]
fn an_untidy_file_reads_like_a_clean_one() {
    let samples = |content: &[u8]| -> Samples {
        let recording = read(content, &Timing::default()).unwrap();
        recording.select(&["load"], &["state"]).unwrap()
    };
    let clean = samples(CLEAN.as_bytes());
    assert_eq!(clean.time_ns, [0, SECOND / 2, SECOND]);
    assert_eq!(clean.columns[0].numbers, [41.5, 1042.25, -0.125]);
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let untidy = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", ").replace("run", "\"run\""),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\r\n\r\n,,,\r\n"),
        CLEAN.replace("time_s,load,state", "Time [s],LOAD (%),State"),
        CLEAN.replace("time_s,load,state", "时间（秒）,load,state"),
        CLEAN.replace("time_s,load,state", "time,load,state\ns,%,"),
        CLEAN.replace("state", "state\n,-,"),
        CLEAN.replace("1042.25", "\"1,042.25\"").replace('-', "−"),
        format!("\u{feff}Export of lathe 1,,\nRate,2,\n,,\n{CLEAN}"),
        format!("sep=;\nLathe 1, north, early shift\n{german}"),
        german.replace("1042", "1.042"),
    ];
    for content in untidy {
        assert_eq!(samples(content.as_bytes()), clean, "{content}");
    }
    let wide = format!("\u{feff}{german}");
    let wide: Vec<u8> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(samples(&wide), clean);
}

#[test]
fn a_single_column_may_have_decimal_commas() {
    assert_eq!(load("load\n1,5\n2\n3,25\n").unwrap(), [1.5, 2.0, 3.25]);
}

#[test]
fn a_mark_that_fits_both_ways_is_read_only_where_the_file_settles_it() {
    assert_eq!(load("load;x\n1,234;0,5\n").unwrap(), [1.234]);
    assert_eq!(load("load,x\n\"1,234\",0.5\n").unwrap(), [1234.0]);
    assert_refused(
        load("load\tx\n7\t1\n1,234\t2\n"),
        ":3: column \"load\": \"1,234\" could be",
    );
    assert_refused(load("load;x\n1.234;0,5\n"), "could be 1.234 or 1234");
    assert_refused(load("load;x\n1,5;1\n1.5;2\n"), "another decimal mark");
}

#[test]
fn a_stray_word_is_named_with_its_line_and_never_taken_for_the_header() {
    assert_refused(
        load("load\r\n\r\n1\r\n\r\nERR\r\n3\r\n4\r\n"),
        ":5: column \"load\": \"ERR\"",
    );
    assert_refused(
        load("x,load\n1,2\nx,load\n3,4\n5,6\n"),
        ":3: column \"load\"",
    );
    assert_refused(load("1,2\n3,4\n"), "no header");
}

#[test]
fn a_broken_table_is_refused_with_its_line() {
    assert_refused(
        load("x,load\n1,2\n3,4,5\n6,7\n8,9\n"),
        ":3: the header has 2 cells",
    );
    assert_refused(
        load("x,load\n1,2\n3,4\n5,6\n7"),
        ":5: the header has 2 cells",
    );
    assert_refused(load("load,note\n1,a\n2,\"b\n3,c\n"), ":3: a quotation mark");
    assert_refused(load("load,load\n1,2\n"), ":1: two columns");
    assert_refused(load("x,load\n"), "no rows");
    assert_refused(
        load("x,load\na,1\nb,2\nTotal,3\n"),
        ":4: column \"x\": \"Total\"",
    );
    assert_refused(load("time,load\n3,1\n2,1\n1,1\n"), "run backwards");
    assert_refused(
        read(b"x,load\n1,\xb0C\n", &at(1.0)),
        ":2: this is not UTF-8",
    );
}

#[test]
fn missing_values_are_bad_values_and_keep_their_rows() {
    let bad = |content| {
        load(content)
            .unwrap()
            .iter()
            .map(|n| u8::from(n.is_nan()))
            .collect::<Vec<_>>()
    };
    assert_eq!(bad("x,load\n1,\n2,#N/A\n3,inf\n4,4\n"), [1, 1, 1, 0]);
    assert_eq!(bad("load\n1\n\"\"\n\n2\n"), [0, 1, 0]);
    assert_eq!(
        bad("x,load\n1,1\n,\n2,2\n,\n,\n,\n3,3\n"),
        [0, 0, 1, 1, 1, 0]
    );
}

#[test]
fn a_missing_column_is_answered_with_those_that_exist() {
    assert_refused(load("转矩,power\n1,2\n"), "there are \"转矩\", \"power\"");
    assert_refused(load("Load,LOAD\n1,2\n"), "spell it exactly");
}

#[test]
fn the_unit_of_a_numeric_time_is_never_guessed() {
    let bare = "time,load\n0,1\n20,1\n40,1\n140,1\n";
    assert_refused(times(bare), "does not state its unit");
    let in_ms = Timing {
        time_unit: Some(TimeUnit::Ms),
        ..Timing::default()
    };
    let expected = [0, 20, 40, 140].map(|ms| ms * MILLISECOND);
    for (timing, timed) in [(in_ms, true), (at(50.0), false)] {
        let recording = read(bare, &timing).unwrap();
        assert_eq!(recording.samples.time_ns, expected);
        assert_eq!((recording.rate_hz, recording.timed), (50.0, timed));
    }
}

#[test]
fn usual_spellings_of_a_date_give_one_instant() {
    for spelling in [
        "2027-01-31T20:00:0#.5Z",
        "2027-02-01 01:30:0#.5+0530",
        "2027-01-31 20:00:0#.5 UTC",
        "2027/1/31 20:00:0#.5",
        "31.01.2027 20:00:0#,5",
        "31/01/2027 20:00:0#.5",
        "1/31/2027 8:00:0#.5 PM",
        "31-Jan-2027 20:00:0#.5",
        "January 31, 2027 20:00:0#.5",
        "2027年1月31日 20:00:0#.5",
    ] {
        let [first, second] = ["0", "1"].map(|second| spelling.replace('#', second));
        let found = times(&format!("time;load\n{first};1\n{second};2\n"));
        let expected = [1, 3].map(|halves| EVENING_NS + halves * SECOND / 2);
        assert_eq!(found, Ok(expected.to_vec()), "{spelling}");
    }
    let apart = times("Date,Time,load\n2027-01-31,20:00:00,1\n2027-01-31,20:00:01,1\n");
    assert_eq!(apart.unwrap()[0], EVENING_NS);
    let epoch = times("time_s,load\n1801425600.02,1\n1801425600.04,1\n");
    assert_eq!(epoch.unwrap()[0], EVENING_NS + 20 * MILLISECOND);
}

#[test]
fn a_date_that_could_be_two_days_needs_its_order() {
    let content = "time,load\n01/02/2027 20:00,1\n01/02/2027 20:01,1\n";
    assert_refused(
        times(content),
        ":2: column \"time\": \"01/02/2027 20:00\" could have",
    );
    let day_first = Timing {
        date_order: Some(DateOrder::Dmy),
        ..Timing::default()
    };
    let first = read(content, &day_first).unwrap().samples.time_ns[0];
    assert_eq!(first, EVENING_NS + 86_400 * SECOND);
}

#[test]
fn times_of_day_run_on_past_midnight() {
    let found = times("time,load\n23:59:59,1\n0:00:00,1\n").unwrap();
    assert_eq!(found[1] - found[0], SECOND);
}

#[test]
fn rounded_times_give_the_true_rate_and_repeated_ones_ask_for_it() {
    let stamped = |step_ms: f64| {
        let rows = (0..301).map(|row| format!("{},1\n", (f64::from(row) * step_ms).round()));
        read(
            format!("time_ms,load\n{}", rows.collect::<String>()),
            &Timing::default(),
        )
    };
    assert!((stamped(10.0 / 3.0).unwrap().rate_hz - 300.0).abs() < 1e-6);
    assert_refused(stamped(0.2), "give --rate");
}

#[test]
fn options_win_over_the_timing_that_a_model_remembers() {
    let remembered = Timing {
        time_column: Some("t".into()),
        ..at(250.0)
    };
    assert_eq!(Timing::default().or(&remembered), remembered);
    assert_eq!(at(500.0).or(&remembered), at(500.0));
}

fn parquet_file() -> Vec<u8> {
    let times = TimestampMillisecondArray::from(vec![1000, 1020]).with_timezone("Europe/Berlin");
    let columns: [(&str, ArrayRef); 3] = [
        ("at", Arc::new(times)),
        ("load", Arc::new(Float32Array::from(vec![Some(1.5), None]))),
        ("state", Arc::new(StringArray::from(vec!["run", "hold"]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn parquet_is_known_by_its_content() {
    let recording = read(parquet_file(), &Timing::default()).unwrap();
    assert_eq!(recording.samples.time_ns, [SECOND, 1020 * MILLISECOND]);
    let load = recording.numbers("load").unwrap();
    assert!(load[0] == 1.5 && load[1].is_nan());
    assert_eq!(recording.column("state").unwrap().texts, ["run", "hold"]);
}

#[test]
fn a_file_of_unknown_rate_can_be_inspected() {
    let (_folder, path) = saved("load,state\n1,run\n,run\n4,hold\n");
    let shown = inspect(&path, &Timing::default()).unwrap().to_string();
    for part in ["3 rows", "give --rate", "1 to 4, mean 2.5", "2 distinct"] {
        assert!(shown.contains(part), "{shown}");
    }
}

#[test]
fn labels_name_files_beside_the_table_however_the_paths_are_written() {
    let (folder, path) = saved(
        "Wear study\nFile;VB mm;tool\nw1\\a.csv;0,25;W1\n\nD:\\cuts\\w1\\b.csv;;w1\nc.csv;n/a;\n",
    );
    std::fs::create_dir(folder.path().join("w1")).unwrap();
    std::fs::write(folder.path().join("w1/b.csv"), "").unwrap();
    let labels = Labels::read(&path).unwrap();
    let expected = ["w1/a.csv", "w1/b.csv", "c.csv"].map(|name| folder.path().join(name));
    assert_eq!(labels.files(), expected);
    assert_eq!(labels.numbers("vb_mm").unwrap(), [Some(0.25), None, None]);
    assert_eq!(
        labels.texts("tool").unwrap(),
        [Some("W1".into()), Some("W1".into()), None]
    );
    assert_eq!(labels.groups("tool").unwrap_err().line, Some(6));
    assert_eq!(labels.numbers("tool").unwrap_err().line, Some(3));
}

#[test]
fn a_class_is_one_class_however_it_is_typed() {
    let (_folder, path) = saved("file,label\na,usé\nb,USE\u{301}\nc,ｕｓé\n");
    assert_eq!(
        Labels::read(&path).unwrap().groups("label").unwrap(),
        ["usé"; 3]
    );
}

#[test]
fn spectra_and_images_are_inspected_as_what_they_are() {
    let image = takt_wire::Image {
        width: 2,
        height: 1,
        pixels: vec![10, 30],
        ..Default::default()
    };
    let counts: String = (0..100).map(|channel| format!("{channel},7\n")).collect();
    for (content, words) in [
        (
            crate::image::to_png(&image).unwrap(),
            "2 by 1 pixels with a mean grey of 20",
        ),
        (
            format!("channel,counts\n{counts}").into(),
            "100 channels with 700 counts",
        ),
    ] {
        let (_folder, path) = saved(content);
        let shown = inspect(&path, &Timing::default()).unwrap().to_string();
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn no_row_of_a_labels_table_is_taken_for_a_heading() {
    for content in [
        "file,label\na,N\nb,A\nc,V\n",
        "file,vb\na,worn\nb,0.2\nc,0.3\n",
        "file\na\nb\nc\n",
    ] {
        let (_folder, path) = saved(content);
        assert_eq!(Labels::read(&path).unwrap().files().len(), 3, "{content}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_valid_samples_or_an_error(
        content in r#"(time|time_s|load|[-0-9]{1,20}|1e308|2027-01-31|8:00|[,;\t\n\n\r". é/]){0,40}"#,
    ) {
        if let Ok(recording) = read(content, &at(10.0)) {
            prop_assert_eq!(Reading::from(recording.samples).check(), Ok(()));
        }
    }

    #[test]
    fn a_damaged_parquet_file_gives_valid_samples_or_an_error(place: usize, byte: u8) {
        let mut bytes = parquet_file();
        let place = place % bytes.len();
        bytes[place] = byte;
        if let Ok(recording) = read(bytes, &at(10.0)) {
            prop_assert_eq!(Reading::from(recording.samples).check(), Ok(()));
        }
    }
}
