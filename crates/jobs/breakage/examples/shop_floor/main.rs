//! Runs the job with no model, on simulated machines or on recordings, and prints JSON lines.
//!
//!     shop_floor --seeds 0..40 --list      figures, after each false alarm and miss
//!     shop_floor --dump 7:31               one cycle's rows, and the verdicts up to there
//!     shop_floor --play runs.json          [{"settings": {..}, "files": [..]}, ..]

mod baselines;
#[path = "../../src/tests/shop_floor.rs"]
mod shop_floor;
mod tally;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};

use clap::Parser;
use serde_json::{Value, json};
use takt_breakage::Breakage;
use takt_formats::{Recording, Timing};
use takt_simulator::shop::Setup;
use takt_wire::time;

use crate::baselines::Trace;
use crate::shop_floor::{Floor, Monitor};
use crate::tally::Tally;

const CYCLES: u32 = 100;

#[derive(Parser)]
struct Options {
    /// One machine for each seed, with some 500 operations
    #[arg(long, value_name = "FROM..TO", default_value = "0..40")]
    seeds: String,
    /// Tell each false alarm and each missed break
    #[arg(long)]
    list: bool,
    /// Tell every operation
    #[arg(long)]
    all: bool,
    /// Also run a fixed envelope and whole-cycle DTW
    #[arg(long)]
    baselines: bool,
    #[arg(long, value_name = "SEED:CYCLE")]
    dump: Option<String>,
    #[arg(long, value_name = "FILE")]
    play: Option<PathBuf>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    if let Some(runs) = &options.play {
        return play(runs);
    }
    if let Some(place) = &options.dump {
        let (seed, cycle) = place.split_once(':').ok_or("write SEED:CYCLE")?;
        dump(seed.parse()?, cycle.parse()?);
        return Ok(());
    }
    let (from, to) = options.seeds.split_once("..").ok_or("write FROM..TO")?;
    let mut tallies: [Tally; 3] = Default::default();
    for seed in from.parse()?..to.parse()? {
        simulate(seed, &options, &mut tallies);
    }
    let named = ["takt", "envelope", "dtw"].into_iter().zip(tallies);
    for (name, tally) in named.take(if options.baselines { 3 } else { 1 }) {
        println!("{}", tally.summary(name));
    }
    Ok(())
}

fn simulate(seed: u64, options: &Options, [takt, envelope, dtw]: &mut [Tally; 3]) {
    let setup = Setup::mixed(seed, CYCLES);
    let looks_hz = 1.0 / time::to_seconds(setup.period_ns.max(setup.refresh_ns[0]));
    let machine = format!("seed {seed} {:?} {looks_hz} Hz", setup.control);
    let (mut floor, mut trace) = (Floor::new(setup, json!({})), Trace::default());
    (0..CYCLES).for_each(|_| trace.extend(&floor.cycle()));
    floor.pause();
    let (outcomes, strays) = floor.outcomes();
    for outcome in &outcomes {
        let blunder = takt.count(outcome, &trace.time_ns);
        if options.all || options.list && blunder.is_some() {
            println!("{} {machine} {outcome}", blunder.unwrap_or("-"));
        }
    }
    // A second path's operation is still open at the end, so its truth is not known.
    let known_ns = outcomes.iter().rfind(|o| o.truth.path == 1);
    let known_ns = known_ns.map_or(i64::MAX, |outcome| outcome.truth.end_ns);
    for stray in strays.iter().filter(|stray| stray.time_ns < known_ns) {
        if takt.count_stray(stray) && options.list {
            let seconds = time::to_seconds(stray.time_ns);
            println!("STRAY {machine} at {seconds:.2}: {}", stray.verdict.reason);
        }
    }
    if options.baselines {
        let truths: Vec<_> = outcomes.into_iter().map(|o| o.truth).collect();
        let judged = [baselines::envelope, baselines::dtw].map(|judge| judge(&trace, &truths));
        for (tally, outcomes) in [envelope, dtw].into_iter().zip(judged) {
            for outcome in outcomes {
                tally.count(&outcome, &trace.time_ns);
            }
        }
    }
}

fn dump(seed: u64, cycle: u32) {
    let mut floor = Floor::new(Setup::mixed(seed, CYCLES), json!({}));
    let samples = (0..cycle).map(|_| floor.cycle()).last().unwrap_or_default();
    let names: Vec<_> = samples.columns.iter().map(|c| &c.name[..]).collect();
    println!("time_s,{}", names.join(","));
    for (row, time_ns) in samples.time_ns.iter().enumerate() {
        let cells = samples.columns.iter().map(|c| match c.texts.get(row) {
            Some(text) => text.clone(),
            None => c.numbers[row].to_string(),
        });
        let cells: Vec<_> = cells.collect();
        println!("{:.2},{}", time::to_seconds(*time_ns), cells.join(","));
    }
    floor.outcomes().0.iter().for_each(|o| eprintln!("{o}"));
}

#[derive(serde::Deserialize)]
struct Run {
    settings: Value,
    /// With their own times, which run on from one to the next.
    files: Vec<PathBuf>,
}

/// Prints a line for each run, which lists its verdicts.
fn play(runs: &Path) -> Result<(), Box<dyn Error>> {
    let runs: Vec<Run> = serde_json::from_slice(&std::fs::read(runs)?)?;
    let (mut read, shared) = (BTreeMap::new(), runs.len() > 1);
    for run in runs {
        let mut monitor = Monitor::new(run.settings);
        for file in run.files {
            let samples = match read.remove(&file) {
                Some(samples) => samples,
                None => Recording::read(&file, &Timing::default())?.samples,
            };
            monitor.watch(&samples);
            read.extend(shared.then_some((file, samples)));
        }
        let said = monitor.said.into_iter().map(|mut said| {
            let details = &mut said.verdict.details;
            details.insert("time_s".into(), time::to_seconds(said.time_ns).into());
            details.insert("held".into(), said.held_ns.is_some().into());
            said.verdict
        });
        println!("{}", json!(said.collect::<Vec<_>>()));
    }
    Ok(())
}
