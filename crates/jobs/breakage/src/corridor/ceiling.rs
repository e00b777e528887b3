//! Finds a load far above all that the machine may be cutting.

use super::motion::{Fit, Place};
use super::{Corridor, Gross};
use crate::conditions::Conditions;
use crate::outline::{Kind, Outline, Step};

/// A tool that jams takes this many times the load that it took until then.
const JAM: f32 = 1.5;
/// A load of this many times that is a jolt, as when a tool snaps.
const JOLT: f32 = 1.3;
/// The heaviest stock, as long as the load has not shown the part's own.
const STOCK: f32 = 1.15;

/// The steps in which the machine is, or may be next.
fn within_reach<'a>(outline: &'a Outline, place: &Place) -> impl Iterator<Item = &'a Step> {
    let here = &outline.steps[place.step];
    let (mut reach, mut slack) = (place.position.max(place.unslowed), 0.0f32);
    if here.is_rest() {
        reach = here.end;
    }
    let mut has_rested = false;
    let ahead = outline.steps[place.step + 1..]
        .iter()
        .take_while(move |step| {
            slack = slack.max(here.slack()).max(step.slack());
            let is_near = !has_rested && step.start <= reach + slack + 2.0 * outline.grain as f32;
            has_rested = step.must_show();
            if step.is_rest() {
                reach = reach.max(step.end);
            }
            is_near
        });
    [here].into_iter().chain(ahead)
}

impl Corridor {
    /// The share of the usual load that this part takes.
    fn own_gain(&self, outline: &Outline, signal: usize, now: &Conditions) -> f32 {
        let own = match self.own_gain {
            (sum, count) if count >= 4.0 && signal == outline.main => sum / count,
            _ => STOCK * now.gains.1,
        };
        own.max(if now.is_feed_unknown() {
            1.0
        } else {
            0.7 * now.gains.0
        })
    }

    /// Whether there has just been a brief jolt. Then the end of the load is not that of the cut.
    pub(super) fn has_snapped(&self, outline: &Outline) -> bool {
        (outline.grain + 1..=self.lasting(outline) + outline.grain).contains(&self.jolt.0)
    }

    /// The usual load of a signal, and the limit for a rise by this factor.
    fn bounds_above(
        &self,
        outline: &Outline,
        signal: usize,
        factor: f32,
        now: &Conditions,
    ) -> (f32, f32) {
        let (levels, own) = (outline.levels[signal], self.own_gain(outline, signal, now));
        let (mut usual, mut limit) = (0.1 * levels.top, 0.0f32);
        let is_in_air = self.is_between_cuts(outline);
        for place in &self.places {
            for (ahead, step) in within_reach(outline, place).enumerate() {
                let bound = step.bounds[signal];
                limit = limit.max(match step.kind {
                    // Where stops go untold, so does the run-up after one.
                    Kind::Rest { .. } if now.lag.is_none() => f32::INFINITY,
                    Kind::Rest { .. } if is_in_air && place.fit == Fit::Over => {
                        now.ceiling(outline, signal).max(1.2 * bound.peak)
                    }
                    Kind::Rest {
                        optional: false, ..
                    } if ahead > 0 => 1.2 * bound.highest * own.max(1.0),
                    Kind::Rest { .. } => 1.2 * bound.peak * own.max(1.0),
                    Kind::Cut { .. } if bound.low < 0.0 => now.ceiling(outline, signal),
                    Kind::Cut { .. } => {
                        usual = usual.max(bound.highest);
                        let jam = factor * bound.highest * own * now.tolerance.max(0.8);
                        jam.max(1.15 * bound.peak * own.max(1.0))
                    }
                });
            }
        }
        (usual, (1.0 + outline.headroom) * limit + 3.0 * levels.noise)
    }

    /// A load that is too high stays so, though its cut may come to its end meanwhile.
    pub(super) fn rise(
        &mut self,
        outline: &Outline,
        now: &Conditions,
        lasting: usize,
    ) -> Option<Gross> {
        self.jolt = match self.jolt {
            (frames, left @ 2..) if !now.ramping => (frames, left - 1),
            _ => (0, 0),
        };
        let before = self.too_high.take();
        if now.ramping || self.grace > 0.0 || self.resuming.is_some() || self.is_idle(outline) {
            return None;
        }
        self.too_high = before.and_then(|(frames, gross)| {
            let seen = self.loads[gross.signal];
            (seen > gross.limit).then_some((frames + 1, Gross { seen, ..gross }))
        });
        for (signal, _) in outline
            .levels
            .iter()
            .enumerate()
            .filter(|(_, it)| it.top > 0.0)
        {
            let (seen, (usual, limit)) = (
                self.loads[signal],
                self.bounds_above(outline, signal, JAM, now),
            );
            if seen > limit {
                self.too_high.get_or_insert((
                    1,
                    Gross {
                        signal,
                        is_rise: true,
                        seen,
                        usual,
                        limit,
                    },
                ));
            }
            if signal == outline.main
                && self.rests(outline).next().is_none()
                && seen > usual
                && seen > self.bounds_above(outline, signal, JOLT, now).1
            {
                self.jolt = (self.jolt.0 + 1, lasting + 2);
            }
        }
        let (frames, gross) = self.too_high?;
        (frames >= lasting).then_some(gross)
    }
}
