//! One operation under way, held against every reference that it may belong to.
//!
//! It alarms only when none of them explains it.

mod ending;

use serde::{Deserialize, Serialize};
use takt_wire::{Finding, time};

use crate::model::Model;
use crate::reference::{Key, Reference};
use crate::track::Phase;
use crate::verdict::{Judgement, describe};
use crate::watch::Watch;

/// No more references are tried at once, so that the state stays small.
pub const MAX_CANDIDATES: usize = 8;
/// By this share the rows may come faster or slower than those that the model was trained on.
const RATE_TOLERANCE: f64 = 0.3;
/// Timestamps that are off by less than this say nothing about the rate.
const JITTER_NS: i64 = 100 * time::MILLISECOND;
/// A reference whose misfit is this much above another's is ruled out.
const RULED_OUT: f32 = 2.0;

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
    pub model: &'a Model,
    pub signals: &'a [String],
    pub alarm_above: f32,
}

impl<'a> Judge<'a> {
    pub fn reference(&self, watch: &Watch) -> &'a Reference {
        &self.model.references[watch.reference]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operation {
    /// Never empty.
    watches: Vec<Watch>,
    /// If its start was not seen: watches that suppose it began with its first row. They raise no
    /// alarm, but one that gets through its reference shows that nothing was missed.
    hopefuls: Vec<Watch>,
    start: Start,
    start_ns: i64,
    rows: usize,
    /// The time of a row since which there has been no break, and the rows after it.
    clock: Option<(i64, i64)>,
    /// Its rows do not come at the model's rate, so nothing that is measured counts.
    off_rate: bool,
    /// Why it cannot be `ok`.
    doubt: Option<String>,
    paused: bool,
    alarmed: bool,
}

impl Operation {
    /// `candidates` are places in the model, at least one. `row` is the operation's first.
    pub fn open(
        judge: Judge,
        candidates: &[usize],
        start: Start,
        time_ns: i64,
        row: &[f32],
    ) -> Self {
        let watch = |&index: &usize| {
            let reference = &judge.model.references[index];
            let onset = reference.shape.onset.as_ref();
            let idle = onset.is_some_and(|onset| !onset.is_loaded(row));
            let start_seen = start == Start::Seen || start == Start::Presumed && idle;
            Watch::new(index, reference, start_seen)
        };
        let watches: Vec<Watch> = candidates.iter().map(watch).collect();
        let seeking = watches.iter().filter(|watch| watch.is_seeking());
        let hopeful = |watch: &Watch| Watch::new(watch.reference, judge.reference(watch), true);
        Self {
            hopefuls: seeking.map(hopeful).collect(),
            watches,
            start,
            start_ns: time_ns,
            rows: 0,
            clock: None,
            off_rate: false,
            doubt: None,
            paused: false,
            alarmed: false,
        }
    }

    /// Takes a row, and gives the alarm if this is the one that makes it sure.
    pub fn take(
        &mut self,
        judge: Judge,
        time_ns: i64,
        row: &[f32],
        untimed: bool,
    ) -> Option<Judgement> {
        self.rows += 1;
        let drift = if untimed {
            0
        } else {
            self.drift(judge, time_ns)
        };
        for watch in self.watches.iter_mut().chain(&mut self.hopefuls) {
            let reference = judge.reference(watch);
            let (shape, track) = (&reference.shape, &mut watch.gauge.track);
            // Before the first operation the machine may wait for a part as long as it likes.
            if let (Phase::Waiting { .. }, Some(onset), 1..) =
                (track.phase, &shape.onset, watch.reference)
                && self.start == Start::Seen
                && track.waited > 2 * onset.longest_wait + shape.samples() / 2
            {
                track.follow(shape, shape.positions() / 2);
            }
            let forecaster = judge.model.forecaster.as_ref();
            watch.take(reference, forecaster, row, drift / shape.frame as isize);
            if let Some(failure) = watch.gauge.forecasting.failure.take() {
                self.doubt.get_or_insert(failure);
            }
        }
        self.review(judge);
        self.alarm(judge, time_ns)
    }

    /// Drops the suppositions that have failed, and adopts one that has held to the end.
    fn review(&mut self, judge: Judge) {
        self.hopefuls
            .retain(|watch| watch.score() <= judge.alarm_above);
        if self.watches.iter().all(Watch::is_seeking) {
            self.adopt(|watch| watch.phase() == Phase::Finished);
        }
        // After an idle spell, a reference that was spent on what came before may be the right one.
        if !self.alarmed
            && self
                .watches
                .iter()
                .any(|watch| watch.gauge.track.is_at_rest())
        {
            let is_spent = |watch: &&mut Watch| {
                watch.score() > judge.alarm_above || watch.phase() == Phase::Finished
            };
            for watch in self.watches.iter_mut().filter(is_spent) {
                *watch = Watch::new(watch.reference, judge.reference(watch), false);
            }
        }
    }

    fn adopt(&mut self, has_held: impl Fn(&Watch) -> bool) {
        if let Some(at) = self.hopefuls.iter().position(has_held) {
            self.watches = vec![std::mem::take(&mut self.hopefuls).swap_remove(at)];
        }
    }

    /// For when it may be ending.
    pub fn settle(&mut self, judge: Judge) {
        if !self.alarmed {
            self.adopt(|watch| {
                let shape = &judge.reference(watch).shape;
                watch.gauge.track.near_end(shape, shape.band)
            });
        }
    }

    /// How many more periods than rows there have been.
    fn drift(&mut self, judge: Judge, time_ns: i64) -> isize {
        let waiting = |watch: &Watch| matches!(watch.phase(), Phase::Waiting { .. });
        if self.watches.iter().all(waiting) {
            self.clock = None;
        }
        let (since_ns, rows) = self.clock.get_or_insert((time_ns, -1));
        *rows += 1;
        let period_ns = judge.model.period_ns;
        let (elapsed_ns, due_ns) = (time_ns - *since_ns, rows.saturating_mul(period_ns));
        let allowed_ns = JITTER_NS
            .max(2 * period_ns)
            .max((RATE_TOLERANCE * due_ns as f64) as i64);
        self.off_rate = (elapsed_ns - due_ns).abs() > allowed_ns;
        if self.off_rate {
            let rate = *rows as f64 / time::to_seconds(elapsed_ns.max(1));
            let trained = time::to_seconds(period_ns).recip();
            // What was measured at the wrong pace must not alarm later.
            self.watches.iter_mut().for_each(|watch| watch.worst = None);
            self.doubt.get_or_insert_with(|| {
                format!("samples come at {rate:.1} Hz, but the model is for {trained:.1} Hz")
            });
        }
        ((elapsed_ns - due_ns) / period_ns) as isize
    }

    /// The watches whose references have not been ruled out.
    fn contenders(&self) -> impl Iterator<Item = &Watch> {
        let misfits = self.watches.iter().map(|watch| watch.gauge.track.misfit);
        let least = misfits.fold(f32::MAX, f32::min);
        let fits = move |watch: &&Watch| watch.gauge.track.misfit <= least + RULED_OUT;
        self.watches.iter().filter(fits)
    }

    /// The watch that explains the operation best.
    fn best(&self) -> &Watch {
        let best = self
            .contenders()
            .min_by(|a, b| a.score().total_cmp(&b.score()));
        best.unwrap_or(&self.watches[0])
    }

    fn alarm(&mut self, judge: Judge, time_ns: i64) -> Option<Judgement> {
        let best = self.best();
        let worst = best.worst.filter(|worst| worst.score > judge.alarm_above)?;
        if self.alarmed || self.off_rate {
            return None;
        }
        let what = describe(&worst, &judge.signals[worst.signal], judge.model.period_ns);
        let seconds = time::to_seconds(time_ns - self.start_ns);
        let reason = format!("{what} at {seconds:.2} s");
        let alarm = self.judgement(judge, Finding::Alarm, time_ns, &reason);
        self.alarmed = true;
        Some(alarm)
    }

    pub fn judgement(&self, judge: Judge, finding: Finding, time_ns: i64, why: &str) -> Judgement {
        let best = self.best();
        let key = Some(judge.reference(best).key);
        Judgement {
            score: best
                .worst
                .filter(|_| finding != Finding::Unknown)
                .map(|worst| worst.score),
            elapsed_ns: Some(time_ns - self.start_ns),
            ..Judgement::new(finding, key, Some(time_ns), why)
        }
    }

    pub fn key(&self, judge: Judge) -> Key {
        judge.reference(self.best()).key
    }

    pub fn reference(&self) -> usize {
        self.best().reference
    }

    fn peak(&self) -> f32 {
        self.best().score()
    }

    /// Whether its work has begun, as far as anyone can tell.
    pub fn has_begun(&self) -> bool {
        self.start == Start::Seen
            || self.watches.iter().any(|watch| match watch.phase() {
                Phase::Waiting { .. } => false,
                Phase::Seeking { .. } if watch.worst.is_none() => {
                    self.start == Start::Unseen && watch.gauge.track.waited > 0
                }
                _ => true,
            })
    }

    pub fn pause(&mut self, judge: Judge) {
        (self.paused, self.clock) = (true, None);
        self.widen(judge);
        for watch in &mut self.watches {
            let shape = &judge.reference(watch).shape;
            watch.gauge.track.pause(shape);
        }
    }

    /// After an interruption it may be any operation of its tool.
    fn widen(&mut self, judge: Judge) {
        self.hopefuls.clear();
        let (tool, misfit) = (self.key(judge).tool, self.best().gauge.track.misfit);
        for (index, reference) in judge.model.references.iter().enumerate() {
            let is_new = self.watches.iter().all(|watch| watch.reference != index);
            if reference.key.tool == tool && is_new && self.watches.len() < MAX_CANDIDATES {
                let mut watch = Watch::new(index, reference, false);
                watch.gauge.track.misfit = misfit;
                self.watches.push(watch);
            }
        }
    }

    /// Whether it is a whole cycle that has come to rest before its place was found.
    pub fn may_have_ended(&self, judge: Judge) -> bool {
        let reference = judge.reference(self.best());
        reference.key.tool.is_none() && self.best().gauge.track.may_have_ended(&reference.shape)
    }

    pub fn doubt(&mut self, reason: &str) {
        if self.has_begun() {
            self.doubt.get_or_insert_with(|| reason.into());
        }
    }

    /// Goes on from a place that is not known.
    pub fn lose_place(&mut self, judge: Judge) {
        if !self.has_begun() {
            self.start = Start::Unseen;
        }
        self.clock = None;
        self.widen(judge);
        for watch in &mut self.watches {
            let shape = &judge.reference(watch).shape;
            watch.gauge.track.seek(shape);
        }
    }
}
