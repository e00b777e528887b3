//! Whether an operation has come to its end, and its verdict when it has.

use takt_wire::Finding;

use super::{Judge, Operation, Start};
use crate::track::Phase;
use crate::verdict::Judgement;
use crate::watch::Watch;

/// An operation with this share of its reference's samples has had its time.
const MOST: f32 = 0.7;

impl Operation {
    /// Whether it is only presumed to come, and the machine is still idle.
    pub fn is_awaited(&self) -> bool {
        self.start == Start::Presumed && matches!(self.best().phase(), Phase::Waiting { .. })
    }

    pub fn is_placed(&self) -> bool {
        !self.off_rate && !self.best().is_seeking()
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

    /// True each time that the place has been sought for twice as long as the references last.
    pub fn has_gone_astray(&mut self, judge: Judge) -> bool {
        let astray = self.watches.iter().all(|watch| {
            watch.is_seeking()
                && watch.gauge.track.waited > 2 * judge.reference(watch).shape.samples()
        });
        for watch in self.watches.iter_mut().filter(|_| astray) {
            watch.gauge.track.waited = 1;
        }
        astray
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
        self.best().gauge.track.is_at_end(shape, shape.slack)
    }

    /// Whether a pause now would be its end, and not a hold in the last of its cut.
    pub fn ends_with_a_pause(&self, judge: Judge) -> bool {
        let has_ended = |watch: &Watch| {
            let shape = &judge.reference(watch).shape;
            shape.onset.is_none() || watch.gauge.track.is_at_end(shape, shape.band)
        };
        self.alarmed || self.stayed_idle(judge) || self.whole(judge).is_some_and(has_ended)
    }

    /// Whether it has waited for its load as long as the whole operation takes.
    fn stayed_idle(&self, judge: Judge) -> bool {
        let idle = |watch: &Watch| {
            let shape = &judge.reference(watch).shape;
            let wait = shape.onset.as_ref().map_or(0, |onset| onset.longest_wait);
            matches!(watch.phase(), Phase::Waiting { .. })
                && watch.gauge.track.waited as f32 > wait as f32 + MOST * shape.samples() as f32
        };
        self.start == Start::Seen && self.watches.iter().all(idle)
    }

    /// Ends it, and gives its verdict unless it has had one.
    pub fn close(&mut self, judge: Judge, time_ns: i64) -> Option<Judgement> {
        self.settle(judge);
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
