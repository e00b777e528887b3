//! `takt train control`.
//!
//! All is fitted twice. The first fit sees three quarters of the history and is judged on the last
//! quarter, through the live soft sensor. The second sees all of it, and is the one kept.

mod fit;
mod history;
mod identify;
mod lagged;
mod network;
mod noise;
mod options;
mod projection;
mod report;
mod soundness;

use std::path::Path;

use takt_formats::Timing;
use takt_learn::validation::rmse;
use takt_learn::{Comparison, Failure, Progress};
use takt_model::{Draft, Network};
use takt_pipeline::Job;
use takt_wire::{Samples, time};

use crate::layout::Layout;
use crate::model::{Fitted, Linear, Model, NETWORK_FILE};
use crate::segment::{Cell, Frame};
use crate::sensor::Sensing;
use crate::{Control, figure};
use history::{History, mean_and_sd};
use identify::{MAX_INPUTS, Rank, Standing, identify};
use network::Corrector;
pub use options::{Method, Recipe, Training};

const MIN_READINGS: usize = 40;
/// The network is kept only if it lowers the error to this share, since it costs a runtime.
const WORTH_KEEPING: f64 = 0.98;

/// A model, and what training found out on the way.
pub struct Trained {
    fitted: Fitted,
    onnx: Option<Vec<u8>>,
    comparison: Comparison,
    summary: String,
    report: String,
}

/// A linear model of some history.
struct Candidate {
    fitted: Fitted,
    /// Where its inputs are in the history.
    inputs: Vec<usize>,
    ranking: Vec<Rank>,
    doubt: Option<String>,
}

/// The methods' predictions of the history's last quarter.
struct Validation {
    at: Vec<usize>,
    /// Those of the method that is kept.
    predicted: Vec<f64>,
    comparison: Comparison,
    method: Method,
}

impl Recipe {
    /// Learns from recordings whose rows come every `row_ns`.
    pub fn fit(
        &self,
        recordings: &[Samples],
        row_ns: i64,
        progress: &dyn Progress,
    ) -> Result<Trained, Failure> {
        let layout = self.layout(recordings, row_ns)?;
        let too_little = || {
            format!(
                "{} must vary, and have at least {MIN_READINGS} readings",
                self.target
            )
        };
        let history = History::align(&layout, recordings).ok_or_else(too_little)?;
        let read = history.read_in(0..history.len());
        if read.len() < MIN_READINGS {
            return Err(format!("{}: it has {}", too_little(), read.len()).into());
        }
        let refusal = |doubt: &str| refusal(doubt, &layout, &history);
        if layout.manipulated && history.inputs[0].is_none() {
            return Err(refusal("the handle never moves in it, or only ever rises").into());
        }
        if history.inputs.iter().all(Option::is_none) {
            return Err(
                "no other column of numbers varies, so there is nothing to learn from".into(),
            );
        }
        let in_periods =
            |rows: usize| (rows as f64 * row_ns as f64 / layout.period_ns as f64).ceil();
        let delay = self
            .target_delay
            .map(|rows| (in_periods(rows) as usize).max(1));
        let split = read[read.len() * 3 / 4];
        if delay.is_some_and(|delay| delay > read[read.len() / 4].min(options::MAX_DELAY)) {
            return Err("--target-delay is too long for this history".into());
        }

        progress.report("ranking the tags", 0, 2);
        let mut kept = Candidate::fit(&layout, &history, delay);
        if let Some(doubt) = &kept.doubt {
            return Err(refusal(doubt).into());
        }
        progress.report("ranking the tags", 1, 2);
        let earlier = Candidate::fit(&layout, &history.until(split), delay);
        progress.report("ranking the tags", 2, 2);
        let validation = earlier.validate(&history, split, self.method, progress)?;
        let corrector = match validation.method {
            Method::Lstm => Corrector::train(&kept, &history, history.len(), progress)?,
            Method::Linear => None,
        };
        if corrector.is_none() && self.method == Some(Method::Lstm) {
            return Err(
                "an LSTM needs 200 readings, and a tag that matters besides the handle".into(),
            );
        }
        kept.fitted.residual = corrector.as_ref().map(|it| it.residual);
        let findings = report::Findings {
            layout: &layout,
            history: &history,
            kept: &kept,
            validation: &validation,
        };
        Ok(Trained {
            summary: findings.summary(),
            report: findings.page(corrector.as_ref()),
            onnx: corrector.map(|it| it.lstm.to_onnx()).transpose()?,
            comparison: validation.comparison,
            fitted: kept.fitted,
        })
    }
}

fn refusal(doubt: &str, layout: &Layout, history: &History) -> String {
    let handle = layout.handle().unwrap_or_default();
    let period_s = time::to_seconds(layout.period_ns);
    let hold_s = period_s * f64::from(history.target_seen.every.saturating_mul(3).max(20));
    format!(
        "no controller can be built on this history, since {doubt}.\n\
         Record a step test and train on that. In plant.toml, give the asset's control section \
         manipulated = {handle:?}, period_s = {}, min, max, max_step and mode = \"auto\". Then:\n  \
         takt send ASSET step-test amplitude=SIZE hold_s={}\n  \
         takt send ASSET stop-test      (to end it early)",
        figure(period_s),
        figure(hold_s),
    )
}

impl Candidate {
    fn fit(layout: &Layout, history: &History, target_delay: Option<usize>) -> Self {
        let found = identify(history, layout.manipulated);
        let (linear, inputs) = if layout.manipulated {
            (Linear::Process(found.process), found.inputs)
        } else {
            let ranked = found.ranking.iter().take(MAX_INPUTS);
            let mut inputs: Vec<usize> = ranked.map(|rank| rank.input).collect();
            let (lagged, used) = lagged::fit(history, &inputs, found.inputs.len(), target_delay);
            inputs.truncate(used);
            (Linear::Lagged(lagged), inputs)
        };
        let mut ranking = found.ranking;
        for rank in ranking
            .iter_mut()
            .filter(|it| it.standing != Standing::Follower)
        {
            let used = inputs.contains(&rank.input);
            rank.standing = if used {
                Standing::Selected
            } else {
                Standing::Idle
            };
        }
        let input = |&index: &usize| crate::layout::Input {
            // A read-back that is reported on change says nothing while the controller holds.
            stale_after: history
                .series(index)
                .stale_after
                .filter(|_| index > 0 || !layout.manipulated),
            ..layout.inputs[index].clone()
        };
        let fitted = Fitted {
            layout: Layout {
                inputs: inputs.iter().map(input).collect(),
                ..layout.clone()
            },
            inputs: inputs.iter().map(|it| history.series(*it).seen).collect(),
            target: history.target_seen,
            target_is_held: history.target_is_held,
            target_delay,
            linear,
            residual: None,
            timing: Timing::default(),
        };
        Self {
            fitted,
            inputs,
            ranking,
            doubt: found.doubt,
        }
    }

    /// What the live soft sensor would predict in each period, given the network's corrections.
    fn replay(&self, fitted: &Fitted, history: &History, corrections: &[f64]) -> Vec<f64> {
        let mut sensing = Sensing::default();
        let predict = |at: usize| {
            let cell = |input: &usize| Cell::Good(history.series(*input).values[at]);
            let frame = Frame {
                periods: history.since_start[at].min(1) as u32,
                inputs: self.inputs.iter().map(cell).collect(),
                target: Cell::of(history.target[at]),
                ..Frame::default()
            };
            let correction = corrections.get(at).copied().unwrap_or(0.0);
            let score = sensing.predict(fitted, &frame, None, |_| Ok(correction));
            score.value.unwrap_or(f64::NAN)
        };
        (0..history.len()).map(predict).collect()
    }

    fn validate(
        &self,
        history: &History,
        split: usize,
        method: Option<Method>,
        progress: &dyn Progress,
    ) -> Result<Validation, Failure> {
        let (before, at) = (
            history.read_in(0..split),
            history.read_in(split..history.len()),
        );
        let pick =
            |series: &[f64], at: &[usize]| at.iter().map(|at| series[*at]).collect::<Vec<_>>();
        let actual = pick(&history.target, &at);
        let mut comparison = Comparison::new(&["RMSE", "R²"]);
        let mut judge = |name: &str, predicted: &[f64]| {
            let error = rmse(predicted, &actual);
            comparison.add(
                name,
                &[error, 1.0 - (error / mean_and_sd(&actual).1).powi(2)],
            );
            error
        };
        let (mean, _) = mean_and_sd(&pick(&history.target, &before));
        judge("mean", &vec![mean; at.len()]);
        if let Some(delay) = self.fitted.target_delay {
            let known = |at: &usize| {
                history.target[..=at - delay]
                    .iter()
                    .rfind(|it| !it.is_nan())
            };
            let known = at.iter().map(|at| *known(at).unwrap_or(&mean));
            judge("last known reading", &known.collect::<Vec<_>>());
        }
        let mut kept = (
            Method::Linear,
            pick(&self.replay(&self.fitted, history, &[]), &at),
        );
        let linear = judge(Method::Linear.label(), &kept.1);
        let corrector = match method {
            Some(Method::Linear) => None,
            _ => Corrector::train(self, history, split, progress)?,
        };
        if let Some(corrector) = corrector {
            let corrections = corrector.corrections(self, history, split)?;
            let predicted = pick(&self.replay(&self.fitted, history, &corrections), &at);
            if judge(Method::Lstm.label(), &predicted) < WORTH_KEEPING * linear || method.is_some()
            {
                kept = (Method::Lstm, predicted);
            }
        }
        let (method, predicted) = (method.unwrap_or(kept.0), kept.1);
        comparison.keep(method.label());
        Ok(Validation {
            at,
            predicted,
            comparison,
            method,
        })
    }
}

impl Trained {
    /// Writes the model folder, and gives the summary to print.
    pub fn write(self, folder: &Path) -> Result<String, Failure> {
        let mut draft = Draft::new(Control::NAME, &self.fitted)?;
        if let Some(onnx) = self.onnx {
            draft = draft.file(NETWORK_FILE, onnx);
        }
        let version = draft
            .validation(&self.comparison)
            .report(self.report)
            .write(folder)?;
        Ok(format!(
            "{}\nWrote model {version} to {}",
            self.summary,
            folder.display()
        ))
    }

    /// The model, without the way through a folder.
    pub fn into_model(self) -> Result<Model, Failure> {
        Ok(Model {
            fitted: self.fitted,
            version: String::new(),
            network: self.onnx.as_deref().map(Network::load).transpose()?,
        })
    }
}
