//! The `attention-lstm` detector.
//!
//! Attention weights the last steps of an operation ahead of an LSTM, which forecasts how the next
//! ones will differ from the reference. The forecast is compared by DTW with the reference at once,
//! and with what really came when that is known. One network serves all operations of a model.

use serde::{Deserialize, Serialize};
use takt_learn::lstm::{Design, Examples, Lstm, Targets};
use takt_learn::training::Schedule;
use takt_learn::{Failure, Progress};
use takt_signal::dtw;

use crate::conditions::Conditions;
use crate::reference::Shape;
use crate::teach::Lesson;
use crate::track::Track;
use crate::watch::Gauge;

/// The steps that the network reads, and those that it forecasts.
const PAST: usize = 16;
const HORIZON: usize = 4;
/// A step is the mean of so many samples that an operation has at most this many.
const MAX_STEPS: usize = 256;
/// Brings a usual departure, in spans, to about 1.
const GAIN: f32 = 20.0;
/// More windows than this make training slower, and the network no better.
const MAX_WINDOWS: usize = 2000;

type Network = dyn Fn(&[f32]) -> Result<Vec<f32>, Failure> + Send + Sync;

/// A network, in the trainer or in ONNX Runtime.
pub struct Forecaster(pub Box<Network>);

/// The shape of the network's input for one example, and the number of its outputs.
pub fn shapes(signals: usize) -> ([usize; 2], usize) {
    ([PAST, 2 * signals], HORIZON * signals)
}

/// The recent steps of an operation. Each has, for each signal, its departure and its reference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Steps {
    values: Vec<f32>,
    open: Vec<f32>,
    rows: usize,
}

impl Steps {
    /// Takes the row that `track` has just measured, and says whether it completes a step.
    fn take(&mut self, shape: &Shape, track: &Track) -> bool {
        let width = 2 * shape.scales.len();
        self.values.resize(PAST * width, 0.0);
        self.open.resize(width, 0.0);
        let rows = step_rows(shape);
        for (signal, open) in self.open.chunks_mut(2).enumerate() {
            open[0] += GAIN * track.averages[signal].departure / rows as f32;
            open[1] += expected(shape, signal, track.position) / rows as f32;
        }
        self.rows = (self.rows + 1) % rows;
        if self.rows == 0 {
            self.values.drain(..width);
            self.values.append(&mut self.open);
        }
        self.rows == 0
    }

    /// The departures of the last `HORIZON` steps, one signal after another.
    fn latest(&self) -> Vec<f32> {
        let width = self.values.len() / PAST;
        let latest = &self.values[(PAST - HORIZON) * width..];
        let of = |signal: usize| latest.iter().skip(2 * signal).step_by(width);
        (0..width / 2).flat_map(of).copied().collect()
    }
}

fn step_rows(shape: &Shape) -> usize {
    shape.samples().div_ceil(MAX_STEPS)
}

/// In spans.
fn expected(shape: &Shape, signal: usize, position: usize) -> f32 {
    shape.means[signal][position.min(shape.positions() - 1)] * shape.weights[signal]
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forecasting {
    steps: Steps,
    /// The last forecast, the position at which it was made, and the steps since.
    forecast: Vec<f32>,
    position: usize,
    waited: usize,
    distances: Vec<[f32; Self::DISTANCES]>,
    /// Why the network gave no forecast.
    pub failure: Option<String>,
}

impl Forecasting {
    pub const DISTANCES: usize = 2;

    pub fn interrupt(&mut self) {
        *self = Self {
            failure: self.failure.take(),
            ..Self::default()
        };
    }

    pub fn take(&mut self, forecaster: &Forecaster, shape: &Shape, track: &Track) {
        if !self.steps.take(shape, track) {
            return;
        }
        self.waited = (self.waited + 1) % HORIZON;
        if self.waited > 0 {
            return;
        }
        let forecast = match (forecaster.0)(&self.steps.values) {
            Ok(forecast) => forecast,
            Err(failure) => return self.failure = Some(format!("the network failed: {failure}")),
        };
        // The DTW distance of two courses that depart from the reference after a position.
        let distance = |signal: usize, position: usize, departures: [&[f32]; 2]| {
            let [a, b] = departures.map(|departures| -> [f32; HORIZON] {
                std::array::from_fn(|step| {
                    let position = position + (step + 1) * step_rows(shape) / shape.frame;
                    let departure = departures.get(signal * HORIZON + step).unwrap_or(&0.0);
                    expected(shape, signal, position) + departure / GAIN
                })
            });
            dtw::distance(&a, &b, 2) / (HORIZON as f32).sqrt()
        };
        let came = self.steps.latest();
        let distances = |signal| {
            [
                distance(signal, track.position, [&forecast, &[]]),
                distance(signal, self.position, [&self.forecast, &came]),
            ]
        };
        self.distances = (0..shape.scales.len()).map(distances).collect();
        (self.forecast, self.position) = (forecast, track.position);
    }

    /// From the reference, and from what came. In spans.
    pub fn distances(&self, signal: usize) -> [f32; Self::DISTANCES] {
        self.distances.get(signal).copied().unwrap_or_default()
    }
}

/// Each run of `PAST` steps in the examples that `includes` chooses, and what followed it.
fn windows(lessons: &[Lesson], includes: impl Fn(usize) -> bool) -> (Vec<f32>, Vec<f32>) {
    let mut windows = Vec::new();
    for lesson in lessons {
        let examples = lesson.examples.iter().enumerate();
        for (at, example) in examples.filter(|(at, _)| includes(*at)) {
            let shape = lesson.shape_without(at);
            let (mut gauge, mut steps) = (Gauge::new(shape, true, false), Steps::default());
            let mut history = Vec::new();
            example.rows(|row, ramping| {
                gauge.take(shape, None, row, &Conditions::plain(ramping));
                if gauge.is_measured && steps.take(shape, &gauge.track) {
                    history.push(steps.clone());
                }
                true
            });
            let pairs = history.iter().zip(history.iter().skip(HORIZON));
            windows.extend(pairs.map(|(past, later)| (past.values.clone(), later.latest())));
        }
    }
    let stride = windows.len().div_ceil(MAX_WINDOWS).max(1);
    let (pasts, futures): (Vec<_>, Vec<_>) = windows.into_iter().step_by(stride).unzip();
    (pasts.concat(), futures.concat())
}

/// Every third example is held out, to tell when to stop. `None` if no cut is long enough.
pub fn train(
    lessons: &[Lesson],
    signals: usize,
    progress: &dyn Progress,
) -> Result<Option<Lstm>, Failure> {
    fn examples((sequences, targets): &(Vec<f32>, Vec<f32>)) -> Examples<'_> {
        let targets = Targets::Values(targets);
        Examples { sequences, targets }
    }
    let ([steps, features], outputs) = shapes(signals);
    let design = Design {
        steps,
        features,
        hidden: 16,
        attention: true,
        outputs,
    };
    let schedule = Schedule {
        epochs: 15,
        batch: 64,
        patience: 4,
        ..Schedule::default()
    };
    let training = windows(lessons, |example| example % 3 != 2);
    let held_out = windows(lessons, |example| example % 3 == 2);
    let held_out = Some(examples(&held_out));
    let train = || Lstm::train(design, examples(&training), held_out, &schedule, progress);
    (!training.0.is_empty()).then(train).transpose()
}
