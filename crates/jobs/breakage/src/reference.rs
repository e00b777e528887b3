//! What the good cycles have taught about one operation.
//!
//! A reference stands by itself: it is made from examples of its operation alone, and judging the
//! operation needs nothing else.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use takt_signal::dtw::Costs;

/// Limits are kept for this many stretches of an operation at most.
const MAX_STRETCHES: usize = 256;
/// What a frame of warping costs, in spans.
pub const PENALTY: f32 = 0.15;
/// Where the reference moves by this share of its span within the slack, a sample counts half.
const STEEP: f32 = 0.1;

/// Names an operation within its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// `None` for a whole cycle.
    pub tool: Option<u32>,
    /// Which of the tool's uses it is, from 1.
    pub turn: u32,
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.tool, self.turn) {
            (None, _) => write!(f, "cycle"),
            (Some(tool), 1) => write!(f, "T{tool}"),
            (Some(tool), turn) => write!(f, "T{tool}#{turn}"),
        }
    }
}

/// How the load shows that the work of an operation begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Onset {
    pub signal: usize,
    /// The level of each signal before the work.
    pub idle: Vec<f32>,
    /// Each signal's usual level just before the onset.
    pub before: Vec<f32>,
    pub threshold: f32,
    /// The samples beyond the threshold that make it sure.
    pub samples: usize,
    /// The longest wait for it in a good cycle, in samples.
    pub longest_wait: usize,
}

impl Onset {
    pub fn is_loaded(&self, row: &[f32]) -> bool {
        (row[self.signal] - self.threshold) * (self.threshold - self.idle[self.signal]) > 0.0
    }

    /// Keeps `levels` at those of the last rows without load.
    pub fn note_levels(&self, levels: &mut Vec<f32>, row: &[f32]) {
        if levels.is_empty() {
            levels.extend(row);
        } else if !self.is_loaded(row) {
            for (level, value) in levels.iter_mut().zip(row) {
                *level += (value - *level) / (4 * self.samples) as f32;
            }
        }
    }

    /// Counts a row towards the onset, and says whether that is now sure.
    pub fn count(&self, count: &mut usize, row: &[f32]) -> bool {
        *count = if self.is_loaded(row) {
            *count + 1
        } else {
            count.saturating_sub(1)
        };
        *count >= self.samples
    }
}

/// The usual value of a figure of the whole operation, and how far from it the limit lies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usual {
    pub centre: f32,
    pub width: f32,
}

/// One signal of a reference.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scale {
    /// The size of the operation's load. Departures are measured in spans.
    pub span: f32,
    /// The step in which the signal is reported.
    pub quantum: f32,
    /// How far its spikes reach, if it has any. They may come anywhere, as when a spindle's
    /// run-up is polled slowly.
    pub spike: Option<f32>,
}

/// The course of an operation: all that is needed to measure a cycle, though not to judge it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// The samples in a frame, which is one position of the reference.
    pub frame: usize,
    /// For each signal, its mean at each position.
    pub means: Vec<Vec<f32>>,
    pub scales: Vec<Scale>,
    /// How many positions a cycle may be ahead or behind.
    pub band: usize,
    /// For each stretch, how many positions early an edge in it may come unannounced.
    pub slacks: Vec<usize>,
    /// The largest of them.
    #[serde(skip)]
    pub slack: usize,
    /// With an onset, position 0 is the idle machine and the work begins at position 1.
    pub onset: Option<Onset>,
    #[serde(skip)]
    pub weights: Vec<f32>,
    /// For each signal and position, what lies within the slack.
    #[serde(skip)]
    pub nearby: Vec<Vec<Nearby>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Nearby {
    pub low: f32,
    pub high: f32,
    /// From 1 on a plateau to 0 at an edge, where a departure says more about timing than load.
    pub steadiness: f32,
}

impl Shape {
    /// Works out the fields that are not stored.
    pub fn prepared(mut self) -> Self {
        self.weights = self.scales.iter().map(|s| s.span.recip()).collect();

        self.slack = self.slacks.iter().copied().max().unwrap_or(0);
        // How far ahead lie the edges that may come early enough to be met at each position.
        let mut ahead = vec![0; self.positions()];
        for edge in 0..self.positions() {
            let slack = self.slacks.get(self.stretch(edge)).copied().unwrap_or(0);
            for (by, ahead) in ahead[..=edge].iter_mut().rev().take(slack + 1).enumerate() {
                *ahead = by;
            }
        }
        let smoothing = (self.positions() / 200).min(8);
        let nearby = |(means, scale): (&Vec<f32>, &Scale)| {
            let smooth = smoothed(means, smoothing);
            let at = |position: usize| {
                let window = self.around(position, 2 + ahead[position] / 4, ahead[position]);
                let (low, high) = extremes(&means[window.clone()]);
                let (low, high) = scale
                    .spike
                    .map_or((low, high), |to| (low.min(to), high.max(to)));
                let (bottom, top) = extremes(&smooth[window]);
                let steadiness = (1.0 + ((top - bottom) / (STEEP * scale.span)).powi(4)).recip();
                Nearby {
                    low,
                    high,
                    steadiness,
                }
            };
            (0..means.len()).map(at).collect()
        };
        self.nearby = self.means.iter().zip(&self.scales).map(nearby).collect();
        self
    }

    pub fn positions(&self) -> usize {
        self.means.first().map_or(0, Vec::len)
    }

    pub fn samples(&self) -> usize {
        self.positions() * self.frame
    }

    pub fn around(&self, position: usize, behind: usize, ahead: usize) -> Range<usize> {
        position.saturating_sub(behind)..(position + ahead + 1).min(self.positions())
    }

    pub fn stretches(&self) -> usize {
        self.positions().div_ceil(4).min(MAX_STRETCHES)
    }

    pub fn stretch(&self, position: usize) -> usize {
        position * self.stretches() / self.positions()
    }

    pub fn costs(&self, tolerance: f32) -> Costs<'_> {
        Costs {
            reference: &self.means,
            weights: &self.weights,
            tolerance,
            penalty: PENALTY,
        }
    }

    /// The largest difference between a row and a position, in spans.
    pub fn misfit(&self, row: &[f32], position: usize) -> f32 {
        let signals = row.iter().zip(&self.means).zip(&self.weights);
        let misfits = signals.map(|((value, means), weight)| (value - means[position]) * weight);
        misfits.map(f32::abs).fold(0.0, f32::max)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub key: Key,
    /// The good cycles behind it.
    pub cycles: usize,
    pub shape: Shape,
    /// For each running measure, its limit in each stretch.
    pub limits: Vec<Vec<f32>>,
    /// For each total.
    pub totals: Vec<Usual>,
}

pub fn extremes(values: &[f32]) -> (f32, f32) {
    let widen = |(low, high): (f32, f32), value: &f32| (low.min(*value), high.max(*value));
    values.iter().fold((f32::MAX, f32::MIN), widen)
}

pub fn mean(values: &[f32]) -> f32 {
    (values.iter().map(|value| f64::from(*value)).sum::<f64>() / values.len().max(1) as f64) as f32
}

pub fn median(values: impl IntoIterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.into_iter().collect();
    match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by(count / 2, f32::total_cmp).1,
    }
}

/// The mean of each value and `reach` neighbours on either side.
pub fn smoothed(values: &[f32], reach: usize) -> Vec<f32> {
    let at = |at: usize| mean(&values[at.saturating_sub(reach)..values.len().min(at + reach + 1)]);
    (0..values.len()).map(at).collect()
}
