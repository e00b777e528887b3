//! What the good cycles have taught about one operation.
//!
//! A reference stands by itself: it is made from examples of its operation alone, and judging the
//! operation needs nothing else.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use takt_signal::dtw::Costs;
use takt_wire::time;

use crate::measure::{Measure, TOTALS};
use crate::outline::Outline;
use crate::statistics::{extremes, smoothed};

/// Limits are kept for this many stretches of an operation at most.
const MAX_STRETCHES: usize = 256;
/// What a frame of warping costs, in spans.
pub const PENALTY: f32 = 0.15;
/// Where the reference moves by this share of its span within the slack, a sample counts half.
const STEEP: f32 = 0.1;
/// Values that are renewed more slowly than this show that there was load, and little else.
pub const COARSE_NS: i64 = 450 * time::MILLISECOND;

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
}

/// The course of an operation: all that is needed to measure a cycle, though not to judge it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    /// The time between rows, the rows in a sample, and the samples in a frame. A frame is one
    /// position of the reference.
    pub period_ns: i64,
    pub stride: usize,
    pub frame: usize,
    /// The rows for which the control repeats each value.
    pub grain: usize,
    /// For each signal, its mean at each position.
    pub means: Vec<Vec<f32>>,
    pub scales: Vec<Scale>,
    /// How many positions a cut may be ahead or behind.
    pub band: usize,
    /// For each stretch, how many positions early an edge in it may come unannounced.
    pub slacks: Vec<usize>,
    pub outline: Outline,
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
        // How far ahead lie the edges that may come early enough to be met at each position.
        let mut ahead = vec![0; self.positions()];
        for edge in 0..self.positions() {
            let slack = self.slacks.get(self.stretch(edge)).copied().unwrap_or(0);
            for (by, ahead) in ahead[..=edge].iter_mut().rev().take(slack + 1).enumerate() {
                *ahead = by;
            }
        }
        let smoothing = (self.positions() / 200).min(8);
        let nearby = |(signal, means): (usize, &Vec<f32>)| {
            let (smooth, span) = (smoothed(means, smoothing), self.scales[signal].span);
            let at = |position: usize| {
                let window = self.around(position, 2 + ahead[position] / 4, ahead[position]);
                let (low, high) = extremes(&means[window.clone()]);
                let (bottom, top) = extremes(&smooth[window]);
                Nearby {
                    low,
                    high,
                    steadiness: (1.0 + ((top - bottom) / (STEEP * span)).powi(4)).recip(),
                }
            };
            (0..means.len()).map(at).collect()
        };
        self.nearby = self.means.iter().enumerate().map(nearby).collect();
        self
    }

    pub fn positions(&self) -> usize {
        self.means.first().map_or(0, Vec::len)
    }

    pub fn samples(&self) -> usize {
        self.positions() * self.frame
    }

    pub fn frame_ns(&self) -> i64 {
        self.period_ns.max(1) * (self.stride * self.frame) as i64
    }

    /// How many frames last this long.
    pub fn frames(&self, duration_ns: i64) -> f32 {
        duration_ns as f32 / self.frame_ns() as f32
    }

    pub fn is_coarse(&self) -> bool {
        self.period_ns * self.grain as i64 > COARSE_NS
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

    pub fn costs(&self) -> Costs<'_> {
        Costs {
            reference: &self.means,
            weights: &self.weights,
            tolerance: 0.0,
            penalty: PENALTY,
        }
    }
}

/// The blocks of G-code that an operation is known to execute.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blocks {
    /// Their hashes, in ascending order.
    pub known: Vec<u32>,
    /// A block that lasts this many rows would not have been missed by polling.
    pub lasting: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub key: Key,
    /// The good cycles behind it.
    pub cycles: usize,
    /// Nobody has vouched for them.
    pub self_taught: bool,
    /// The cutting load of the first of them, as a share of that of all. 0 if it does not show.
    pub first_load: f32,
    pub shape: Shape,
    /// For each running measure, its limit in each stretch.
    pub limits: Vec<Vec<f32>>,
    /// For each total.
    pub totals: Vec<Usual>,
    /// `None` if they are not told, or differ from cycle to cycle.
    pub blocks: Option<Blocks>,
}

impl Reference {
    pub fn prepared(self) -> Self {
        Self {
            shape: self.shape.prepared(),
            ..self
        }
    }

    /// Why a broken tool would not show in this operation.
    pub fn deafness(&self) -> Option<String> {
        let shape = &self.shape;
        let shows_absence = |usual: &Usual| Measure::shows_no_work(*usual);
        if shape.outline.has_cuts() {
            None
        } else if !shape.is_coarse() {
            Some("the cut is too light or too brief to show in the load".into())
        } else if shape.outline.knows_speed {
            Some("it is polled too slowly for its cuts to show".into())
        } else if self.totals.iter().step_by(TOTALS).any(shows_absence) {
            None
        } else {
            let seconds = time::to_seconds(shape.period_ns * shape.grain as i64);
            Some(format!(
                "with a new value only every {seconds:.1} s, its load does not always show"
            ))
        }
    }
}
