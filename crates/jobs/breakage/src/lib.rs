//! Tool breakage: notices from a machine's own load that a tool has broken, during the cut, and
//! tells the machine to hold.
//!
//! `segment` makes rows of the signals and cuts them at tool changes. `score` follows each
//! operation through a reference that `teach` made from good cycles. `decide` raises the hold.

mod examples;
mod forecast;
mod judge;
mod measure;
mod model;
mod operation;
mod reference;
mod report;
mod score;
mod segment;
mod settings;
mod teach;
mod track;
mod train;
mod validate;
mod verdict;
mod watch;

#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use model::{Method, Model};
pub use settings::{Running, Settings};
use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_pipeline::{Desk, Event, Job, Output, Shelf};
use takt_wire::{Finding, Moment, Verdict, time};
pub use train::Training;

use crate::operation::Judge;
use crate::settings::Tags;
use crate::verdict::Score;

const HOLD: &str = "feed_hold";

pub struct Breakage {
    tags: Tags,
    alarm_above: f32,
    model: Option<Arc<Model>>,
}

/// `takt score` has no options for this job.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Judging {}

impl Job for Breakage {
    const NAME: &'static str = "breakage";

    type Settings = Settings;
    type Model = Model;
    type Segmenting = segment::Segmenting;
    type Piece = segment::Piece;
    type Scoring = score::Scoring;
    type Score = Score;
    /// Why it is blind.
    type Deciding = Option<String>;

    fn load(folder: &Path) -> Result<Model, Failure> {
        Model::load(folder)
    }

    fn open(settings: Settings, model: Option<Arc<Model>>) -> Result<Self, Vec<String>> {
        Ok(Self {
            alarm_above: settings.alarm_above,
            tags: settings.tags(model.as_ref().map(|model| &model.tags))?,
            model,
        })
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output::Event { name: HOLD.into() }]
    }

    fn patience_ns(&self) -> i64 {
        let period_ns = self.model.as_ref().map_or(0, |model| model.period_ns);
        (5 * time::SECOND).max(5 * period_ns)
    }

    fn segment(
        &self,
        state: &mut Self::Segmenting,
        event: Event<'_>,
        _: Moment,
        pieces: &mut Vec<Self::Piece>,
    ) {
        let period_ns = self.model.as_ref().map(|model| model.period_ns);
        state.take(&self.tags, period_ns, event, pieces);
    }

    fn score(
        &self,
        state: &mut Self::Scoring,
        piece: Self::Piece,
        _: &mut Shelf,
        scores: &mut Vec<Score>,
    ) {
        let judge = self.model.as_deref().map(|model| Judge {
            model,
            signals: &self.tags.signals,
            alarm_above: self.alarm_above,
        });
        state.take(judge, piece, scores);
    }

    fn decide(&self, blind: &mut Option<String>, score: Score, desk: &mut Desk<'_>) {
        match score {
            Score::Blind(reason) => *blind = reason,
            Score::Verdict(judgement) => {
                let time_ns = judgement.time_ns.unwrap_or(desk.moment().now_ns);
                let mut verdict = Verdict::from(judgement);
                if verdict.verdict == Finding::Alarm {
                    let subject = verdict.subject.as_deref().unwrap_or_default();
                    if let Err(refusal) = desk.raise(HOLD, subject, &verdict.reason) {
                        let refusal = refusal.to_string().into();
                        verdict.details.insert("not_held".into(), refusal);
                    }
                }
                desk.verdict(time_ns, verdict);
            }
        }
    }

    fn blind(&self, blind: &Option<String>) -> Option<String> {
        match self.model {
            Some(_) => blind.clone(),
            None => Some(score::NO_MODEL.into()),
        }
    }
}

impl Trainable for Breakage {
    type Training = Training;
    type Judging = Judging;

    fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
        train::train(options, progress)
    }

    fn judge(
        model: &Path,
        inputs: &Inputs,
        _: Judging,
        emit: &mut dyn FnMut(Verdict),
    ) -> Result<(), Failure> {
        judge::files(Arc::new(Model::load(model)?), inputs, emit)
    }
}
