use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::PARSERS;
use crate::{spectrum, tdms};

const CASES: u32 = 1500;
const WORDS: [&[u8]; 16] = [
    b"",
    b"\n",
    b"|",
    b",",
    b"\"",
    b"(",
    b"-",
    b"NaN",
    b"1e308",
    b"99999999999999999999",
    "é".as_bytes(),
    b"\0",
    b"\0\0\0\0",
    b"\xFF",
    b"\xFF\xFF\xFF\xFF",
    b"\xFF\xFF\xFF\x7F",
];

fn good_inputs(parser: &str) -> Vec<Vec<u8>> {
    let texts = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().into()).collect();
    let reply = |kind: [u8; 2], bytes| kind.into_iter().chain((0..=255).cycle().take(bytes));
    match parser {
        "gcode" => texts(&[
            "O1000 <A-1>\nN10 T0101 (ROUGH)\nG1 X2. ; T3\nT020202\n",
            "T1 M06\nT2\nMSG \"T6\"\nm6\nM6T=103\n",
        ]),
        "shdr" => texts(&[
            "2027-01-02T08:00:00.5Z|load|41.5|block|\"G1 \\| X2\"|mode|UNAVAILABLE",
            "2027-01-02T08:00:00@60.0|x|Warning|101||HIGH|LIMIT",
            "|current|3|100|1 2.5 -4",
        ]),
        "dp5" => vec![
            reply([0x80, 1], 64).collect(),
            reply([0x81, 2], 3 * 256 + 64).collect(),
        ],
        "spectrum" => {
            let rows = (0..70).map(|row| format!("{};{row}\n", 0.02 * f64::from(row)));
            let columns = format!("keV;counts\n{}", rows.collect::<String>());
            let files = spectrum::tests::instrument_files().into_iter();
            files.chain([columns]).map(String::into_bytes).collect()
        }
        "tdms" => vec![tdms::tests::incremental(), tdms::tests::daqmx("Linear")],
        _ => texts(&[
            "time,load,tool\n2027-01-02T08:00:00Z,1.5,T1\n2027-01-02T08:00:01Z,2,T1\n",
            "Lathe 1\n\nZeit;Last\ns;%\n0,1;1.234,5\n0,2;\n0,3;7\n",
            "date\ttime\tload\n31.01.2027\t8:00:00 AM\t1\n31.01.2027\t8:00:01 AM\t2\n",
        ]),
    }
}

/// Each edit overwrites bytes with a word, or puts it in the place of some.
fn mutations(inputs: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let word = prop_oneof![
        select(&WORDS[..]).prop_map(<[u8]>::to_vec),
        any::<u8>().prop_map(|byte| vec![byte]),
    ];
    let edit = (any::<Index>(), word, proptest::option::of(0..12usize));
    (select(inputs), proptest::collection::vec(edit, 1..4)).prop_map(|(mut bytes, edits)| {
        for (place, word, removed) in edits {
            let at = place.index(bytes.len() + 1);
            let end = bytes.len().min(at + removed.unwrap_or(word.len()));
            bytes.splice(at..end, word);
        }
        bytes
    })
}

#[test]
fn every_parser_keeps_its_promises_on_damaged_input() {
    for (parser, holds) in PARSERS {
        let inputs = good_inputs(parser);
        assert!(inputs.iter().all(|input| holds(input)), "{parser}");
        let mut runner = TestRunner::new(Config {
            cases: CASES,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        });
        let taken = Cell::new(0);
        let checked = runner.run(&mutations(inputs), |input| {
            taken.set(taken.get() + u32::from(holds(&input)));
            Ok(())
        });
        assert_eq!(checked, Ok(()), "{parser}");
        assert!(taken.get() > CASES / 50, "{parser} took {}", taken.get());
    }
}

/// With `TAKT_FUZZ_CORPUS`, it also leaves the good inputs there, for libFuzzer to start from.
#[test]
fn a_good_input_cut_short_anywhere_breaks_no_promise() {
    for (parser, holds) in PARSERS {
        for (number, input) in good_inputs(parser).iter().enumerate() {
            let taken = (0..input.len()).filter(|end| holds(&input[..*end]));
            assert!(taken.count() < input.len(), "{parser}");
            if let Some(corpus) = std::env::var_os("TAKT_FUZZ_CORPUS") {
                let folder = std::path::Path::new(&corpus).join(parser);
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(folder.join(format!("good-{number}")), input).unwrap();
            }
        }
    }
}
