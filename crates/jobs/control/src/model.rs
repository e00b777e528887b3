//! What training learned. Times are in periods.

use std::collections::VecDeque;
use std::path::Path;

use serde::{Deserialize, Serialize};
use takt_formats::Timing;
use takt_model::{Folder, Network};

use crate::layout::Layout;

/// How many past readings of the target a lagged model weighs.
pub const PAST_READINGS: usize = 6;

pub const NETWORK_FILE: &str = "lstm.onnx";

/// A model folder, ready to run.
pub struct Model {
    pub(crate) fitted: Fitted,
    pub(crate) version: String,
    pub(crate) network: Option<Network>,
}

impl Model {
    pub(crate) fn load(folder: &Path, job: &str) -> Result<Self, takt_model::Error> {
        let folder = Folder::open(folder)?;
        let fitted: Fitted = folder.parameters(job)?;
        let channels = fitted.inputs.len().saturating_sub(fitted.first_channel());
        let open = |it: Residual| folder.network_shaped(NETWORK_FILE, &[it.window, channels], 1);
        let network = fitted.residual.map(open);
        Ok(Self {
            network: network.transpose()?,
            version: folder.version().into(),
            fitted,
        })
    }

    /// What the network adds to the linear model, given standardised inputs, newest first.
    pub(crate) fn correction(&self, history: &VecDeque<Vec<f64>>) -> Result<f64, String> {
        let (Some(network), Some(residual)) = (&self.network, self.fitted.residual) else {
            return Ok(0.0);
        };
        let steps = history.iter().take(residual.window).rev();
        let channels = steps.flat_map(|inputs| &inputs[self.fitted.first_channel()..]);
        let sequence: Vec<f32> = channels.map(|value| *value as f32).collect();
        match network.run(&sequence).map_err(|it| it.to_string())?[..] {
            [output] if output.is_finite() => Ok(residual.scale * f64::from(output)),
            _ => Err("the network did not give one finite value".into()),
        }
    }
}

/// The job's part of `model.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    pub layout: Layout,
    /// One for each input of the layout.
    pub inputs: Vec<Seen>,
    pub target: Seen,
    /// The target is held between its readings, so only a change is a reading.
    pub target_is_held: bool,
    /// The prediction may use readings of the target that are this old.
    pub target_delay: Option<usize>,
    pub linear: Linear,
    pub residual: Option<Residual>,
    /// How the training files were placed in time.
    pub timing: Timing,
}

/// How to run the network that learned what the linear model leaves.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Residual {
    /// The periods that it looks back.
    pub window: usize,
    /// The unit of its output, in those of the target.
    pub scale: f64,
}

/// How a tag behaved in training.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub mean: f64,
    pub sd: f64,
    pub low: f64,
    pub high: f64,
    /// The usual interval between its good values.
    pub every: u32,
}

impl Seen {
    /// Its range, widened on each side by `spans` times its width.
    pub fn widened(&self, spans: f64) -> (f64, f64) {
        let margin = spans * (self.high - self.low);
        (self.low - margin, self.high + margin)
    }

    pub fn standard(&self, value: f64) -> f64 {
        (value - self.mean) / self.sd
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Linear {
    /// For predicting alone.
    Lagged(Lagged),
    /// For steering too.
    Process(Process),
}

/// A weight for each input at each lag.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lagged {
    pub scale: Scale,
    pub alone: Weights,
    /// With the target's past readings.
    pub aided: Option<Weights>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weights {
    pub constant: f64,
    /// By lag, then by standardised input.
    pub lags: Vec<Vec<f64>>,
    /// For the target's readings, newest first.
    pub past: Vec<f64>,
}

/// The scale on which the target is linear in the inputs. Impurities, which have a floor and rise
/// in bursts, suit a logarithm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    Plain,
    /// The logarithm of the height above `floor`. Beyond `low` and `high` it goes on straight, so
    /// that a prediction outside the training range neither explodes nor stops short.
    Logarithm {
        floor: f64,
        low: f64,
        high: f64,
    },
}

impl Scale {
    pub fn of(self, value: f64) -> f64 {
        let Self::Logarithm { floor, low, high } = self else {
            return value;
        };
        let within = value.max(low).min(high);
        (within - floor).ln() + (value - within) / (within - floor)
    }

    pub fn back(self, scaled: f64) -> f64 {
        let Self::Logarithm { floor, low, high } = self else {
            return scaled;
        };
        let within = scaled.max(self.of(low)).min(self.of(high));
        floor + within.exp() * (1.0 + scaled - within)
    }
}

/// The target as a sum of responses, and a drift that no input explains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// The target with every input at its mean.
    pub level: f64,
    /// One for each input, so the handle's is the first.
    pub responses: Vec<Response>,
    /// The time constant of the average of past errors that best foretold the next one.
    pub drift_memory: f64,
    /// The standard deviation of a reading about that forecast.
    pub noise: f64,
}

/// One or two first-order lags behind a dead time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Response {
    /// In units of the target for each unit of the input.
    pub gain: f64,
    pub lag: f64,
    /// No longer than `lag`. Only a handle has one, and only if the history shows it.
    pub second_lag: f64,
    pub dead_time: usize,
    /// The time constant of the average that best foretells the input.
    pub smoothing: f64,
}

impl Response {
    /// Lags that have come to rest at a value.
    pub(crate) fn at_rest(&self, value: f64) -> Lags {
        Lags {
            memories: [self.second_lag, self.lag].map(memory),
            outputs: [value; 2],
        }
    }

    /// The share of a step that shows in each period after the dead time.
    pub(crate) fn rise(&self) -> impl Iterator<Item = f64> {
        let mut lags = self.at_rest(0.0);
        std::iter::repeat_with(move || lags.push(1.0))
    }
}

/// A response's two lags in motion.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lags {
    memories: [f64; 2],
    outputs: [f64; 2],
}

impl Lags {
    pub fn push(&mut self, mut value: f64) -> f64 {
        for (output, memory) in self.outputs.iter_mut().zip(self.memories) {
            value = memory * *output + (1.0 - memory) * value;
            *output = value;
        }
        value
    }
}

/// What a first-order lag keeps from one period to the next.
pub fn memory(time_constant: f64) -> f64 {
    (-time_constant.recip()).exp()
}

impl Fitted {
    pub fn process(&self) -> Option<&Process> {
        match &self.linear {
            Linear::Process(process) => Some(process),
            Linear::Lagged(_) => None,
        }
    }

    pub fn handle(&self) -> Option<&Response> {
        self.process()?.responses.first()
    }

    /// How many periods of inputs a prediction weighs one by one.
    pub fn reach(&self) -> usize {
        let lags = |weights: &Weights| weights.lags.len();
        let linear = match &self.linear {
            Linear::Lagged(it) => lags(&it.alone).max(it.aided.as_ref().map_or(0, lags)),
            Linear::Process(_) => 0,
        };
        linear.max(self.residual.map_or(1, |it| it.window))
    }

    /// The periods after a start in which the inputs that count are not yet known.
    pub fn warm_up(&self) -> usize {
        self.handle().map_or(self.reach(), |it| it.dead_time + 1)
    }

    /// The inputs that the network sees. The handle is not among them, so that its effect is the
    /// identified one and no other.
    pub fn first_channel(&self) -> usize {
        usize::from(self.layout.manipulated)
    }
}
