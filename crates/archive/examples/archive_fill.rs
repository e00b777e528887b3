//! Fills a folder with simulated samples, the way the service would from a backlog.
//!
//! `archive_fill FOLDER SECONDS` writes four machines with ten tags at 100 Hz, from 20:00 UTC on
//! 3 January 2027, and prints the count of samples.

use std::collections::HashSet;
use std::error::Error;

use takt_archive::{Archive, Recorder, Thoroughness};
use takt_store::Location;
use takt_wire::input::Body;
use takt_wire::time::SECOND;
use takt_wire::{Column, Delivery, Input, Link, Message, Moment, Samples};

const START_NS: i64 = 1_799_006_400 * SECOND;
const RATE_HZ: i64 = 100;
const MACHINES: i64 = 4;
const TAGS: [&str; 10] = [
    "spindle_load",
    "x_load",
    "y_load",
    "z_load",
    "spindle_speed",
    "feed",
    "coolant_bar",
    "temperature",
    "vibration_rms",
    "power_kw",
];

/// A cycle of 40 s with noise, to a hundredth like a 12-bit converter.
fn value(machine: i64, tag: usize, sample: i64) -> f64 {
    let mixed =
        ((sample * 64 + machine * 16) as u64 + tag as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let noise = ((mixed >> 40 & 255) + (mixed >> 48 & 255) + (mixed >> 56)) as f64 - 382.0;
    let level = (sample / 500 % 8 * 400) as f64 + 1000.0 * tag as f64;
    (2000.0 + level + noise) / 100.0
}

fn fill(archive: &Archive, machine: i64, seconds: i64) -> Result<(), String> {
    let (asset, mut recorder) = (format!("lathe{machine}"), Recorder::default());
    let mut folders = Vec::new();
    for second in 0..seconds {
        let rows = second * RATE_HZ..(second + 1) * RATE_HZ;
        let column = |(at, tag): (usize, &&str)| {
            let values = rows.clone().map(|sample| value(machine, at, sample));
            Column::of_numbers(*tag, values.collect())
        };
        let times = rows.clone().map(|row| START_NS + row * (SECOND / RATE_HZ));
        let samples = Samples {
            time_ns: times.collect(),
            columns: TAGS.iter().enumerate().map(column).collect(),
        };
        let (previous, number) = (second as u64, second as u64 + 1);
        let input = Input {
            moment: Some(Moment::fresh(START_NS + (second + 1) * SECOND)),
            body: Some(Body::Delivery(Delivery {
                source: "cnc".into(),
                reading: Some(samples.into()),
                link: Some(Link { number, previous }),
                ..Delivery::default()
            })),
        };
        recorder.input(&asset, number, &input.encode_to_vec())?;
        if recorder.bytes() > 24 << 20 || second + 1 == seconds {
            let written = archive.write(&recorder.take()).map_err(|error| error.0)?;
            folders.extend(written.into_iter().map(|it| it.folder));
        }
    }
    for folder in folders {
        let merge = || archive.merge_once(&folder, Thoroughness::Final, &mut HashSet::new());
        while merge().map_err(|error| error.0)? {}
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, seconds] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: archive_fill FOLDER SECONDS".into());
    };
    let seconds = seconds.parse()?;
    let archive = &Archive::open(&Location::Folder(folder.into()))?;
    std::thread::scope(|scope| {
        let start = |machine| scope.spawn(move || fill(archive, machine, seconds));
        let mut threads = Vec::from_iter((1..=MACHINES).map(start)).into_iter();
        threads.try_for_each(|thread| thread.join().map_err(|_| "a thread failed")?)
    })?;
    println!("{}", MACHINES * seconds * RATE_HZ * TAGS.len() as i64);
    Ok(())
}
