//! Flank wear of milling tools, from vibration and power.
//!
//! A tool's estimate never falls, so its alarm stays until the tool is replaced, and the change is
//! asked for once. A cut with anything missing is never `ok`.

mod belief;
mod context;
mod cut;
mod decide;
mod gate;
mod judge;
mod life;
mod model;
mod regress;
mod score;
mod segment;
mod settings;
#[cfg(test)]
mod tests;
mod train;
mod trend;
mod window;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_pipeline::{Desk, Event, Job, Output, Shelf};
use takt_wire::{Applied, AppliedStatus, Command, Moment, Verdict};

use crate::context::Role;
use crate::decide::Deciding;
use crate::score::{Assessment, Score, Scorer, Scoring};
use crate::segment::{Kind, Piece, Segmenting};

pub use judge::Judging;
pub use model::Model;
pub use settings::{AgeUnit, Setting, Settings};
pub use train::{Method, Training};

/// The setpoint that asks for a new tool, and the command that says that there is one.
const TOOL_CHANGE: &str = "tool_change";
const NO_MODEL: &str = "there is no model: make one with `takt train wear`, and name it in `model`";

pub struct Wear {
    settings: Settings,
    model: Option<Arc<Model>>,
    limit: f64,
    /// The tags at [`segment::TOOL`] and onwards.
    followed: Vec<String>,
}

fn mistakes(settings: &Settings, model: Option<&Model>) -> Vec<String> {
    let mut mistakes = Vec::new();
    if let Some(limit) = settings.limit.filter(|l| !(l.is_finite() && *l > 0.0)) {
        mistakes.push(format!("limit ({limit}) must be above 0"));
    }
    let Some(columns) = model.map(|model| &model.learned.context) else {
        return mistakes;
    };
    for (name, value) in &settings.context {
        let checked = match columns.iter().find(|column| column.name == *name) {
            Some(column) => column.encode(Some(&value.to_string()), &mut Default::default()),
            None => Err(format!("the model was not trained with {name:?}")),
        };
        mistakes.extend(checked.err().map(|mistake| format!("context: {mistake}")));
    }
    if settings.count_age_in.is_some() && columns.iter().all(|column| column.role != Role::Age) {
        mistakes.push("count_age_in is set, but the model's context has no age".into());
    }
    mistakes
}

impl Job for Wear {
    const NAME: &'static str = "wear";

    type Settings = Settings;
    type Model = Model;
    type Segmenting = Segmenting;
    type Piece = Piece;
    type Scoring = Scoring;
    type Score = Score;
    type Deciding = Deciding;

    fn load(folder: &Path) -> Result<Model, Failure> {
        Model::open(folder)
    }

    fn open(settings: Settings, model: Option<Arc<Model>>) -> Result<Self, Vec<String>> {
        let mistakes = mistakes(&settings, model.as_deref());
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let learned = model.as_ref().map(|model| &model.learned);
        let context = learned.iter().flat_map(|learned| &learned.context);
        let own = [&settings.tool, &settings.speed, &settings.tool_changed];
        let followed = own.into_iter().chain(context.map(|column| &column.name));
        Ok(Self {
            followed: followed.cloned().collect(),
            limit: (settings.limit.or(learned.map(|learned| learned.limit))).unwrap_or_default(),
            settings,
            model,
        })
    }

    fn outputs(&self) -> Vec<Output> {
        let name = TOOL_CHANGE.into();
        vec![Output::Event { name }]
    }

    fn segment(
        &self,
        state: &mut Segmenting,
        event: Event<'_>,
        moment: Moment,
        pieces: &mut Vec<Piece>,
    ) {
        match &self.model {
            Some(model) => state.take(model, &self.followed, event, moment, pieces),
            None if state.is_news(event) => pieces.push(Piece {
                time_ns: moment.now_ns,
                kind: Kind::Doubt(NO_MODEL.into()),
            }),
            None => {}
        }
    }

    fn score(&self, state: &mut Scoring, piece: Piece, _: &mut Shelf, scores: &mut Vec<Score>) {
        let Some(model) = &self.model else {
            return scores.push(Score::Assessment(Assessment {
                time_ns: piece.time_ns,
                doubt: Some(NO_MODEL.into()),
                ..Assessment::default()
            }));
        };
        let mut scorer = Scorer {
            model,
            settings: &self.settings,
            limit: self.limit,
            state,
            scores,
        };
        scorer.take(piece);
    }

    fn decide(&self, state: &mut Deciding, score: Score, desk: &mut Desk<'_>) {
        state.take(score, self.limit, desk);
    }

    fn blind(&self, state: &Deciding) -> Option<String> {
        match (&self.model, &state.sight) {
            (None, _) => Some(NO_MODEL.into()),
            (Some(model), None) => Some(model.unheard()),
            (_, Some(sight)) => sight.clone().err(),
        }
    }

    fn command(
        &self,
        _: &mut Deciding,
        command: &Command,
        _: &mut Desk<'_>,
    ) -> Option<Result<(), String>> {
        (command.name == TOOL_CHANGE).then(|| segment::replaced_tool(command).map(drop))
    }

    fn applied(&self, state: &mut Deciding, applied: &Applied, _: &mut Desk<'_>) {
        if applied.status() == AppliedStatus::Rejected {
            state.refused();
        }
    }

    fn between_operations(&self, state: &Segmenting) -> bool {
        state.is_between_cuts()
    }

    fn inherit(
        &self,
        before: &Self,
        segmenting: &mut Segmenting,
        scoring: &mut Scoring,
        _: &mut Deciding,
    ) {
        let Some((model, older)) = self.model.as_ref().zip(before.model.as_ref()) else {
            return (*segmenting, *scoring) = Default::default();
        };
        let measures_alike = model.measures_as(older);
        let places: Vec<_> = (self.followed.iter())
            .map(|tag| before.followed.iter().position(|it| it == tag))
            .collect();
        segmenting.inherit(&places, measures_alike);
        scoring.inherit(&places, measures_alike, model.version != older.version);
    }

    fn tags(&self) -> Vec<&str> {
        self.model
            .iter()
            .flat_map(|model| model.signals())
            .collect()
    }

    fn inputs(&self, piece: &Piece, see: &mut dyn FnMut(&str, f64)) {
        if let Kind::Cutting(window) = &piece.kind {
            let signals = window.measures.chunks(window::MEASURES.len());
            for (tag, measures) in self.tags().into_iter().zip(signals) {
                see(tag, measures[window::RMS].into());
            }
        }
    }
}

impl Trainable for Wear {
    type Training = Training;
    type Judging = Judging;

    fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
        train::run(&options, progress)
    }

    fn trained_on(options: &Training) -> Option<(PathBuf, Inputs, Judging)> {
        Some((
            options.out.clone(),
            Inputs::of_labels(&options.labels),
            Judging {},
        ))
    }

    fn judge(
        model: &Path,
        inputs: &Inputs,
        _: Judging,
        emit: &mut dyn FnMut(Verdict),
    ) -> Result<(), Failure> {
        judge::run(Model::open(model)?, inputs, emit)
    }
}

/// The values of the tags that are followed now, given where each was among those before.
fn rearranged(values: &[Option<String>], places: &[Option<usize>]) -> Vec<Option<String>> {
    let value = |place: &Option<usize>| values.get((*place)?)?.clone();
    places.iter().map(value).collect()
}

/// The value below which `share` of them lie, or 0 if there are none.
fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let Some(last) = values.len().checked_sub(1) else {
        return 0.0;
    };
    let rank = ((share * values.len() as f64) as usize).min(last);
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
