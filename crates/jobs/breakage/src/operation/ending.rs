//! Whether an operation has come to its end, and how it has gone when it has.

use super::{Candidate, Judge, Operation, Start};

/// What has ended an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The program has gone on to another tool, or the recording is over.
    Passed,
    /// The machine has stopped, or its readings have.
    Stopped,
    /// The load has run through the reference.
    Through,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// There is no reference.
    Unwatched,
    /// As the good cycles.
    Usual,
    /// It was seen from start to end, and had no fault, but is not the operation that was taught.
    Different { edited: bool },
    /// It cut nothing, and took much less time.
    Dry,
    /// Not all of it was seen or made.
    Doubtful(String),
}

impl Operation {
    fn is_whole(&self) -> bool {
        self.start != Start::Unseen && self.doubt.is_none()
    }

    pub fn is_complete(&self, judge: Judge) -> bool {
        let is_complete = |c: &Candidate| c.watch.is_complete(judge.shape(&c.watch));
        self.candidates.iter().any(is_complete)
    }

    /// Whether its cuts are over while its tool stays for the next operation of a model.
    pub fn is_through(&self, judge: Judge) -> bool {
        let Some(model) = judge.model else {
            return false;
        };
        let is_through = |c: &Candidate| {
            model.slots[c.watch.entry as usize].tool_stays
                && (c.watch.gauge.corridor).is_through(&judge.shape(&c.watch).outline)
        };
        !self.candidates.is_empty() && self.candidates.iter().all(is_through)
    }

    /// Whether a stop now would be its end, and not a hold within it.
    pub fn is_at_end(&self, judge: Judge) -> bool {
        let is_at_end = |c: &Candidate| {
            let (watch, shape) = (&c.watch, judge.shape(&c.watch));
            let (outline, corridor) = (&shape.outline, &watch.gauge.corridor);
            let tail = &outline.steps[outline.last()];
            let is_resting = corridor
                .waiting(outline)
                .is_some_and(|(rest, _)| rest == outline.last());
            let has_seen_all =
                !corridor.adrift || watch.cut_share(shape) > 0.85 || corridor.is_through(outline);
            watch.is_complete(shape) && has_seen_all && (is_resting || tail.end - tail.start < 3.0)
                || self.is_whole() && watch.is_stalled(shape, false)
        };
        self.candidates.iter().any(is_at_end)
    }

    /// Keeps the reference that explains it best.
    fn choose(&mut self, judge: Judge) {
        let rank = |c: &Candidate| {
            let shape = judge.shape(&c.watch);
            let has_cuts = shape.outline.has_cuts();
            let fits = (
                c.watch.is_usual(shape) && has_cuts,
                c.watch.is_complete(shape) && has_cuts,
            );
            let mistiming = (c.watch.gauge.frames as f32 / shape.outline.duration.0.max(1.0))
                .ln()
                .abs();
            (
                fits,
                c.is_expected,
                -(c.watch.gauge.corridor.cost() + 20.0 * mistiming) as i64,
            )
        };
        let best = self.candidates.drain(..).rev().max_by_key(rank);
        self.candidates.extend(best);
    }

    /// Ends it. A fault may be found only now.
    pub fn close(&mut self, judge: Judge, ending: Ending) -> Outcome {
        self.choose(judge);
        let is_whole = self.is_whole();
        let Some(Candidate {
            watch, tolerance, ..
        }) = self.candidates.first_mut()
        else {
            return match (&self.doubt, self.start) {
                (Some(doubt), _) => Outcome::Doubtful(doubt.clone()),
                (None, Start::Unseen) => Outcome::Doubtful("its start was not seen".into()),
                _ => Outcome::Unwatched,
            };
        };
        let (reference, shape) = (judge.reference(watch), judge.shape(watch));
        let is_recut = watch.is_recut(self.trust.may_be_recut);
        let (is_complete, is_empty) = (watch.is_complete(shape), watch.is_empty(shape));
        let has_passed = ending == Ending::Passed;
        let has_had_its_time = watch.has_had_its_time(shape, has_passed);
        let must_cut = is_whole && !is_recut && !(self.trust.may_be_air && watch.is_recut(true));
        if must_cut && watch.is_stalled(shape, has_passed) {
            watch.find_absence(shape);
        } else if must_cut
            && has_had_its_time
            && (has_passed || watch.gauge.corridor.is_resting(&shape.outline))
        {
            let doubt = match (self.paused, self.overridden) {
                (true, _) => 2.5,
                (_, true) => 1.5,
                _ => 1.0,
            };
            watch.mind_the_time(shape, doubt * *tolerance, judge.manner.feed.is_some());
            if !self.paused && !self.overridden && ending != Ending::Through {
                watch.mind_the_ending(shape, doubt * *tolerance);
            }
        }
        if is_whole && (is_complete || has_had_its_time) {
            let is_disturbed = self.paused || self.overridden || is_recut;
            watch.conclude(reference, is_disturbed, *tolerance);
        }
        let is_brief = (watch.gauge.frames as f32) < 0.15 * shape.outline.duration.0;
        let doubtful = |why: &str| Outcome::Doubtful(why.into());
        let is_joined = self.start == Start::Unseen && watch.cut_share(shape) < 0.85;
        match &self.doubt {
            Some(doubt) if !self.off_rate => doubtful(doubt),
            _ if self.off_rate && self.start == Start::Seen && judge.model.is_none() => {
                Outcome::Different { edited: true }
            }
            Some(doubt) => doubtful(doubt),
            None if is_joined => doubtful("its start was not seen"),
            None if is_recut || self.trust.may_be_air && is_empty => {
                doubtful("the program was restarted, so the part may have been cut already")
            }
            None if watch.edited => Outcome::Different { edited: true },
            None if is_empty
                && !has_had_its_time
                && !is_brief
                && !self.paused
                && !shape.is_coarse() =>
            {
                Outcome::Dry
            }
            None if watch.fault.is_none() && watch.is_usual(shape) => Outcome::Usual,
            None if watch.fault.is_none() && is_complete && (self.overridden || self.paused) => {
                Outcome::Usual
            }
            None if self.start == Start::Unseen => doubtful("its start was not seen"),
            None if is_complete
                || ending == Ending::Passed && !self.paused && judge.model.is_none() =>
            {
                Outcome::Different { edited: false }
            }
            None => doubtful("it ended early, with too few samples to judge"),
        }
    }
}
