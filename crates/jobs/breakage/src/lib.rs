//! Tool breakage: notices from a machine's own load that a tool has broken, during the cut, and
//! tells the machine to hold.
//!
//! `segment` makes rows of the signals and cuts them at tool changes. In `score`, a `lane` holds
//! each operation against references that `teach` has made from good cycles: from recordings, or
//! from the machine's own as they come. `decide` raises the hold.

mod bursts;
mod conditions;
mod corridor;
mod evidence;
mod example;
mod examples;
mod fault;
mod forecast;
mod history;
mod judge;
mod lane;
mod measure;
mod model;
mod operation;
mod order;
mod outline;
mod piece;
mod program;
mod reference;
mod report;
mod score;
mod segment;
mod settings;
mod statistics;
mod teach;
mod track;
mod train;
mod validate;
mod verdict;
mod watch;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use model::{Method, Model};
pub use settings::{Running, Settings};
use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_pipeline::{Desk, Event, Job, Output, Shelf};
use takt_wire::{Command, Moment, Verdict, time};
pub use train::Training;

use crate::piece::{News, Piece};
use crate::settings::Wiring;
use crate::verdict::{Hold, Score};

const HOLD: &str = "feed_hold";

pub struct Breakage {
    /// For each path.
    wirings: Vec<Wiring>,
    alarm_above: f32,
    hold_at_end: Vec<u32>,
    model: Option<Arc<Model>>,
}

/// `takt score` has no options for this job.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Judging {}

impl Breakage {
    /// A model is for the first path.
    fn model_of(&self, path: usize) -> Option<&Model> {
        self.model.as_deref().filter(|_| path == 0)
    }
}

impl Job for Breakage {
    const NAME: &'static str = "breakage";

    type Settings = Settings;
    type Model = Model;
    type Segmenting = Vec<segment::Segmenting>;
    type Piece = Piece;
    type Scoring = score::Scoring;
    type Score = Score;
    /// For each path that has been heard of, why it is not watched.
    type Deciding = BTreeMap<usize, Option<String>>;

    fn load(folder: &Path) -> Result<Model, Failure> {
        Model::load(folder)
    }

    fn open(settings: Settings, model: Option<Arc<Model>>) -> Result<Self, Vec<String>> {
        Ok(Self {
            alarm_above: settings.alarm_above,
            hold_at_end: settings.hold_at_end.clone(),
            wirings: settings.wirings(model.as_ref().map(|model| &model.tags))?,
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
        pieces: &mut Vec<Piece>,
    ) {
        if let Event::Command { asset, command } = event {
            return pieces.extend(order::read(asset, command).map(Piece::Order));
        }
        state.resize_with(self.wirings.len(), Default::default);
        let mut news = Vec::new();
        for (path, (state, wiring)) in state.iter_mut().zip(&self.wirings).enumerate() {
            let period_ns = self.model_of(path).map(|model| model.period_ns);
            state.take(wiring, period_ns, event, &mut news);
            pieces.extend(news.drain(..).map(|news| Piece::Path(path, news)));
        }
    }

    fn score(
        &self,
        state: &mut Self::Scoring,
        piece: Piece,
        shelf: &mut Shelf,
        scores: &mut Vec<Score>,
    ) {
        state.take(self, piece, shelf, scores);
    }

    fn decide(&self, blind: &mut Self::Deciding, score: Score, desk: &mut Desk<'_>) {
        match score {
            Score::Blind(path, reason) => drop(blind.insert(path, reason)),
            // The guard counts a refusal, and the verdict is out already.
            Score::Hold { subject, reason } => drop(desk.raise(HOLD, &subject, &reason)),
            Score::Verdict(mut judgement) => {
                let time_ns = judgement.time_ns.unwrap_or(desk.moment().now_ns);
                let (hold, evidence) = (judgement.hold, judgement.evidence.take());
                let mut verdict = Verdict::from(*judgement);
                if hold == Hold::Now {
                    let subject = verdict.subject.as_deref().unwrap_or_default();
                    if let Err(refusal) = desk.raise(HOLD, subject, &verdict.reason) {
                        let refusal = refusal.to_string().into();
                        verdict.details.insert("not_held".into(), refusal);
                    }
                }
                desk.verdict(time_ns, verdict);
                if let Some(evidence) = evidence {
                    desk.show(evidence);
                }
            }
        }
    }

    fn blind(&self, blind: &Self::Deciding) -> Option<String> {
        match (&self.model, blind.is_empty()) {
            (None, true) => Some("it has not yet seen an operation".into()),
            _ => blind.values().flatten().next().cloned(),
        }
    }

    fn command(
        &self,
        _: &mut Self::Deciding,
        command: &Command,
        _: &mut Desk<'_>,
    ) -> Option<Result<(), String>> {
        order::own(command).map(|order| order.map(drop))
    }

    fn between_operations(&self, state: &Self::Segmenting) -> bool {
        (state.first()).is_none_or(segment::Segmenting::is_between_operations)
    }

    fn inherit(
        &self,
        before: &Self,
        segmenting: &mut Self::Segmenting,
        scoring: &mut Self::Scoring,
        deciding: &mut Self::Deciding,
    ) {
        if self.wirings == before.wirings {
            scoring.hand_over();
        } else {
            (*segmenting, *scoring) = Default::default();
        }
        deciding.clear();
    }

    fn tags(&self) -> Vec<&str> {
        let named = &self.wirings[0].named;
        let running = named.running.iter().map(|running| &running.tag);
        let context = named.tool.iter().chain(&named.program).chain(running);
        (named.signals.iter().chain(context).map(String::as_str)).collect()
    }

    fn inputs(&self, piece: &Piece, see: &mut dyn FnMut(&str, f64)) {
        if let (Piece::Path(0, News::Rows { values, .. }), Some(model)) = (piece, &self.model) {
            for (name, value) in model.tags.signals.iter().cycle().zip(values) {
                see(name, f64::from(*value));
            }
        }
    }
}

impl Trainable for Breakage {
    type Training = Training;
    type Judging = Judging;

    fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
        train::train(options, progress)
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
        judge::files(Arc::new(Model::load(model)?), inputs, emit)
    }
}
