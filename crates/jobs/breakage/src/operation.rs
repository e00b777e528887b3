//! One operation under way, held against every reference that it may belong to.
//!
//! It has a fault only when none of them explains it.

mod ending;

pub use ending::{Ending, Outcome};
use serde::{Deserialize, Serialize};
use takt_wire::{Evidence, time};

use crate::conditions::Conditions;
use crate::evidence;
use crate::example::{Example, Recorder};
use crate::fault::Fault;
use crate::history::Context;
use crate::model::Model;
use crate::piece::Manner;
use crate::program::{Entry, Program};
use crate::reference::{Key, Reference, Shape};
use crate::watch::Watch;

/// No more references are tried at once, so that the state stays small.
pub const MAX_CANDIDATES: usize = 8;
/// By this share the rows may come faster or slower than those of the examples.
const RATE_TOLERANCE: f64 = 0.3;
/// Timestamps that are off by less than this say nothing about the rate.
const JITTER_NS: i64 = 100 * time::MILLISECOND;
/// An unexpected reference that costs this much more than another is ruled out.
const RULED_OUT: f32 = 12.0;
/// A spindle that has stood may take this long to run up.
const RUN_UP_NS: i64 = 3 * time::SECOND;
/// The samples that are recorded: of all signals together, of one, and for the evidence alone.
const RECORDED: (usize, usize, usize) = (8192, 4096, 512);

/// How an operation's start is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Start {
    /// It may have been under way for any time.
    #[default]
    Unseen,
    /// By a tool change, the running signal or the beginning of a recording.
    Seen,
    /// Only by the end of the one before, so it may not begin at all.
    Presumed,
}

/// What an operation is judged by.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub model: Option<&'a Model>,
    pub program: &'a Program,
    pub alarm_above: f32,
    pub manner: Manner,
}

impl<'a> Judge<'a> {
    pub fn reference(&self, watch: &Watch) -> &'a Reference {
        self.program.reference(watch.entry, self.model)
    }

    pub fn shape(&self, watch: &Watch) -> &'a Shape {
        &self.reference(watch).shape
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub watch: Watch,
    gains: (f32, f32),
    pub tolerance: f32,
    is_expected: bool,
}

/// How far an operation's faults are believed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Trust {
    /// It is known to be one of its candidates.
    pub is_known: bool,
    /// The program may have been restarted on a part on which this cut is already made.
    pub may_be_air: bool,
    /// Or partly made.
    pub may_be_recut: bool,
    /// It may wait for a part or for another path as long as it likes.
    pub may_wait: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub context: Context,
    pub key: Key,
    pub start: Start,
    pub start_ns: i64,
    pub trust: Trust,
    /// Its tool was in the spindle already.
    pub repeats_tool: bool,
    pub follows_stop: bool,
    /// The likeliest first.
    pub candidates: Vec<Candidate>,
    pub rows: usize,
    last_row: Vec<f32>,
    recorder: Recorder,
    /// The time of the last row, unless the machine has stood since.
    last_ns: Option<i64>,
    /// The time between neighbouring rows, and their number.
    clock: (i64, i64),
    /// The periods that have passed without a row, and are not yet made up for.
    owed: f32,
    off_rate: bool,
    /// The lowest feed override.
    slowest: f32,
    pub overridden: bool,
    /// Why it cannot be `ok`.
    pub doubt: Option<String>,
    pub paused: bool,
    pub alarmed: bool,
}

impl Operation {
    /// It is recorded in full only if it `may_teach`.
    pub fn new(
        context: Context,
        start: Start,
        time_ns: i64,
        signals: usize,
        may_teach: bool,
    ) -> Self {
        let samples = match may_teach {
            true => (RECORDED.0 / signals).min(RECORDED.1),
            false => RECORDED.2,
        };
        Self {
            context,
            key: Key {
                tool: context.tool,
                turn: 1,
            },
            start,
            start_ns: time_ns,
            trust: Trust::default(),
            repeats_tool: false,
            follows_stop: false,
            candidates: Vec::new(),
            rows: 0,
            last_row: Vec::new(),
            recorder: Recorder::new(signals, samples),
            last_ns: None,
            clock: (0, 0),
            owed: 0.0,
            off_rate: false,
            slowest: 1.0,
            overridden: false,
            doubt: None,
            paused: false,
            alarmed: false,
        }
    }

    /// Adds a reference to those that are tried: from its start, or from anywhere.
    pub fn consider(&mut self, judge: Judge, entry: &Entry, from_start: bool) {
        let is_new = self.candidates.iter().all(|c| c.watch.entry != entry.id);
        if !is_new || self.candidates.len() == MAX_CANDIDATES {
            return;
        }
        let reference = judge.program.reference(entry.id, judge.model);
        let is_expected = entry.contexts.contains(&self.context);
        // It would explain any lack of load.
        let is_deaf = !reference.shape.outline.has_cuts() && !reference.shape.is_coarse();
        if is_deaf && !is_expected && !self.candidates.is_empty() {
            return;
        }
        // Where the tool has other operations, one of those may follow.
        let stays = |model: &Model| model.slots[entry.id as usize].tool_stays;
        let circular = judge.model.is_some_and(stays) && judge.program.uses(entry.key.tool) == 1;
        let mut watch = Watch::new(entry.id, &reference.shape, from_start, circular);
        let costs = self
            .candidates
            .iter()
            .map(|c| c.watch.gauge.corridor.cost());
        watch
            .gauge
            .corridor
            .charge(costs.reduce(f32::min).unwrap_or(0.0));
        self.candidates.push(Candidate {
            watch,
            gains: entry.gains(),
            tolerance: judge.alarm_above * entry.widening,
            is_expected,
        });
    }

    fn conditions(&self, judge: Judge, candidate: &Candidate, skipped: f32) -> Conditions {
        let (manner, shape) = (judge.manner, judge.shape(&candidate.watch));
        let (feed, spindle) = (manner.feed.unwrap_or(1.0), manner.spindle.unwrap_or(1.0));
        // A faster spindle makes thinner chips but takes more power, so it may go either way.
        let turning = spindle.max(spindle.max(0.3).recip());
        let (low, high) = candidate.gains;
        Conditions {
            feed: manner.feed,
            has_knob: self.key.tool.is_some(),
            gains: (
                low * feed.clamp(0.1, 1.0) / turning,
                high * feed.max(1.0) * turning,
            ),
            skipped: skipped / (shape.stride * shape.frame) as f32,
            ramping: manner.ramping == Some(true),
            lag: manner.lag_ns.map(|lag_ns| shape.frames(lag_ns)),
            tolerance: candidate.tolerance,
            fall_tolerance: judge.alarm_above * (candidate.tolerance / judge.alarm_above).powf(0.4),
        }
    }

    pub fn take(&mut self, judge: Judge, time_ns: Option<i64>, row: &[f32], block: Option<u32>) {
        self.rows += 1;
        row.clone_into(&mut self.last_row);
        self.recorder.take(row, judge.manner.ramping, block);
        self.slowest = self.slowest.min(judge.manner.feed.unwrap_or(1.0));
        self.overridden |= judge.manner.is_overridden();
        let skipped = self.keep_time(judge, time_ns);
        let forecaster = judge.model.and_then(|model| model.forecaster.as_ref());
        let minds_waits = self.minds_waits(judge);
        for at in 0..self.candidates.len() {
            let now = self.conditions(judge, &self.candidates[at], skipped);
            let watch = &mut self.candidates[at].watch;
            let reference = judge.reference(watch);
            watch.take(reference, forecaster, (row, &now), self.trust.may_be_recut);
            if minds_waits && (watch.has_begun() || !self.trust.may_wait) {
                watch.mind_the_wait(&reference.shape, self.slowest / now.tolerance.max(1.0));
            }
            if let Some(failure) = watch.gauge.forecasting.failure.take() {
                self.doubt.get_or_insert(failure);
            }
        }
        if self.candidates.len() > 1 {
            self.rule_out();
        }
    }

    /// Where stops go untold, a long wait may be one.
    fn minds_waits(&self, judge: Judge) -> bool {
        let knows_stops = judge.manner.lag_ns.is_some() || self.key.tool.is_none();
        self.rows.is_multiple_of(4)
            && knows_stops
            && !self.paused
            && !self.trust.may_be_air
            && self.doubt.is_none()
    }

    /// Gives the periods that passed without a row.
    fn keep_time(&mut self, judge: Judge, time_ns: Option<i64>) -> f32 {
        let last_ns = std::mem::replace(&mut self.last_ns, time_ns);
        let Some(step_ns) = time_ns
            .zip(last_ns)
            .map(|(now, last)| now.saturating_sub(last))
        else {
            return 0.0;
        };
        self.clock = (self.clock.0.saturating_add(step_ns), self.clock.1 + 1);
        let Some(candidate) = self.candidates.first() else {
            return 0.0;
        };
        let period_ns = judge.shape(&candidate.watch).period_ns;
        // Its examples came with no times.
        if period_ns <= 0 {
            return 0.0;
        }
        let (elapsed_ns, due_ns) = (self.clock.0, self.clock.1.saturating_mul(period_ns));
        let allowed_ns =
            (JITTER_NS.max(2 * period_ns)).max((RATE_TOLERANCE * due_ns as f64) as i64);
        if !self.off_rate && elapsed_ns.abs_diff(due_ns) > allowed_ns.unsigned_abs() {
            let rate = self.clock.1 as f64 / time::to_seconds(elapsed_ns.max(1));
            let taught = time::to_seconds(period_ns).recip();
            self.off_rate = true;
            self.doubt.get_or_insert_with(|| {
                format!("samples come at {rate:.1} Hz, but its reference is for {taught:.1} Hz")
            });
        }
        self.owed = (self.owed + step_ns as f32 / period_ns as f32 - 1.0).max(-1.0);
        let skipped = (self.owed - 0.5).max(0.0);
        self.owed -= skipped;
        skipped
    }

    fn rule_out(&mut self) {
        let is_sound = |c: &Candidate| c.watch.fault.is_none() && !c.watch.edited;
        if self.candidates.iter().any(is_sound) {
            self.candidates.retain(is_sound);
        }
        let cost = |c: &Candidate| c.watch.gauge.corridor.cost();
        let least = self.candidates.iter().map(cost).fold(f32::MAX, f32::min);
        let mut is_first = true;
        self.candidates.retain(|c| {
            std::mem::take(&mut is_first) && c.is_expected || cost(c) <= least + RULED_OUT
        });
    }

    /// The fault of the likeliest reference, if each has one and no alarm has been given.
    pub fn fault(&self) -> Option<Fault> {
        let fault = self.candidates.first()?.watch.sure_fault()?;
        let is_sure = self
            .candidates
            .iter()
            .all(|c| c.watch.sure_fault().is_some());
        (is_sure && self.trust.is_known && !self.alarmed && !self.off_rate).then_some(fault)
    }

    pub fn watch(&self) -> Option<&Watch> {
        self.candidates.first().map(|candidate| &candidate.watch)
    }

    fn watches(&mut self) -> impl Iterator<Item = &mut Watch> {
        self.candidates.iter_mut().map(|c| &mut c.watch)
    }

    pub fn block(&mut self, judge: Judge, block: u32) {
        for watch in self.watches() {
            watch.block(judge.reference(watch), block);
        }
    }

    /// `before` is the manner until now.
    pub fn change_manner(&mut self, judge: Judge, before: Manner) {
        let now = judge.manner;
        for watch in self.watches() {
            let shape = judge.shape(watch);
            if (now.feed, now.spindle) != (before.feed, before.spindle) {
                watch.unsettle(shape);
            }
            if now.spindle != before.spindle && now.ramping.is_none() {
                watch.gauge.corridor.allow_run_up(shape.frames(RUN_UP_NS));
            }
        }
    }

    pub fn stop(&mut self, judge: Judge) {
        if self.last_ns.take().is_some() || !self.paused {
            self.watches()
                .for_each(|watch| watch.stop(judge.shape(watch)));
        }
    }

    /// The machine runs again, and had these values while it stood.
    pub fn resume(&mut self, judge: Judge, standing: &[f32], may_start_over: bool) {
        for watch in self.watches() {
            let shape = judge.shape(watch);
            let (outline, levels) = (&shape.outline, shape.outline.levels[shape.outline.main]);
            let load = standing.get(outline.main).map_or(0.0, |load| load.abs());
            let has_stood = load <= 0.5 * levels.air + 3.0 * levels.noise;
            // Only the first spindle's speed is told.
            let is_told =
                outline.knows_speed && judge.manner.ramping.is_some() && outline.main == 0;
            if has_stood && !is_told {
                watch.gauge.corridor.allow_run_up(shape.frames(RUN_UP_NS));
            }
            if may_start_over {
                watch.gauge.corridor.allow_start();
            }
        }
    }

    /// Goes on from a place that is not known.
    pub fn lose_place(&mut self, judge: Judge, reason: &str) {
        if self.has_begun() {
            self.doubt.get_or_insert_with(|| reason.into());
        } else {
            self.start = Start::Unseen;
        }
        self.last_ns = None;
        self.watches()
            .for_each(|watch| watch.lose_place(judge.shape(watch)));
    }

    /// Whether its work has begun, as far as anyone can tell.
    pub fn has_begun(&self) -> bool {
        self.start == Start::Seen
            || self.candidates.is_empty()
            || self.candidates.iter().any(|c| c.watch.has_begun())
    }

    pub fn seconds(&self) -> f64 {
        time::to_seconds(self.clock.0) * self.rows as f64 / self.clock.1.max(1) as f64
    }

    pub fn evidence(&self, judge: Judge, signal: usize, name: &str) -> Option<Evidence> {
        let candidate = self.candidates.first()?;
        let (watch, now) = (&candidate.watch, self.conditions(judge, candidate, 0.0));
        let recorded = (&self.recorder.example, self.rows, self.last_row[signal]);
        Some(evidence::of(
            (judge.shape(watch), watch, &now),
            (signal, name),
            recorded,
        ))
    }

    pub fn example(&mut self, grain: usize) -> Example {
        Example {
            period_ns: self.clock.0 / self.clock.1.max(1),
            grain,
            ..std::mem::take(&mut self.recorder.example)
        }
    }
}
