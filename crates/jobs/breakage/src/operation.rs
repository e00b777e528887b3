//! One operation under way, held against every reference that it may belong to.
//!
//! It alarms only when none of them explains it.

use serde::{Deserialize, Serialize};
use takt_wire::{Finding, time};

use crate::model::Model;
use crate::reference::{Key, Reference};
use crate::track::Phase;
use crate::verdict::{Judgement, describe};
use crate::watch::Watch;

/// By this share the rows may come faster or slower than those that the model was trained on.
const RATE_TOLERANCE: f64 = 0.3;
/// Timestamps that are off by less than this say nothing about the rate.
const JITTER_NS: i64 = 100 * time::MILLISECOND;
/// A reference that fits this much worse than another, in spans times frames, is ruled out.
const RULED_OUT: f32 = 2.0;
/// An operation with this share of its reference's samples has had its time.
const MOST: f32 = 0.7;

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
    pub alarmed: bool,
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
        Self {
            watches: candidates.iter().map(watch).collect(),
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
        for watch in &mut self.watches {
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
        }
        self.alarm(judge, time_ns)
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

    pub fn peak(&self) -> f32 {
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

    /// Whether it is only presumed to come, and the machine is still idle.
    pub fn is_awaited(&self) -> bool {
        self.start == Start::Presumed && matches!(self.best().phase(), Phase::Waiting { .. })
    }

    pub fn is_placed(&self) -> bool {
        !self.off_rate && !matches!(self.best().phase(), Phase::Seeking { .. })
    }

    /// Whether it has surely run its course, so that the next of the cycle is due.
    pub fn is_sure(&self, judge: Judge) -> bool {
        self.is_complete(judge) && !self.alarmed && !self.off_rate
    }

    /// Whether every reference that may be its own has run out.
    pub fn is_finished(&self, judge: Judge) -> bool {
        let finished = |watch: &Watch| watch.phase() == Phase::Finished;
        let dismissed = |watch: &Watch| !self.alarmed && watch.score() > judge.alarm_above;
        finished(self.best()) && self.contenders().all(|w| finished(w) || dismissed(w))
    }

    /// Whether the load has fitted no reference for twice as long as the longest lasts.
    pub fn is_astray(&self, judge: Judge) -> bool {
        self.watches.iter().all(|watch| {
            matches!(watch.phase(), Phase::Seeking { .. })
                && watch.gauge.track.waited > 2 * judge.reference(watch).shape.samples()
        })
    }

    /// Whether it would be whole if it ended now.
    pub fn is_complete(&self, judge: Judge) -> bool {
        self.whole(judge).is_some()
    }

    fn whole(&self, judge: Judge) -> Option<&Watch> {
        let whole = |watch: &&Watch| {
            let shape = &judge.reference(watch).shape;
            watch.gauge.track.near_end(shape, shape.band)
        };
        let is_best = |watch: &&Watch| watch.score() <= judge.alarm_above.max(self.peak());
        self.contenders().filter(is_best).find(whole)
    }

    /// Whether so little is left that nothing could be judged in it.
    pub fn is_at_end(&self, judge: Judge) -> bool {
        let shape = &judge.reference(self.best()).shape;
        self.best().gauge.track.near_end(shape, shape.slack)
    }

    /// Whether it has waited for its load as long as the whole operation takes.
    pub fn stayed_idle(&self, judge: Judge) -> bool {
        let idle = |watch: &Watch| {
            let shape = &judge.reference(watch).shape;
            let wait = shape.onset.as_ref().map_or(0, |onset| onset.longest_wait);
            matches!(watch.phase(), Phase::Waiting { .. })
                && watch.gauge.track.waited as f32 > wait as f32 + MOST * shape.samples() as f32
        };
        self.start == Start::Seen && self.watches.iter().all(idle)
    }

    pub fn pause(&mut self) {
        (self.paused, self.clock) = (true, None);
        self.watches.iter_mut().for_each(|w| w.gauge.track.pause());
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
        for watch in &mut self.watches {
            let shape = &judge.reference(watch).shape;
            watch.gauge.track.seek(shape);
        }
    }

    /// Ends it, and gives its verdict unless it has had one.
    pub fn close(&mut self, judge: Judge, time_ns: i64) -> Option<Judgement> {
        if self.alarmed || !self.has_begun() {
            return None;
        }
        if let Some(whole) = self.whole(judge) {
            self.watches = vec![whole.clone()];
        }
        let (complete, idle) = (self.is_complete(judge), self.stayed_idle(judge));
        for watch in self.watches.iter_mut().filter(|_| self.doubt.is_none()) {
            let reference = judge.reference(watch);
            let share = self.rows as f32 / reference.shape.samples() as f32;
            // Without an onset, the totals do not need the place.
            let had_its_time = reference.shape.onset.is_none() && (MOST..2.0).contains(&share);
            let missed = watch.gauge.track.missed > reference.shape.band;
            if idle {
                watch.conclude_idle(reference);
            } else if complete && !missed || had_its_time && self.start == Start::Seen {
                watch.conclude(reference, self.paused || self.start == Start::Unseen);
            }
        }
        if let Some(alarm) = self.alarm(judge, time_ns) {
            return Some(alarm);
        }
        let (track, shape) = (
            &self.best().gauge.track,
            &judge.reference(self.best()).shape,
        );
        let placed = matches!(track.phase, Phase::Following { .. } | Phase::Finished);
        let (finding, why) = match &self.doubt {
            Some(doubt) => (Finding::Unknown, doubt.as_str()),
            None if complete && track.missed <= shape.band => (Finding::Ok, "within its limits"),
            None if self.paused && self.start == Start::Seen => (
                Finding::Unknown,
                "it was paused, and not all of it could be watched",
            ),
            None if self.start != Start::Seen && (complete || !placed) => {
                (Finding::Unknown, "its start was not seen")
            }
            None => (
                Finding::Unknown,
                "it ended early, with too few samples to judge",
            ),
        };
        Some(self.judgement(judge, finding, time_ns, why))
    }
}
