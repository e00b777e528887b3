//! A machine tool on a shop floor, with all that befalls it, and the truth of each operation.
//!
//! `path` carries out programs and knows the physics. `report` shows of that only what a control
//! tells: filtered, rounded, and some of it late. `mix` draws whole machines from a seed.

mod dice;
mod mix;
mod path;
mod program;
mod report;
mod script;
mod spindle;
mod tools;
mod truth;
mod writer;

#[cfg(test)]
mod tests;

pub use program::{Motion, Move, Operation, Process, Program};
pub use script::{Event, Fault, What};
use takt_wire::{Reading, Samples, time};
pub use truth::{Nuisance, Truth};

use self::dice::Dice;
use self::path::Path;
use self::report::Report;
use crate::{Machine, News};

/// The physics takes steps no longer than this.
const STEP_NS: i64 = 10 * time::MILLISECOND;

/// Whose words and habits the tags follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Fanuc,
    MtConnect,
}

/// A machine and its work.
#[derive(Clone, Debug)]
pub struct Setup {
    pub seed: u64,
    pub control: Control,
    /// The time between rows, and the share of it by which a row may come late.
    pub period_ns: i64,
    pub jitter: f64,
    /// The times between two looks at the loads, at the tool, block, state and override, and at
    /// the other tags. Rows repeat a value meanwhile.
    pub refresh_ns: [i64; 3],
    /// The load meters' resolution and noise, in percent, and their time constant.
    pub resolution: f64,
    pub noise: f64,
    pub meter_lag_s: f64,
    /// The load of the warm spindle at 1,000 rpm in air, in percent.
    pub air_load: f64,
    /// The load while the spindle's speed changes, and the time that 1,000 rpm take.
    pub run_up_load: f64,
    pub run_up_s: f64,
    /// The most by which a part's stock departs from the usual, as a share.
    pub stock: f64,
    /// The same for the time of a move that feeds.
    pub pace: f64,
    /// The least and the most time to change parts.
    pub loading_s: (f64, f64),
    /// Tools grow blunt, and are replaced at the end of their lives.
    pub wears: bool,
    /// After a tool's fault the operator gives up the part at the operation's end, and replaces
    /// the tool. Otherwise the tool stays as it is.
    pub attended: bool,
    pub counter_stuck: bool,
    /// For each path of the control.
    pub work: Vec<Work>,
}

/// What one path does. It begins with the first program.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub programs: Vec<Program>,
    pub script: Vec<Event>,
}

/// Its tags are those of takt-edge's FOCAS source. It takes the setpoint `feed_hold`.
pub struct Cnc {
    setup: Setup,
    dice: Dice,
    paths: Vec<(Path, Report)>,
    /// How far the physics has come.
    now_ns: i64,
    /// When the next row is due, and when it really comes.
    due_ns: i64,
    next_ns: i64,
}

impl Cnc {
    /// It begins in the pause before its first part.
    pub fn new(mut setup: Setup, start_ns: i64) -> Self {
        let mut dice = Dice::new(setup.seed);
        let work = std::mem::take(&mut setup.work).into_iter().enumerate();
        let paths = work.map(|(number, work)| {
            let report = Report::new(number, &work, dice.split());
            (Path::new(number, work, &setup, dice.split()), report)
        });
        Self {
            paths: paths.collect(),
            now_ns: start_ns - setup.period_ns,
            due_ns: start_ns,
            next_ns: start_ns,
            dice,
            setup,
        }
    }

    /// Runs the first path through one pause and the part after it, and gives the recording.
    pub fn next_cycle(&mut self) -> Samples {
        let ended = self.cycles();
        self.record(|cnc| cnc.cycles() == ended)
    }

    /// How many parts the first path has finished or given up.
    pub fn cycles(&self) -> u32 {
        self.paths.first().map_or(0, |(path, _)| path.ended)
    }

    /// The operations that have ended since the last call. The last few thousand are kept.
    pub fn truths(&mut self) -> Vec<Truth> {
        let paths = self.paths.iter_mut();
        paths.flat_map(|(path, _)| path.truths.drain(..)).collect()
    }

    fn record(&mut self, goes_on: impl Fn(&Self) -> bool) -> Samples {
        let mut time_ns = Vec::new();
        while !self.paths.is_empty() && goes_on(self) {
            while self.now_ns < self.next_ns {
                let step_ns = STEP_NS.min(self.next_ns - self.now_ns);
                self.now_ns += step_ns;
                for (path, report) in &mut self.paths {
                    path.step(&self.setup, self.now_ns, time::to_seconds(step_ns));
                    report.follow(&self.setup, path, self.now_ns, step_ns);
                }
            }
            time_ns.push(self.now_ns);
            self.paths.iter_mut().for_each(|(_, report)| report.row());
            self.due_ns += self.setup.period_ns;
            let late = self.dice.within(0.0, self.setup.jitter) * self.setup.period_ns as f64;
            self.next_ns = self.due_ns + late as i64;
        }
        let reports = self.paths.iter_mut();
        let columns = reports.flat_map(|(_, report)| report.columns()).collect();
        Samples { time_ns, columns }
    }
}

impl Machine for Cnc {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let samples = self.record(|cnc| cnc.next_ns <= until_ns);
        if samples.rows() == 0 {
            Reading::default()
        } else {
            samples.into()
        }
    }

    fn apply(&mut self, name: &str, value: f64, _subject: Option<&str>) -> Result<f64, String> {
        if name != "feed_hold" || value != 1.0 {
            return Err(format!(
                "a machine tool takes feed_hold = 1, not {name} = {value}"
            ));
        }
        for (path, _) in &mut self.paths {
            path.hold(self.next_ns);
        }
        Ok(value)
    }

    fn news(&mut self) -> Vec<News> {
        let paths = self.paths.iter_mut();
        paths.flat_map(|(path, _)| path.news.drain(..)).collect()
    }
}
