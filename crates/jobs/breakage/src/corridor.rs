//! Keeps every place in an outline at which the machine may be, and alarms when none is left.
//!
//! A rest may last any time and a cut may run late, so a wait or a slow feed raises no alarm. Only a load that
//! goes before its cut can have ended does, or one far above every cut. Doubt about the place is
//! just more places, so it can delay an alarm but never cause one.

mod ceiling;
mod motion;

use serde::{Deserialize, Serialize};

use crate::conditions::Conditions;
use crate::outline::{Kind, Levels, Outline, Step, UNBOUNDED};
use motion::{Fit, Place};

/// A gross departure counts once it has lasted this many frames.
const LASTING: usize = 3;
/// Until this share of its usual time has passed, a rest is hardly over.
const EARLIEST: f32 = 0.8;

/// A load that no place explains.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gross {
    pub signal: usize,
    pub is_rise: bool,
    /// Above the load in air.
    pub seen: f32,
    pub usual: f32,
    pub limit: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Corridor {
    /// In the order of their steps, one in each at most, and never none.
    places: Vec<Place>,
    /// The place was lost, or never known.
    pub adrift: bool,
    /// The last rest may lead to the first cut again.
    circular: bool,
    /// By how much each signal's load in air is off, as on a cold machine.
    pub offsets: Vec<f32>,
    frames_in_air: f32,
    /// The main signal's lowest offset since the run-up. The load in air is no higher.
    valley: Option<f32>,
    /// The frames left in which the spindle may run up.
    grace: f32,
    /// After a stop in a cut: the frames left for the load to be back, and those that it has been.
    resuming: Option<(f32, usize)>,
    /// The load did not come back, so what follows may have been cut already.
    pub restarted: bool,
    /// The frames for which the load has been too high, and what it has been held against.
    too_high: Option<(usize, Gross)>,
    /// The frames of the last jolt, and those left in which a fall of the load would follow it.
    jolt: (usize, usize),
    /// The frames for which the control's tags lag.
    lag: f32,
    was_overridden: bool,
    /// The recent load over the usual one.
    heaviness: f32,
    /// The sum and the count of such shares, since the feed last changed.
    pub own_gain: (f32, f32),
    /// At the programmed feed, and by the clock.
    pub cut_time: (f32, f32),
    cut_when_lost: f32,
    /// The frames in which the load was too high for every place.
    pub unexplained: f32,
    #[serde(skip)]
    loads: Vec<f32>,
    #[serde(skip)]
    entered: Vec<Place>,
}

impl Corridor {
    pub fn new(outline: &Outline, start_seen: bool, circular: bool) -> Self {
        let mut corridor = Self {
            places: vec![Place::new(0, 0.0, 0.0)],
            circular,
            offsets: vec![0.0; outline.levels.len()],
            heaviness: 1.0,
            ..Self::default()
        };
        if !start_seen {
            corridor.scatter(outline);
        }
        corridor
    }

    /// Forgets the place.
    pub fn scatter(&mut self, outline: &Outline) {
        let cost = self.cost();
        let steps = 0..outline.steps.len();
        self.places = steps.map(|at| Place::anywhere(outline, at, cost)).collect();
        (self.adrift, self.resuming, self.cut_when_lost) = (true, None, self.cut_time.0);
    }

    /// The machine has stopped. `patience` is the time that the load may take to come back.
    pub fn stop(&mut self, outline: &Outline, patience: f32) {
        let is_in_cut = |place: &Place| !outline.steps[place.step].is_rest();
        if self.places.iter().any(is_in_cut) {
            // A rest that the falling load has only just entered proves nothing.
            let is_resting = |place: &Place| !is_in_cut(place) && place.age > patience;
            self.resuming = (!self.places.iter().any(is_resting)).then_some((patience, 0));
        }
        for place in &mut self.places {
            place.under = 0;
            place.hurry(outline.grain as f32 + self.lag.max(1.0));
        }
        self.too_high = None;
    }

    /// The first cut may have been made already, as far as so many frames.
    pub fn skip(&mut self, frames: f32) {
        self.places.iter_mut().for_each(|place| place.hurry(frames));
        self.cut_time = (self.cut_time.0 + frames, self.cut_time.1 + frames);
    }

    /// The program may have been started over.
    pub fn allow_start(&mut self) {
        self.enter(Place::new(0, 0.0, self.cost()));
    }

    pub fn allow_run_up(&mut self, frames: f32) {
        self.grace = self.grace.max(frames);
    }

    /// Makes it comparable with one that began earlier.
    pub fn charge(&mut self, cost: f32) {
        self.places.iter_mut().for_each(|place| place.cost += cost);
    }

    pub fn cost(&self) -> f32 {
        let costs = self.places.iter().map(|place| place.cost);
        costs.reduce(f32::min).unwrap_or(0.0)
    }

    fn fitting(&self, outline: &Outline, rest: bool) -> impl Iterator<Item = &Place> {
        let is_chosen = move |place: &&Place| {
            place.fit == Fit::Within && outline.steps[place.step].is_rest() == rest
        };
        self.places.iter().filter(is_chosen)
    }

    /// The likeliest position and how far behind it the machine may be, if the load fits only a cut.
    pub fn cutting(&self, outline: &Outline) -> Option<(f32, f32)> {
        if self.fitting(outline, true).next().is_some() || self.resuming.is_some() {
            return None;
        }
        let (first, last) = (self.places[0].step, self.places[self.places.len() - 1].step);
        let cuts = self.fitting(outline, false);
        // A place in an earlier cut outlives a short rest, and the later one is then the likelier.
        let rest = outline.steps[first..last].iter().rposition(Step::must_show);
        let cuts = cuts.filter(|place| rest.is_none_or(|rest| place.step > first + rest));
        let best = cuts.min_by(|a, b| a.cost.total_cmp(&b.cost));
        // While the rest before it is still possible, the cut may begin only now.
        let may_run_up = first == 0 && outline.steps[0].bounds[outline.main].peak == UNBOUNDED;
        let may_wait =
            may_run_up || outline.steps[first].is_rest() && rest.is_none_or(|it| it == 0);
        best.filter(|_| !may_wait)
            .map(|place| (place.position, place.position - place.least))
    }

    /// The furthest rest that the load fits.
    fn resting(&self, outline: &Outline) -> Option<usize> {
        self.fitting(outline, true).last().map(|place| place.step)
    }

    /// The furthest rest in which the machine may be, and the time spent in it.
    pub fn waiting(&self, outline: &Outline) -> Option<(usize, f32)> {
        let is_rest = |place: &&Place| outline.steps[place.step].is_rest();
        (self.places.iter().rfind(is_rest)).map(|place| (place.step, place.age))
    }

    /// For each rest in which the machine may be: the frames spent in it, and those by which the
    /// cut before it outlasted its steps.
    pub fn rests(&self, outline: &Outline) -> impl Iterator<Item = (usize, f32, f32)> {
        let rests = self
            .places
            .iter()
            .filter(|p| outline.steps[p.step].is_rest());
        rests.map(|place| (place.step, place.age, place.overrun))
    }

    /// Whether the first cut has surely begun.
    pub fn has_entered(&self) -> bool {
        self.places[0].step > 0
    }

    pub fn is_between_cuts(&self, outline: &Outline) -> bool {
        (self.places.iter()).all(|place| outline.steps[place.step].is_rest())
    }

    pub fn is_resting(&self, outline: &Outline) -> bool {
        self.resting(outline).is_some() || self.fitting(outline, false).next().is_none()
    }

    pub fn is_idle(&self, outline: &Outline) -> bool {
        self.resting(outline).is_some() && self.fitting(outline, false).next().is_none()
    }

    /// The position to draw.
    pub fn position(&self) -> f32 {
        let best = self
            .places
            .iter()
            .rev()
            .min_by(|a, b| a.cost.total_cmp(&b.cost));
        best.map_or(0.0, |place| place.position)
    }

    /// Whether a cut may be over now.
    pub fn may_end(&self, outline: &Outline) -> bool {
        self.places.iter().any(|place| {
            let mut ahead = outline.steps[place.step..].iter();
            let slack = outline.steps[place.step].slack();
            (ahead.find(|step| step.is_rest()))
                .is_some_and(|rest| place.position + slack >= rest.start)
        })
    }

    /// Whether the last cut may be over.
    pub fn may_be_through(&self, outline: &Outline) -> bool {
        let end = outline.steps[outline.last()].start;
        let is_through = |place: &Place| {
            let mut ahead = outline.steps[place.step..outline.last()].iter();
            place.position + outline.steps[place.step].slack() >= end && !ahead.any(Step::must_show)
        };
        self.places.iter().any(is_through)
    }

    /// Whether the machine is at rest after the last cut, and nothing more stirs.
    pub fn is_through(&self, outline: &Outline) -> bool {
        let (last, least) = (outline.last(), self.cost());
        let Kind::Rest { stir, .. } = outline.steps[last].kind else {
            return false;
        };
        let (tail, slack) = (
            &outline.steps[last],
            outline.steps[last.saturating_sub(1)].slack(),
        );
        let calm = stir + LASTING as f32 + slack.min((tail.end - tail.start) / 4.0);
        let has_rested =
            |place: &&Place| place.step == last && place.fit == Fit::Within && place.age >= calm;
        let Some(place) = self.places.iter().find(has_rested) else {
            return false;
        };
        let is_sure = self.places.iter().all(|p| p.step == last || p.step == 0);
        let has_seen_all = self.cut_time.0 - self.cut_when_lost >= 0.8 * outline.cut_time.0;
        self.cut_time.0 > 0.0 && (is_sure || has_seen_all && place.cost <= least + 1.0)
    }

    /// The frames for which a departure must last: as long as a stop can go untold, since
    /// the load takes a moment to fall after one.
    fn lasting(&self, outline: &Outline) -> usize {
        LASTING.max(outline.grain + 1).max(self.lag.ceil() as usize)
    }

    pub fn take(&mut self, outline: &Outline, frame: &[f32], now: &Conditions) -> Option<Gross> {
        let load =
            |((value, levels), offset): ((&f32, &Levels), &f32)| value.abs() - levels.air - offset;
        self.loads.clear();
        (self.loads).extend(
            frame
                .iter()
                .zip(&outline.levels)
                .zip(&self.offsets)
                .map(load),
        );
        self.lag = now.lag.unwrap_or(0.0);
        self.was_overridden |= now.is_overridden();
        for at in 0..self.places.len() {
            self.places[at].fit = self.fit(outline, self.places[at].step, now);
            if !self.has_snapped(outline) {
                self.go_on(outline, self.places[at], now);
            }
        }
        while let Some(place) = self.entered.pop() {
            self.enter(place);
        }
        let ramping = now.ramping && outline.knows_speed;
        self.resume(outline);
        self.advance(outline, now, ramping);
        if !ramping {
            self.take_stock(outline, now);
        }
        self.note_air(outline, now, ramping);
        let lasting = self.lasting(outline);
        let rise = self.rise(outline, now, lasting);
        self.grace = (self.grace - 1.0).max(0.0);
        // No stop begins with a jolt, so there is no need to wait for word of one.
        let lasting = match self.jolt {
            _ if self.has_snapped(outline) => 1,
            (_, 1..) => outline.grain + 1,
            _ => lasting,
        };
        self.prune(outline, now, lasting).or(rise)
    }

    fn take_stock(&mut self, outline: &Outline, now: &Conditions) {
        let top = outline.levels[outline.main].top;
        if self.resting(outline).is_none() {
            self.cut_time.0 += (1.0 + now.skipped) * now.feed.unwrap_or(1.0);
            self.cut_time.1 += 1.0 + now.skipped;
            let usual = |place: &Place| outline.steps[place.step].bounds[outline.main].usual;
            match self.fitting(outline, false).map(usual).reduce(f32::max) {
                Some(usual) if usual > 0.3 * top => {
                    let share = self.loads[outline.main] / usual;
                    self.heaviness += (share - self.heaviness) / 6.0;
                    let (sum, count) = &mut self.own_gain;
                    // The slopes at a cut's ends say nothing of the stock.
                    if self.too_high.is_none() && share > 0.7 * now.gains.0 {
                        (*sum, *count) = (*sum + share.min(1.25 * now.gains.1), *count + 1.0);
                    }
                }
                None if self.places.iter().any(|place| place.fit == Fit::Over) => {
                    self.unexplained += f32::from(self.grace == 0.0);
                }
                _ => {}
            }
        }
    }

    /// Follows the load in air, afresh after the spindle has run up.
    fn note_air(&mut self, outline: &Outline, now: &Conditions, ramping: bool) {
        let Some((step, age, _)) = self.rests(outline).next() else {
            return;
        };
        let (rest, top) = (&outline.steps[step], outline.levels[outline.main].top);
        let is_due = self.adrift || age >= EARLIEST * (rest.end - rest.start);
        if step == 0 && ramping && !is_due {
            // What passed for a cut until now was the speed of the tool before.
            self.places.truncate(1);
            (self.cut_time, self.unexplained) = ((0.0, 0.0), 0.0);
        } else if step == 0 && is_due && !self.adrift && self.is_idle(outline) {
            self.grace = 0.0;
        }
        let Levels { air, noise, .. } = outline.levels[outline.main];
        let is_spike = top > 0.0 && self.loads[outline.main] > 1.5 * top;
        let offset = self.loads[outline.main] + self.offsets[outline.main];
        let is_turning = (-0.6 * air..air).contains(&offset);
        let lowest = self.valley.into_iter().chain(is_turning.then_some(offset));
        self.valley = lowest.reduce(f32::min).filter(|_| !is_spike && step == 0);
        if ramping || is_spike {
            if step == 0 {
                self.offsets.fill(0.0);
                self.offsets[outline.main] = self.valley.unwrap_or(0.0);
                self.frames_in_air = 0.0;
            }
            return;
        }
        // It must not follow the slope into a cut.
        let is_early = !is_due || step == 0 && !self.adrift && self.frames_in_air < 3.0;
        let memory = (outline.cutting.len() as f32 / 25.0).max(8.0);
        let rate = match is_early || self.is_idle(outline) {
            true => (self.frames_in_air + 2.0).min(memory).recip(),
            false => 0.25 / memory,
        };
        let mut is_air = true;
        for (signal, offset) in self.offsets.iter_mut().enumerate() {
            let (air, load) = (outline.levels[signal].air, self.loads[signal]);
            let high = rest.bounds[signal].high * now.lightness();
            let most = if is_early && step == 0 {
                air
            } else {
                air.min(offset.max(0.0) + 1.3 * high)
            };
            if (-0.6 * air..most).contains(&(load + *offset)) {
                *offset += rate * load;
            } else {
                is_air &= signal != outline.main;
            }
        }
        if let Some(valley) = self.valley {
            self.offsets[outline.main] = self.offsets[outline.main].min(valley + 3.0 * noise);
        }
        self.frames_in_air += f32::from(is_air);
    }
}
