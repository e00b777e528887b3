//! The `dbn` method: a deep belief network grades short stretches of the raw signals.

use serde::{Deserialize, Serialize};
use takt_learn::classes::softmax;
use takt_learn::dbn::{Labelled, Recipe};

use crate::window::{RAW_SAMPLES, Window};

/// The network sees this many samples of each signal at once.
const STRETCH: usize = 64;
pub const STRETCHES: usize = RAW_SAMPLES / STRETCH;
/// The borders between grades of wear, as shares of the limit.
pub const GRADES: [f64; 5] = [0.4, 0.7, 1.0, 1.3, 1.7];
/// In standard deviations. A knock counts no further.
const FURTHEST: f32 = 6.0;

/// What stands before and after the network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grades {
    /// Each signal's mean and deviation.
    scales: Vec<(f32, f32)>,
    /// The mean wear in each grade.
    wear: Vec<f64>,
}

fn grade(borders: &[f64], wear: f64) -> usize {
    borders.partition_point(|border| *border <= wear)
}

impl Grades {
    /// From at least one window, each with the wear of its cut.
    pub fn learn(windows: &[(&Window, f64)], borders: &[f64]) -> Self {
        let scale = |signal: usize| {
            let raw = |at: usize| &windows[at].0.raw[signal * RAW_SAMPLES..][..RAW_SAMPLES];
            let values = (0..windows.len()).flat_map(raw).map(|&v| f64::from(v));
            let count = (windows.len() * RAW_SAMPLES) as f64;
            let mean = values.clone().sum::<f64>() / count;
            let variance = values.map(|v| (v - mean).powi(2)).sum::<f64>() / count;
            (mean as f32, variance.sqrt().max(1e-20) as f32)
        };
        let mean_wear = |at: usize| {
            let wear = windows.iter().map(|window| window.1);
            let within = wear.filter(|wear| grade(borders, *wear) == at);
            match within.clone().count() {
                0 => borders[at.saturating_sub(1)],
                count => within.sum::<f64>() / count as f64,
            }
        };
        Self {
            scales: (0..windows[0].0.raw.len() / RAW_SAMPLES)
                .map(scale)
                .collect(),
            wear: (0..=borders.len()).map(mean_wear).collect(),
        }
    }

    /// The shape of one example, and the number of grades.
    pub fn shapes(&self) -> ([usize; 2], usize) {
        ([self.scales.len(), STRETCH], self.wear.len())
    }

    pub fn recipe(&self, batches: usize) -> Recipe {
        Recipe {
            inputs: self.scales.len() * STRETCH,
            hidden: vec![200, 100, 50],
            classes: self.wear.len(),
            dropout: 0.1,
            batch: 64,
            pretrain_batches: batches / 5,
            pretrain_rate: 0.01,
            tune_batches: batches,
            tune_rate: 0.001,
            seed: 1,
        }
    }

    /// The network's inputs for a window: [`STRETCHES`] examples.
    pub fn inputs(&self, window: &Window) -> Vec<f32> {
        let mut inputs = Vec::with_capacity(window.raw.len());
        for stretch in 0..STRETCHES {
            for (raw, (mean, deviation)) in window.raw.chunks(RAW_SAMPLES).zip(&self.scales) {
                let standard =
                    |value: &f32| ((value - mean) / deviation).clamp(-FURTHEST, FURTHEST);
                inputs.extend(raw[stretch * STRETCH..][..STRETCH].iter().map(standard));
            }
        }
        inputs
    }

    pub fn examples(&self, windows: &[(&Window, f64)], borders: &[f64]) -> Labelled {
        let grades = windows
            .iter()
            .flat_map(|w| [grade(borders, w.1); STRETCHES]);
        Labelled {
            inputs: windows.iter().flat_map(|w| self.inputs(w.0)).collect(),
            classes: grades.collect(),
        }
    }

    /// The expected wear, from the logits of one window's stretches.
    pub fn wear(&self, logits: Vec<f64>) -> f64 {
        let chances = logits.chunks(self.wear.len()).flat_map(|l| softmax(l, 1.0));
        let weighted = chances.zip(self.wear.iter().cycle()).map(|(p, w)| p * w);
        weighted.sum::<f64>() / STRETCHES as f64
    }
}
