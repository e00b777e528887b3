//! Keeps a cut's exact place in the reference by warping, and measures it there.
//!
//! It runs only while the corridor is sure of a cut, and begins each one where the corridor says.

use serde::{Deserialize, Serialize};
use takt_signal::dtw::Follower;

use crate::conditions::Conditions;
use crate::measure::{Averages, Weighted};
use crate::reference::{PENALTY, Shape};
use crate::statistics::extremes;

/// The most of a lasting offset that is taken out before warping, in spans.
const MAX_OFFSET: f32 = 0.1;
/// A step can be told only in a cut of this many times the noise.
const CLEAR: f32 = 25.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    pub position: usize,
    /// The position at the reference's own pace, during a cut.
    due: Option<f32>,
    pub averages: Vec<Averages>,
    /// The main signal's cutting load, as a share of the reference's.
    share: Weighted,
    /// The samples to let pass before measuring again.
    settling: usize,
    /// The positions by which the cut may be off its own pace.
    leeway: usize,
    follower: Follower,
    #[serde(skip)]
    frame: Vec<f32>,
}

impl Track {
    pub fn new(shape: &Shape) -> Self {
        Self {
            position: 0,
            due: None,
            averages: vec![Averages::default(); shape.scales.len()],
            share: Weighted::default(),
            settling: 0,
            leeway: 0,
            follower: Follower::default(),
            frame: Vec::new(),
        }
    }

    /// The cutting load as a share of the reference's, if enough of it was steady.
    pub fn load(&self, shape: &Shape) -> Option<f32> {
        (self.share.weight > 4.0 * shape.outline.grain as f32 && !shape.is_coarse())
            .then(|| self.share.mean())
    }

    pub fn is_following(&self) -> bool {
        self.due.is_some()
    }

    /// The machine may be `behind` the position.
    pub fn follow(&mut self, shape: &Shape, position: f32, behind: f32) {
        self.position = (position as usize).min(shape.positions() - 1);
        self.due = Some(self.position as f32);
        let (outline, position) = (&shape.outline, self.position as f32);
        let cut = outline
            .steps
            .iter()
            .find(|step| !step.is_rest() && step.end > position);
        self.leeway =
            (cut.map_or(0.0, |cut| cut.slack()) + outline.edges() + behind.max(0.0)) as usize;
        self.averages
            .iter_mut()
            .for_each(|averages| averages.stepping.begin_cut());
        let entry = |at: usize| PENALTY / 2.0 * at.abs_diff(self.position) as f32;
        self.follower = Follower::new(shape.positions(), entry);
    }

    pub fn leave(&mut self) {
        (self.due, self.follower) = (None, Follower::default());
    }

    /// Forgets what was measured, and waits for the load to settle.
    pub fn unsettle(&mut self, samples: usize) {
        self.averages.fill(Averages::default());
        self.settling = samples;
    }

    /// Takes the mean of a frame.
    pub fn warp(&mut self, shape: &Shape, frame: &[f32], now: &Conditions) {
        let Some(due) = self.due else { return };
        let next = due + 1.0 + now.skipped;
        self.due = Some(next);
        self.frame.clear();
        for (signal, value) in frame.iter().enumerate() {
            let offset = self.averages[signal].offset();
            let offset = offset.clamp(-MAX_OFFSET, MAX_OFFSET) * shape.scales[signal].span;
            self.frame.push(value - offset);
        }
        for due in due as usize..next as usize {
            let band = shape.around(due + 1, shape.band, shape.band);
            let step = self.follower.step(shape.costs(), &self.frame, band);
            self.position = step.map_or(shape.positions() - 1, |(position, _)| position);
        }
    }

    /// Takes a sample, and says whether it was measured. `offsets` are those of the load in air.
    pub fn measure(
        &mut self,
        shape: &Shape,
        row: &[f32],
        offsets: &[f32],
        now: &Conditions,
    ) -> bool {
        self.settling = self.settling.saturating_sub(1);

        let outline = &shape.outline;
        if self.due.is_none() || self.settling > 0 || !outline.cutting[self.position] {
            return false;
        }
        let due = (self.due.unwrap_or(0.0) as usize).min(shape.positions() - 1);
        let window = shape.around(due, self.leeway, self.leeway);
        for (signal, averages) in self.averages.iter_mut().enumerate() {
            let (levels, offset) = (outline.levels[signal], offsets[signal]);
            let value = row[signal];
            let expected = shape.means[signal][self.position];
            let mut nearby = shape.nearby[signal][self.position];
            let cut = expected.abs() - levels.air;
            // Warping would take a heavier cut for another place, so shares go by the clock.
            let load = value.abs() - levels.air - offset;
            let (low, high) = extremes(&shape.means[signal][window.clone()]);
            let (low, high) = extremes(&[low.abs() - levels.air, high.abs() - levels.air]);
            if levels.top > 0.0 && low > 0.15 * levels.top {
                let usual = (shape.means[signal][due].abs() - levels.air).max(low);
                let evenness = (1.0 + ((high - low) / (0.4 * usual)).powi(4)).recip();
                let weight = evenness * (3.0 * usual / levels.top).min(1.0);
                if signal == outline.main && usual > CLEAR * levels.noise {
                    averages.stepping.take(load, [low, usual, high], weight);
                }
                if signal == outline.main {
                    self.share.add(load / usual, weight);
                }
            }
            // A fresh tool, a worn one and a cold machine are all within bounds.
            let lighter = cut.max(0.0) * (1.0 - now.gains.0) - offset.min(0.0);
            let heavier = cut.max(0.0) * (now.gains.1 - 1.0) + offset.max(0.0);
            let (down, up) = if expected < 0.0 {
                (heavier, lighter)
            } else {
                (lighter, heavier)
            };
            (nearby.low, nearby.high) = (nearby.low - down, nearby.high + up);
            averages.take(value, expected, nearby, shape.scales[signal]);
        }
        true
    }
}
