//! What is measured on one signal of an operation, once its place in the reference is known.
//!
//! Running measures are averages over the recent past, so a short departure counts as much in a
//! long cycle as in a short one. Totals describe the whole operation. Neither grows with time.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use takt_signal::spectrum::{Welch, even_edges};

use crate::reference::{Nearby, Scale, Shape, extremes};

/// The windows of the averages, in samples.
const LEVELS: [f32; 4] = [2.0, 8.0, 32.0, 128.0];
const TRENDS: [f32; 5] = [4.0, 16.0, 64.0, 256.0, 1024.0];
/// A contrast is one trend less a slower one.
const CONTRASTS: [(usize, usize); 5] = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4)];
/// In spans. However tall a spike is, it must last to count.
const CLIP: f32 = 1.0;
/// A jump of this many spans counts once it has lasted three samples.
const JUMP: f32 = 0.3;

/// Keeps the logarithm of no load at all finite. In spans.
const NO_WORK: f64 = 1e-4;

const BANDS: usize = 8;
const SPECTRUM_SAMPLES: usize = 64;
/// A shorter operation has too few spectra to average.
const SPECTRA_NEEDED: usize = 32;

pub const RUNNING: usize = LEVELS.len() + CONTRASTS.len();
pub const TOTALS: usize = 1 + BANDS;

static SPECTRUM: LazyLock<(Welch, Vec<f32>)> =
    LazyLock::new(|| (Welch::new(SPECTRUM_SAMPLES), even_edges(BANDS)));

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Measure {
    /// How far the load lies outside all that the reference does within the slack.
    Level,
    /// A change in the difference from the reference. A cold machine's offset cancels out.
    Contrast,
    /// The distance of the network's forecast from the reference, or from what came.
    Forecast,
    /// The logarithm of the mean load.
    Work,
    /// The mean logarithm of the energy in one of the frequency bands.
    Band(usize),
}

impl Measure {
    pub fn running(index: usize) -> Self {
        match index {
            _ if index < LEVELS.len() => Self::Level,
            _ if index < RUNNING => Self::Contrast,
            _ => Self::Forecast,
        }
    }

    pub fn total(index: usize) -> Self {
        index.checked_sub(1).map_or(Self::Work, Self::Band)
    }

    /// A band's edges, as shares of the sampling rate.
    pub fn edges(band: usize) -> [f64; 2] {
        [band, band + 1].map(|edge| edge as f64 / (2 * BANDS) as f64)
    }
}

/// The median of three, which also holds back a jump until it has lasted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Despiker {
    recent: [f32; 2],
    passed: f32,
}

impl Despiker {
    fn take(&mut self, value: f32) -> f32 {
        let ([a, b], newest) = (self.recent, value.clamp(-CLIP, CLIP));
        self.recent = [b, newest];
        let (low, high) = extremes(&[a, b, newest]);
        self.passed = if high - low > JUMP {
            self.passed.clamp(low, high)
        } else {
            newest.clamp(a.min(b), a.max(b))
        };
        self.passed
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Averages {
    /// The newest departure, in spans, as far as it is not one of timing.
    pub departure: f32,
    /// The departure beyond what lies nearby, and that from the reference itself.
    filters: [Despiker; 2],
    levels: [f32; LEVELS.len()],
    /// Weighted sums, and their weights.
    trends: [(f32, f32); TRENDS.len()],
}

impl Averages {
    pub fn take(&mut self, value: f32, expected: f32, nearby: Nearby, scale: Scale) {
        let outside = value - value.clamp(nearby.low, nearby.high);
        let level = self.filters[0].take(outside / scale.span);
        let difference = self.filters[1].take((value - expected) / scale.span);
        self.departure = if scale.spike.is_some() {
            level
        } else {
            difference * nearby.steadiness
        };
        for (average, window) in self.levels.iter_mut().zip(LEVELS) {
            *average += 2.0 / (window + 1.0) * (level - *average);
        }
        for ((sum, weight), window) in self.trends.iter_mut().zip(TRENDS) {
            let rate = 2.0 / (window + 1.0);
            *sum += rate * (nearby.steadiness * difference - *sum);
            *weight += rate * (nearby.steadiness - *weight);
        }
    }

    /// How far the fast trend lies from the slow one, times the weight of what it has seen.
    fn contrast(&self, (fast, slow): (usize, usize)) -> f32 {
        let ((sum, weight), slow) = (self.trends[fast], self.trends[slow]);
        sum - weight * slow.0 / slow.1.max(f32::MIN_POSITIVE)
    }

    /// The lasting difference from the reference, in spans.
    pub fn offset(&self) -> f32 {
        self.trends[3].0
    }

    /// In spans.
    pub fn running(&self) -> impl Iterator<Item = f32> {
        let contrasts = CONTRASTS.map(|pair| self.contrast(pair));
        self.levels.into_iter().chain(contrasts)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    samples: u64,
    work: f64,
    pending: Vec<f32>,
    spectra: u64,
    bands: [f64; BANDS],
}

impl Totals {
    pub fn take(&mut self, value: f32, scale: Scale, shape: &Shape) {
        self.samples += 1;
        self.work += f64::from(value.abs() / scale.span);
        if shape.samples() < SPECTRA_NEEDED * SPECTRUM_SAMPLES {
            return;
        }
        self.pending.push(value / scale.span);
        let (welch, edges) = &*SPECTRUM;
        if let Some(bands) = welch.bands(&self.pending, edges) {
            // What rounding to the quantum leaves in a band.
            let rounding = (scale.quantum / scale.span).max(1e-5).powi(2) / (12 * BANDS) as f32;
            for (sum, energy) in self.bands.iter_mut().zip(bands) {
                *sum += f64::from((energy + rounding).ln());
            }
            self.spectra += 1;
            self.pending.clear();
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f32> {
        let bands = self.bands.map(|sum| sum / self.spectra.max(1) as f64);
        let work = (self.work / self.samples.max(1) as f64 + NO_WORK).ln();
        [work].into_iter().chain(bands).map(|total| total as f32)
    }
}
