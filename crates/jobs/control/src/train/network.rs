//! The LSTM, which learns what the linear model leaves.
//!
//! It starts out adding nothing, and stops learning when the newest of its examples, which are held
//! out, gain no more.

use takt_learn::lstm::{Design, Examples, Lstm, Targets};
use takt_learn::training::Schedule;
use takt_learn::{Failure, Progress};

use super::Candidate;
use super::history::{History, mean_and_sd};
use crate::model::{Fitted, Residual};

const MIN_EXAMPLES: usize = 200;
const MAX_EXAMPLES: usize = 6000;
const HIDDEN: usize = 16;

pub(super) struct Corrector {
    pub lstm: Lstm,
    pub residual: Residual,
}

fn sequences(linear: &Candidate, history: &History, window: usize, at: &[usize]) -> Vec<f32> {
    let channels = &linear.inputs[linear.fitted.first_channel()..];
    let steps = at
        .iter()
        .flat_map(|at| (0..window).rev().map(|lag| history.back(*at, lag)));
    let step = |at: usize| {
        let series = channels.iter().map(|input| history.series(*input));
        series.map(move |series| series.seen.standard(series.values[at]) as f32)
    };
    steps.flat_map(step).collect()
}

impl Corrector {
    /// Learns from the periods before `end`. `None` if there is too little to learn from.
    pub fn train(
        linear: &Candidate,
        history: &History,
        end: usize,
        progress: &dyn Progress,
    ) -> Result<Option<Self>, Failure> {
        let features = linear.inputs.len() - linear.fitted.first_channel();
        let window = linear.fitted.reach().clamp(16, 32);
        let at = history.read_in(window.min(end)..end);
        if features == 0 || at.len() < MIN_EXAMPLES {
            return Ok(None);
        }
        let at: Vec<usize> = at
            .iter()
            .copied()
            .step_by(at.len().div_ceil(MAX_EXAMPLES))
            .collect();
        // A process model takes its offset after the network, so the network must not see it.
        let before_it = Fitted {
            target_delay: linear
                .fitted
                .target_delay
                .filter(|_| linear.fitted.process().is_none()),
            ..linear.fitted.clone()
        };
        let predicted = linear.replay(&before_it, history, &[]);
        let left: Vec<f64> = at
            .iter()
            .map(|at| history.target[*at] - predicted[*at])
            .collect();
        let scale = mean_and_sd(&left).1.max(1e-9 * history.target_seen.sd);
        let left: Vec<f32> = left.iter().map(|left| (left / scale) as f32).collect();
        let sequences = sequences(linear, history, window, &at);
        let examples = |from: usize, to: usize| Examples {
            sequences: &sequences[from * window * features..to * window * features],
            targets: Targets::Values(&left[from..to]),
        };
        let design = Design {
            steps: window,
            features,
            hidden: HIDDEN,
            attention: false,
            outputs: 1,
        };
        let schedule = Schedule {
            epochs: 30,
            batch: 64,
            patience: 6,
            ..Schedule::default()
        };
        let split = at.len() * 4 / 5;
        let held_out = Some(examples(split, at.len()));
        let lstm = Lstm::train(design, examples(0, split), held_out, &schedule, progress)?;
        let residual = Residual { window, scale };
        Ok(Some(Self { lstm, residual }))
    }

    /// Its correction for each period in which the target was read, from a while before `start` on.
    pub fn corrections(
        &self,
        linear: &Candidate,
        history: &History,
        start: usize,
    ) -> Result<Vec<f64>, Failure> {
        let at = history.read_in(start * 9 / 10..history.len());
        let outputs = self
            .lstm
            .predict(&sequences(linear, history, self.residual.window, &at))?;
        let mut corrections = vec![0.0; history.len()];
        for (at, output) in at.into_iter().zip(outputs) {
            corrections[at] = self.residual.scale * f64::from(output);
        }
        Ok(corrections)
    }
}
