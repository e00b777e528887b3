//! The `control` job: a soft sensor, and a predictive controller for a process with one handle.
//!
//! Segment aligns the tags onto the control period, score predicts the target and foretells it, and
//! decide plans the handle's moves.

mod judge;
mod layout;
mod model;
mod segment;
mod sensor;
mod settings;
mod steer;
#[cfg(test)]
mod tests;
mod train;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_pipeline::{Desk, Event, Job, Output, Shelf};
use takt_wire::{Applied, Command, Moment, Verdict, time};

pub use judge::Judging;
pub use model::{Model, Response};
use segment::{Aligner, Aligning, Piece};
use sensor::{Score, Sensing, Sensor};
pub use settings::Settings;
use steer::{Deciding, Steering};
pub use steer::{Mpc, Plan, Situation};
pub use train::{Method, Recipe, Trained, Training};

pub struct Control {
    aligner: Aligner,
    sensor: Sensor,
    steering: Steering,
}

impl Job for Control {
    const NAME: &'static str = "control";

    type Settings = Settings;
    type Model = Model;
    type Segmenting = Aligning;
    type Piece = Piece;
    type Scoring = Sensing;
    type Score = Score;
    type Deciding = Deciding;

    fn load(folder: &Path) -> Result<Model, Failure> {
        Ok(Model::load(folder, Self::NAME)?)
    }

    fn open(settings: Settings, model: Option<Arc<Model>>) -> Result<Self, Vec<String>> {
        let fitted = model.as_ref().map(|model| &model.fitted);
        let mistakes = settings.mistakes(fitted);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let layout = settings.layout(fitted);
        let steering = settings.steering(&layout, fitted).map_err(|it| vec![it])?;
        let mpc = steering.handle.as_ref().and_then(|it| it.mpc.as_ref());
        let (period_ns, handle) = (layout.period_ns, layout.handle().map(Into::into));
        let periods = |seconds: f64| (seconds / time::to_seconds(period_ns)).round() as u32;
        Ok(Self {
            aligner: Aligner::new(layout, settings.patience_ns(period_ns)),
            sensor: Sensor {
                model,
                handle,
                outlook: mpc.map(|mpc| sensor::Outlook {
                    horizon: mpc.horizon(),
                    feedback_every: settings.feedback_every_s.map(periods),
                }),
            },
            steering,
        })
    }

    fn outputs(&self) -> Vec<Output> {
        let level = |handle: &steer::Handle| Output::Level {
            name: handle.tag.clone(),
            limits: handle.limits,
            read_back_ns: self.aligner.patience_ns,
        };
        self.steering.handle.iter().map(level).collect()
    }

    fn patience_ns(&self) -> i64 {
        self.aligner.patience_ns
    }

    fn segment(
        &self,
        state: &mut Aligning,
        event: Event<'_>,
        moment: Moment,
        pieces: &mut Vec<Piece>,
    ) {
        self.aligner.handle(state, event, moment, pieces);
    }

    fn score(&self, state: &mut Sensing, piece: Piece, _: &mut Shelf, scores: &mut Vec<Score>) {
        scores.push(self.sensor.score(state, piece));
    }

    fn decide(&self, state: &mut Deciding, score: Score, desk: &mut Desk<'_>) {
        self.steering.decide(state, score, desk);
    }

    fn blind(&self, state: &Deciding) -> Option<String> {
        state.blind.clone()
    }

    fn command(
        &self,
        state: &mut Deciding,
        command: &Command,
        desk: &mut Desk<'_>,
    ) -> Option<Result<(), String>> {
        self.steering.command(state, command, desk)
    }

    fn applied(&self, state: &mut Deciding, applied: &Applied, desk: &mut Desk<'_>) {
        self.steering.applied(state, applied, desk);
    }

    /// The sensor's state is one model's, so another warms up, and the handle rests meanwhile.
    fn inherit(
        &self,
        before: &Self,
        aligning: &mut Aligning,
        sensing: &mut Sensing,
        deciding: &mut Deciding,
    ) {
        let [model, older] =
            [self, before].map(|it| it.sensor.model.as_ref().map(|it| &it.version));
        if self.aligner.layout != before.aligner.layout {
            (*aligning, *sensing) = Default::default();
        } else if model != older {
            *sensing = Sensing::default();
        }
        self.steering.inherit(&before.steering, deciding);
    }

    fn tags(&self) -> Vec<&str> {
        let layout = &self.aligner.layout;
        let inputs = layout.inputs.iter().map(|input| input.name.as_str());
        inputs.chain(layout.other_tags()).collect()
    }

    fn estimates(&self) -> Option<String> {
        self.aligner.layout.target.clone()
    }

    fn inputs(&self, piece: &Piece, see: &mut dyn FnMut(&str, f64)) {
        let Piece::Frame(frame @ segment::Frame { stopped: None, .. }) = piece else {
            return;
        };
        for (input, cell) in self.aligner.layout.inputs.iter().zip(&frame.inputs) {
            see(&input.name, cell.value().unwrap_or(f64::NAN));
        }
    }
}

impl Trainable for Control {
    type Training = Training;
    type Judging = Judging;

    fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
        options.run(progress)
    }

    fn trained_on(options: &Training) -> Option<(PathBuf, Inputs, Judging)> {
        let inputs = Inputs {
            files: options.files.clone(),
            ..Inputs::default()
        };
        Some((options.out.clone(), inputs, Judging {}))
    }

    fn judge(
        model: &Path,
        inputs: &Inputs,
        _: Judging,
        emit: &mut dyn FnMut(Verdict),
    ) -> Result<(), Failure> {
        judge::files(Self::load(model)?, inputs, emit)
    }
}

/// A number as people want to read it: four digits, or all of its whole part.
fn figure(value: f64) -> String {
    let magnitude = value.abs().log10().floor();
    match value {
        0.0 => "0".into(),
        _ if !(-5.0..12.0).contains(&magnitude) => format!("{value:.3e}"),
        _ => format!("{value:.*}", (3.0 - magnitude) as usize),
    }
}

/// Sums in four lanes, which the compiler can keep in vector registers.
fn dot(left: &[f64], right: &[f64]) -> f64 {
    let length = left.len().min(right.len());
    let ((left, left_over), (right, right_over)) = (
        left[..length].as_chunks::<4>(),
        right[..length].as_chunks::<4>(),
    );
    let mut sums = [0.0; 4];
    for (left, right) in left.iter().zip(right) {
        sums = std::array::from_fn(|lane| sums[lane] + left[lane] * right[lane]);
    }
    let rest = left_over.iter().zip(right_over).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}
