//! Moves places on through an outline, and gives up those that the load has ruled out.

use serde::{Deserialize, Serialize};

use super::{Corridor, EARLIEST, Gross, LASTING};
use crate::conditions::{Conditions, LOAD_BY_FEED, UNTOLD_FEEDS};
use crate::outline::{Kind, Outline};

/// After this many frames of a load that fits elsewhere, a place is left: where changes of
/// speed are told, and where not.
const OUTGROWN: (u32, u32) = (3, 6);
/// While the place is being sought, one that costs this much more than the best is given up.
const HOPELESS: f32 = 30.0;
/// A cut may run at this share of the feed that is told.
const SLOWEST: f32 = 0.85;
/// With less than this share of its load, a cut has surely been slowed.
const SLOWED: f32 = 0.72;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Fit {
    Under(usize),
    #[default]
    Within,
    Over,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub step: usize,
    /// The furthest that the machine can have come, and the least far.
    pub position: f32,
    pub least: f32,
    /// Where it is if the override does not slow this cut, as it does not slow a tap.
    pub unslowed: f32,
    /// The way that it has not gone while the load was away. A load that goes too early stays so.
    owed: f32,
    /// In a rest: the frames by which the cut before it outlasted its steps.
    pub overrun: f32,
    /// The frames in this step, and those since the load first stirred in it.
    pub age: f32,
    stirred: f32,
    /// The frames that have fitted, those lately under its bounds, and those in a row over them.
    fitted: u32,
    pub under: u32,
    over: u32,
    pub fit: Fit,
    /// How badly the way here has explained the load. A frame that does not fit adds 1.
    pub cost: f32,
}

impl Place {
    pub fn new(step: usize, position: f32, cost: f32) -> Self {
        Self {
            step,
            position,
            least: position,
            unslowed: position,
            cost,
            ..Self::default()
        }
    }

    /// Anywhere within a step.
    pub fn anywhere(outline: &Outline, step: usize, cost: f32) -> Self {
        Self {
            least: outline.steps[step].start,
            fitted: u32::MAX,
            ..Self::new(step, outline.steps[step].end, cost)
        }
    }

    /// The rest before its cut, if it has been in that for less than the cut's time is in doubt. A
    /// tool may touch and lift before it cuts.
    fn lifted(&self, outline: &Outline) -> Option<Self> {
        let (step, fitted) = (&outline.steps[self.step], self.fitted as f32);
        if step.slack() <= 2.0 * outline.edges() || fitted > step.slack() {
            return None;
        }
        let cut = outline.cuts().find(|cut| cut.contains(&self.step))?;
        let (start, end) = (outline.steps[cut.start].start, outline.steps[cut.end].start);
        (fitted < 0.15 * (end - start)).then(|| Self::new(cut.start - 1, start, self.cost))
    }

    /// The machine may be further on by so many frames.
    pub fn hurry(&mut self, frames: f32) {
        self.position += frames;

        self.least -= frames;
    }
}

impl Corridor {
    /// What the lower bounds are multiplied by. A cut that an override has not lightened, as it
    /// does not lighten a tap, keeps its bounds.
    fn lightness(&self, now: &Conditions) -> f32 {
        let own = match self.own_gain {
            (sum, count) if count >= 4.0 && now.is_overridden() => (0.9 * sum / count).min(1.0),
            _ => 0.0,
        };
        now.lightness().max(own / now.fall_tolerance)
    }

    pub(super) fn fit(&self, outline: &Outline, step: usize, now: &Conditions) -> Fit {
        let (step, lightness) = (&outline.steps[step], self.lightness(now));
        let mut fit = Fit::Within;
        for (signal, (bound, load)) in step.bounds.iter().zip(&self.loads).enumerate() {
            let noise = outline.levels[signal].noise;
            let high = match step.kind {
                Kind::Rest { .. } => (bound.high * lightness).max(3.0 * noise),
                Kind::Cut { .. } => bound.high * now.gains.1,
            };
            if *load < bound.low * lightness - 2.0 * noise * (1.0 - lightness).max(0.0) {
                return Fit::Under(signal);
            } else if *load > high {
                fit = Fit::Over;
            }
        }
        fit
    }

    pub(super) fn enter(&mut self, place: Place) {
        match (self.places).binary_search_by_key(&place.step, |known| known.step) {
            Err(at) => self.places.insert(at, place),
            Ok(at) => {
                let known = &mut self.places[at];
                known.position = known.position.max(place.position);
                known.least = known.least.min(place.least);

                known.unslowed = known.unslowed.max(place.unslowed);
                known.cost = known.cost.min(place.cost);
                known.fitted = known.fitted.max(place.fitted);
            }
        }
    }

    /// The frames by which a step may end early.
    pub(super) fn slack(&self, outline: &Outline, step: usize, now: &Conditions) -> f32 {
        // An override is told late, and does not slow the meter.
        let doubt = f32::from(self.was_overridden) * (outline.grain as f32 + 0.5 * self.lag);
        outline.steps[step].slack() * now.fall_tolerance.clamp(1.0, 2.0) + doubt
    }

    /// The frames past its unslowed end for which a cut may yet end so. The load tells whether the
    /// override has slowed it.
    fn unslowed_for(&self, outline: &Outline, now: &Conditions) -> f32 {
        let ((sum, count), feed) = (self.own_gain, now.feed.unwrap_or(1.0).clamp(0.1, 1.0));
        let share = sum / count.max(1.0) * feed / now.gains.0;
        match () {
            () if count < 4.0 || feed == 1.0 => 2.0 * outline.edges(),
            () if share < SLOWED => f32::NEG_INFINITY,
            () if share > (1.0 + feed.powf(LOAD_BY_FEED)) / 2.0 => f32::INFINITY,
            () => 2.0 * outline.edges(),
        }
    }

    /// Adds the later steps that `from` may have passed into, and that the load fits.
    pub(super) fn go_on(&mut self, outline: &Outline, from: Place, now: &Conditions) {
        let mut place = from;
        let ramping = now.ramping && outline.knows_speed;
        if outline.steps[from.step].is_rest() {
            place = Place::new(from.step, outline.steps[from.step].end, from.cost);
        }
        loop {
            let (step, slack) = (
                &outline.steps[place.step],
                self.slack(outline, place.step, now),
            );
            let is_unslowed = place.unslowed > place.position + 1.0
                && (-slack..=slack + self.unslowed_for(outline, now))
                    .contains(&(place.unslowed - step.end));
            match step.kind {
                Kind::Cut { .. } if place.position + slack >= step.end || is_unslowed => {}
                Kind::Rest { optional, .. } if optional || place.step == from.step => {
                    place.position = place.position.max(step.end);

                    place.unslowed = place.unslowed.max(step.end);
                }
                _ => return,
            }
            if place.step < outline.last() {
                place.step += 1;
            } else if self.circular && self.adrift && from.step == place.step && place.step > 0 {
                place = Place::new(1, outline.steps[1].start, place.cost);
            } else {
                return;
            }
            let next = &outline.steps[place.step];
            // A change of speed says nothing of a cut. One that is not told is a rest's spike.
            let fits = match self.fit(outline, place.step, now) {
                _ if ramping => next.is_rest(),
                Fit::Over => next.opens_with_spike() && from.fit == Fit::Over,
                fit => fit == Fit::Within,
            };
            if fits {
                let reached = if is_unslowed {
                    place.unslowed
                } else {
                    place.position
                };
                self.entered.push(Place {
                    step: place.step,
                    position: if next.is_rest() {
                        next.start
                    } else {
                        place.position
                    },
                    owed: 0.0,
                    overrun: reached - next.start,
                    fit: if next.is_rest() && ramping {
                        Fit::Over
                    } else {
                        Fit::Within
                    },
                    age: 0.0,
                    under: 0,
                    over: 0,
                    stirred: 0.0,
                    ..place
                });
                if next.is_rest() {
                    return;
                }
            }
        }
    }

    /// The least and the most that the feed may be. One that is not told shows in the load.
    fn paces(&self, now: &Conditions) -> (f32, f32) {
        let heaviness = self.heaviness / now.gains.1;
        match now.feed {
            Some(feed) => (SLOWEST * feed.min(1.0), feed),
            None if !now.has_knob => (SLOWEST, 1.0),
            None if heaviness > 1.04 => (UNTOLD_FEEDS.0, heaviness.powi(3).min(UNTOLD_FEEDS.1)),
            None => (UNTOLD_FEEDS.0, 1.0),
        }
    }

    pub(super) fn resume(&mut self, outline: &Outline) {
        let is_back = self.fitting(outline, false).next().is_some();
        let may_have_ended = self.resting(outline).is_some_and(|step| step > 0);
        self.resuming = match self.resuming {
            Some((_, back)) if is_back && back + 1 >= LASTING => None,
            Some((left, back)) if is_back => Some((left, back + 1)),
            Some((left, _)) if left > 0.0 => Some((left - 1.0, 0)),
            Some(_) if may_have_ended => None,
            Some(_) => {
                self.restarted = true;
                return self.scatter(outline);
            }
            None => None,
        };
    }

    pub(super) fn advance(&mut self, outline: &Outline, now: &Conditions, ramping: bool) {
        let ((slowest, pace), frames) = (self.paces(now), 1.0 + now.skipped);
        let is_explained = self.places.iter().any(|place| place.fit == Fit::Within);
        let excused = ramping || self.resuming.is_some() || now.feed.is_some_and(|feed| feed < 0.2);
        let main = self.loads[outline.main];
        for place in &mut self.places {
            let step = &outline.steps[place.step];
            let is_fed = matches!(step.kind, Kind::Cut { fed: true, .. });
            place.owed += frames * if is_fed { pace } else { pace.max(1.0) };
            if excused || !matches!(place.fit, Fit::Under(_)) {
                place.position += std::mem::take(&mut place.owed);
            }
            if step.is_rest() {
                place.position = place.position.min(step.end);
            }
            place.unslowed += frames;
            place.age += frames;
            if excused {
                continue;
            }
            place.least += slowest;
            match place.fit {
                Fit::Within => {
                    (place.under, place.over) = (place.under.saturating_sub(1), 0);
                    place.fitted = place.fitted.saturating_add(1);
                }
                Fit::Under(_) => place.under += 1,
                Fit::Over if self.grace > 0.0 && step.is_rest() => {}
                Fit::Over => place.over += u32::from(is_explained),
            }
            if place.stirred > 0.0 || place.fit == Fit::Over && (place.over > 1 || !is_explained) {
                place.stirred += frames;
            }
            let usual = step.bounds[outline.main].usual;
            place.cost += match place.fit {
                Fit::Within if step.is_rest() || usual <= 0.0 => 0.0,
                Fit::Within => {
                    let late = if place.position > step.end + 1.5 {
                        0.2
                    } else {
                        0.0
                    };
                    late + ((main / usual - 1.0).abs() - 0.15).clamp(0.0, 0.5)
                }
                _ => 1.0,
            };
        }
    }

    /// If no place is left, the load has gone.
    pub(super) fn prune(
        &mut self,
        outline: &Outline,
        now: &Conditions,
        lasting: usize,
    ) -> Option<Gross> {
        let (furthest, cheapest) = (*self.places.last()?, self.cost());
        let outgrown = if outline.knows_speed && outline.main == 0 {
            OUTGROWN.0
        } else {
            OUTGROWN.1
        };
        let outgrown = outgrown.max(3 * outline.grain as u32);
        let waiting = self.fitting(outline, true).next().map(|place| place.step);
        let cutting = self.fitting(outline, false).last().map(|place| place.step);
        let is_explained = waiting.or(cutting).is_some();
        let first_rest = self.rests(outline).next().map(|(step, ..)| step);
        let is_settled = |place: &&Place| place.age > outline.grain as f32;
        let settled = self.fitting(outline, false).filter(is_settled).last();
        let settled = settled.map_or(0, |place| place.step);
        let is_heavy = self.loads[outline.main] > 0.5 * outline.levels[outline.main].top;
        let (adrift, is_sought) = (self.adrift, self.adrift && self.circular);
        let touched = self.places.iter().find_map(|place| place.lifted(outline));
        self.places.retain(|place| {
            let step = &outline.steps[place.step];
            let is_outgrown = is_explained && place.over >= outgrown;
            let is_left = match step.kind {
                Kind::Rest { stir, .. } => {
                    let is_due = adrift || place.age >= EARLIEST * (step.end - step.start);
                    is_outgrown
                        && place.stirred > stir
                        && (is_due || is_heavy && place.over >= 4 * outgrown)
                }
                Kind::Cut { slack, .. } => {
                    let is_overdue = place.least > step.end + slack + outline.edges();
                    let is_climbed =
                        outline.is_slope(place.step) && settled > place.step && !adrift;
                    is_outgrown || is_climbed || is_overdue && furthest.step > place.step
                }
            };
            let is_hopeless = is_sought && place.cost > cheapest + HOPELESS;
            // A blip in air is no start of the cut, which would then seem further on than it is.
            let rest = match place.fit {
                _ if now.ramping && outline.knows_speed && !step.is_rest() => first_rest,
                Fit::Under(_) => waiting,
                _ => None,
            };
            let is_blip = place.fitted <= 2 * outline.grain as u32
                && rest.is_some_and(|rest| rest < place.step);
            (place.under as usize) < lasting && !is_left && !is_hopeless && !is_blip
        });
        if self.places.is_empty() {
            self.places.extend(touched);
        }
        if !self.places.is_empty() {
            return None;
        }
        self.places.push(furthest);
        self.scatter(outline);
        let Fit::Under(signal) = furthest.fit else {
            return None;
        };
        let bound = outline.steps[furthest.step].bounds[signal];
        Some(Gross {
            signal,
            is_rise: false,
            seen: self.loads[signal],
            usual: bound.usual,
            limit: bound.low * self.lightness(now),
        })
    }
}
