//! What is measured on one signal of an operation, once its place in the reference is known.
//!
//! Running measures are averages over the recent past, so a short departure counts as much in a
//! long cycle as in a short one. Totals describe the whole operation. Neither grows with time.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use takt_signal::spectrum::{Welch, even_edges};

use crate::reference::{Nearby, Scale, Shape, Usual};
use crate::statistics::extremes;

/// The windows of the averages, in samples.
const LEVELS: [f32; 4] = [2.0, 8.0, 32.0, 128.0];
const TRENDS: [f32; 5] = [4.0, 16.0, 64.0, 256.0, 1024.0];
/// A contrast is one trend less a slower one.
const CONTRASTS: [(usize, usize); 5] = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4)];
/// The window of a step, in samples, and the share by which the load must move to be taken for one.
const STEP_WINDOW: f32 = 8.0;
const STEP_BEGINS: f32 = 0.07;
/// In spans. However tall a spike is, it must last to count.
const CLIP: f32 = 1.0;
/// A jump of this many spans counts once it has lasted three samples.
const JUMP: f32 = 0.3;

/// Keeps the logarithm of no load at all finite. In spans.
const NO_WORK: f64 = 1e-4;

/// In spans. One wild sample must not fill a spectrum.
const WILD: f32 = 3.0;

const BANDS: usize = 8;
const SPECTRUM_SAMPLES: usize = 64;
/// A shorter operation has too few spectra to average.
const SPECTRA_NEEDED: usize = 32;

pub const RUNNING: usize = LEVELS.len() + CONTRASTS.len() + 1;
pub const TOTALS: usize = 1 + BANDS;

static SPECTRUM: LazyLock<(Welch, Vec<f32>)> =
    LazyLock::new(|| (Welch::new(SPECTRUM_SAMPLES), even_edges(BANDS)));

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Measure {
    /// How far the load lies outside all that the reference does within the slack.
    Level,
    /// A change in the difference from the reference. A cold machine's offset cancels out.
    Contrast,
    /// The share by which the cutting load has moved since the operation began. The stock cancels.
    Step,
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
            _ if index + 1 < RUNNING => Self::Contrast,
            _ if index < RUNNING => Self::Step,
            _ => Self::Forecast,
        }
    }

    pub fn total(index: usize) -> Self {
        index.checked_sub(1).map_or(Self::Work, Self::Band)
    }

    /// Whether a total lack of load is beyond this limit of the work.
    pub fn shows_no_work(usual: Usual) -> bool {
        usual.centre - usual.width > NO_WORK.ln() as f32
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

/// A weighted mean.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Weighted {
    sum: f32,
    pub weight: f32,
}

impl Weighted {
    pub fn add(&mut self, value: f32, weight: f32) {
        self.sum += weight * value;
        self.weight += weight;
    }

    fn fade(&mut self, rate: f32) {
        self.sum *= 1.0 - rate;
        self.weight *= 1.0 - rate;
    }

    pub fn mean(&self) -> f32 {
        self.sum / self.weight.max(f32::MIN_POSITIVE)
    }
}

/// Holds the recent share of the usual cutting load against that before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stepping {
    filter: Despiker,
    recent: Weighted,
    before: Weighted,
    /// The share at the start of the first cut.
    first: Option<f32>,
}

impl Stepping {
    /// The cutting load is held against the usual one, or whatever between the least and the most
    /// explains it best.
    pub fn take(&mut self, load: f32, [least, usual, most]: [f32; 3], weight: f32) {
        let share = match self.before.weight < STEP_WINDOW / 2.0 {
            true => load / usual,
            false => load / (load / self.before.mean().max(0.3)).clamp(least, most),
        };
        let share = 1.0 + self.filter.take(share - 1.0);
        let rate = 2.0 / (STEP_WINDOW + 1.0);
        self.recent.fade(rate);
        self.recent.add(share, rate * weight);
        // A step must not become its own yardstick.
        let is_stepping = self.step_within_cut().abs() > STEP_BEGINS;
        (self.before).add(share, if is_stepping { 0.05 * weight } else { weight });
    }

    pub fn begin_cut(&mut self) {
        let before = (self.before.weight >= STEP_WINDOW / 2.0).then(|| self.before.mean());
        *self = Self {
            first: self.first.or(before),
            ..Self::default()
        };
    }

    /// Stock may weigh on the first cut alone, so against that only a rise above the usual counts.
    pub fn step(&self) -> f32 {
        let rise = |first: f32| self.recent.weight * (self.recent.mean() / first.max(1.0) - 1.0);
        let within = self.step_within_cut();
        self.first
            .map(rise)
            .filter(|rise| *rise > within.abs())
            .unwrap_or(within)
    }

    fn step_within_cut(&self) -> f32 {
        let sureness = self.recent.weight * (self.before.weight / STEP_WINDOW).min(1.0);
        sureness * (self.recent.mean() / self.before.mean().max(0.3) - 1.0)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Averages {
    /// The newest departure, in spans, as far as it is not one of timing.
    pub departure: f32,
    pub stepping: Stepping,
    /// The departure beyond what lies nearby, and that from the reference itself.
    filters: [Despiker; 2],
    levels: [f32; LEVELS.len()],
    /// Weighted sums, and their weights.
    trends: [(f32, f32); TRENDS.len()],
}

impl Averages {
    pub fn take(&mut self, value: f32, expected: f32, nearby: Nearby, scale: Scale) {
        let outside = value - value.max(nearby.low).min(nearby.high);
        let level = self.filters[0].take(outside / scale.span);
        let difference = self.filters[1].take((value - expected) / scale.span);
        self.departure = difference * nearby.steadiness;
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

    /// In spans, but for the step.
    pub fn running(&self) -> impl Iterator<Item = f32> {
        let contrasts = CONTRASTS.map(|pair| self.contrast(pair));
        (self.levels.into_iter().chain(contrasts)).chain([self.stepping.step()])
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
        self.pending.push((value / scale.span).clamp(-WILD, WILD));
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
