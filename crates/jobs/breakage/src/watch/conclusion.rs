//! What can be said of an operation only from its whole course: a cut that never came, or was short.

use super::Watch;
use crate::fault::{Cause, Departure, Fault};
use crate::measure::{Measure, TOTALS};
use crate::reference::{Reference, Shape, Usual};

/// The score of a cut that did not come.
const ABSENT_SCORE: f32 = 4.0;
/// With less than this share of its time under load, an operation has cut nothing.
const NOTHING: f32 = 0.15;

impl Watch {
    /// The time under load, as a share of the usual. It is the kinder of two figures, since an
    /// override does not slow every cut.
    pub fn cut_share(&self, shape: &Shape) -> f32 {
        let (fed, clock) = self.gauge.corridor.cut_time;
        fed.max(clock) / shape.outline.cut_time.0.max(1.0)
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn is_empty(&self, shape: &Shape) -> bool {
        shape.outline.has_cuts() && self.cut_share(shape) < NOTHING
    }

    /// Whether it would be whole if it ended now.
    pub fn is_complete(&self, shape: &Shape) -> bool {
        let outline = &shape.outline;
        if outline.has_cuts() {
            self.gauge.corridor.may_be_through(outline) && self.cut_share(shape) > 0.55
        } else {
            self.gauge.frames as f32 >= 0.6 * outline.duration.0
        }
    }

    /// Whether it has gone as the good cycles did, but for a told override.
    pub fn is_usual(&self, shape: &Shape) -> bool {
        let (outline, corridor) = (&shape.outline, &self.gauge.corridor);
        let (usual, scatter) = outline.cut_time;
        let allowed = scatter.max(0.12 * usual) + 2.0;
        let (fed, clock) = corridor.cut_time;
        let is_on_time = (fed.min(clock) - allowed..fed.max(clock) + allowed).contains(&usual);
        let is_unexplained = corridor.unexplained
            > 1.5 * outline.unexplained + 0.15 * usual + 6.0 * outline.grain as f32;
        self.is_complete(shape)
            && !self.edited
            && (!outline.has_cuts() || shape.is_coarse() || is_on_time && !is_unexplained)
    }

    /// The rest that it stands in, if cuts are due and the time under load lacks them.
    fn stalled(&self, shape: &Shape) -> Option<(usize, f32)> {
        let (outline, corridor) = (&shape.outline, &self.gauge.corridor);
        let (rest, age) = corridor.waiting(outline)?;
        let due = outline.cut_from(rest) / outline.cut_from(0).max(1.0);
        let is_lacking = self.cut_share(shape)
            < 1.0 - (0.6 * due).min(0.15 + outline.cut_time.1 / outline.cut_time.0.max(1.0));
        let is_short = due * outline.cut_time.0 > (0.5 * outline.cut_time.1).max(3.0);
        let is_stuck = !corridor.may_be_through(outline);
        (is_lacking && is_short && is_stuck && !corridor.adrift).then_some((rest, age))
    }

    /// Whether it has lasted as long as if the cuts that it lacks had been fed through air.
    /// An override surely changes the time of its cuts. If the program `has_passed` on, it need not.
    pub fn has_had_its_time(&self, shape: &Shape, has_passed: bool) -> bool {
        let (outline, frames) = (&shape.outline, self.gauge.frames as f32);
        let (feed, in_air) = (
            self.gauge.fed / frames.max(1.0),
            outline.duration.0 - outline.cut_time.0,
        );
        let mut progress = self.gauge.fed + (1.0 - feed) * in_air.max(0.0);
        progress = progress.max(self.gauge.fed);
        if has_passed {
            progress = progress.max(frames);
        }
        let lacking = outline.cut_time.0 * (1.0 - self.cut_share(shape)).max(0.0);
        progress >= 0.97 * outline.duration.0 - 0.35 * lacking
    }

    pub fn is_stalled(&self, shape: &Shape, has_passed: bool) -> bool {
        let is_overdue = |(rest, age): (usize, f32)| {
            let rest = &shape.outline.steps[rest];
            has_passed || age > 1.1 * (rest.end - rest.start) + shape.outline.grain as f32
        };
        self.stalled(shape).is_some_and(is_overdue) && self.has_had_its_time(shape, has_passed)
    }

    /// Finds a fault if it has waited for a cut nearly as long as all the rest takes.
    /// `feed` is the lowest override that there has been.
    pub fn mind_the_wait(&mut self, shape: &Shape, feed: f32) {
        let (outline, corridor) = (&shape.outline, &self.gauge.corridor);
        let Some((rest, age)) = corridor.waiting(outline) else {
            return;
        };
        let (rest, spare) = (
            &outline.steps[rest],
            outline.duration.1 - outline.duration.0,
        );
        let cuts_end = outline.steps[outline.last()].start;
        let patience = (0.9 * (cuts_end - rest.start)).max(3.0 * (rest.end - rest.start));
        let is_late = age * feed.min(1.0) > patience + spare + 6.0;
        if is_late && corridor.is_idle(outline) && self.stalled(shape).is_some() {
            self.find_absence(shape);
        }
    }

    pub fn find_absence(&mut self, shape: &Shape) {
        let cause = match self.is_empty(shape) {
            true => Cause::Empty(shape.outline.main),
            false => Cause::Short(shape.outline.main, self.cut_share(shape)),
        };
        self.find(Fault::new(ABSENT_SCORE, cause));
    }

    /// Finds a fault if the load was there too briefly, and yet the operation took no less time.
    pub fn mind_the_time(&mut self, shape: &Shape, tolerance: f32, is_feed_told: bool) {
        let (outline, corridor) = (&shape.outline, &self.gauge.corridor);
        let ((usual, scatter), (shortest, longest)) = (outline.cut_time, outline.duration);
        let lacking = usual * (1.0 - self.cut_share(shape));
        // A fast feed shortens the operation too, which shows only if its length is steady.
        let is_no_feed = is_feed_told
            || longest - shortest < 2.0 * lacking
                && self.gauge.frames as f32 > shortest - 0.2 * lacking;
        if outline.has_cuts()
            && lacking > tolerance * scatter
            && is_no_feed
            && !corridor.adrift
            && !shape.is_coarse()
        {
            self.find_absence(shape);
        }
    }

    /// Finds a fault if the last cut ended early, and the way home took as much longer. Stock moves
    /// only a cut's start, and a wait only its operation's end.
    pub fn mind_the_ending(&mut self, shape: &Shape, tolerance: f32) {
        let (outline, corridor) = (&shape.outline, &self.gauge.corridor);
        let rest = corridor
            .rests(outline)
            .find(|(step, ..)| *step == outline.last());
        let (Some([cut, home]), Some((_, age, overrun))) = (outline.ending, rest) else {
            return;
        };
        let is_plain =
            outline.steps[outline.last()].must_show() && !corridor.adrift && !shape.is_coarse();
        let (early, late) = (cut.mean - overrun, age - home.mean);
        let is_early = early > (0.55 * tolerance * cut.reach).max(0.5 * late);
        let is_short = outline.cut_time.0 * (1.0 - self.cut_share(shape)) > 0.5 * early;
        if is_early && is_short && late > 0.8 * tolerance * home.reach && is_plain {
            self.find_absence(shape);
        }
    }

    /// Judges the totals. The spectra of an operation that was `disturbed` are not those of its
    /// reference.
    pub fn conclude(&mut self, reference: &Reference, disturbed: bool, tolerance: f32) {
        let shape = &reference.shape;
        if !disturbed {
            self.confirm(shape);
        }
        let totals: Vec<f32> = self.gauge.totals().collect();
        let departure = |(at, (total, usual)): (usize, (f32, &Usual))| {
            let (measure, change) = (Measure::total(at % TOTALS), total - usual.centre);
            let score = match measure {
                Measure::Work if !shape.is_coarse() => 0.0,
                Measure::Work => -change / usual.width,
                _ if disturbed || !self.is_complete(shape) => 0.0,
                _ => change.abs() / usual.width,
            };
            Departure {
                score,
                signal: at / TOTALS,
                measure,
                share: change.exp(),
            }
        };
        let departures = totals
            .into_iter()
            .zip(&reference.totals)
            .enumerate()
            .map(departure);
        let Some(worst) = departures.max_by(|a, b| a.score.total_cmp(&b.score)) else {
            return;
        };
        self.peak = self.peak.max(worst.score);
        if worst.score > tolerance {
            self.find(Fault::new(worst.score, Cause::Fine(worst)));
        }
    }
}
