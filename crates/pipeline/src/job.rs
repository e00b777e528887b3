//! What a job supplies.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use takt_wire::{Applied, Command, Image, Moment, Samples, Spectrum, time};

use crate::{Desk, Output, Shelf};

/// What a step remembers between records. It is checkpointed in postcard, which knows no
/// `flatten`, `untagged` or skipped-if fields, and an asset's jobs share 416 KiB. What a job
/// learns belongs on its [`Shelf`].
pub trait State: Default + Serialize + DeserializeOwned + Send + 'static {}

impl<T: Default + Serialize + DeserializeOwned + Send + 'static> State for T {}

/// What the segment step is told. Repeats have been dropped.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Rows of some of the asset's tags. Their times may jump, or go backwards.
    Samples {
        source: &'a str,
        samples: &'a Samples,
        /// The times are those of arrival, so their spacing means nothing.
        untimed: bool,
    },
    Spectrum(&'a Spectrum),
    Image(&'a Image),
    /// The source has nothing new, but is alive.
    Alive {
        source: &'a str,
    },
    /// A recording begins: its samples are one cycle, whatever came before.
    Begin {
        recording: &'a str,
    },
    /// The recording ends.
    End,
    /// Readings were lost here.
    Gap {
        reason: &'a str,
    },
    /// Nothing has come for [`Job::patience_ns`]. Said once for each silence.
    Silence {
        /// The last reading came through a spool, so what is missing may yet arrive.
        spooled: bool,
    },
    /// A second has passed. Steps time out on ticks alone.
    Tick,
    /// A command for this job, which [`Job::command`] will accept or refuse later.
    Command {
        asset: &'a str,
        command: &'a Command,
    },
}

/// One application on one asset: its settings and its model, which never change.
///
/// The steps touch no socket, file or clock, and give the same results however the samples are cut
/// into readings.
pub trait Job: Send + Sync + Sized + 'static {
    const NAME: &'static str;

    /// The job's section of `plant.toml`, less `mode`, `model` and `lifetime_s`.
    type Settings: Serialize + DeserializeOwned + JsonSchema;
    /// Shared by all assets that name the same folder.
    type Model: Send + Sync + 'static;

    type Segmenting: State;
    type Piece: Serialize + DeserializeOwned;
    type Scoring: State;
    type Score: Serialize + DeserializeOwned;
    type Deciding: State;

    fn load(folder: &Path) -> Result<Self::Model, Box<dyn std::error::Error + Send + Sync>>;

    /// Fails with every mistake in the settings.
    fn open(settings: Self::Settings, model: Option<Arc<Self::Model>>)
    -> Result<Self, Vec<String>>;

    /// The setpoints that it may propose.
    fn outputs(&self) -> Vec<Output>;

    /// How long the asset may say nothing before that counts as silence.
    fn patience_ns(&self) -> i64 {
        5 * time::SECOND
    }

    fn segment(
        &self,
        state: &mut Self::Segmenting,
        event: Event<'_>,
        moment: Moment,
        pieces: &mut Vec<Self::Piece>,
    );

    fn score(
        &self,
        state: &mut Self::Scoring,
        piece: Self::Piece,
        shelf: &mut Shelf,
        scores: &mut Vec<Self::Score>,
    );

    fn decide(&self, state: &mut Self::Deciding, score: Self::Score, desk: &mut Desk<'_>);

    /// Why the job is not really watching, given that fresh readings arrive.
    fn blind(&self, state: &Self::Deciding) -> Option<String>;

    /// Carries out or refuses a command of the job's own. `None` if it does not know it.
    /// A [`takt_wire::Remark`] is accepted then all the same.
    fn command(
        &self,
        _state: &mut Self::Deciding,
        _command: &Command,
        _desk: &mut Desk<'_>,
    ) -> Option<Result<(), String>> {
        None
    }

    /// Takes a receiver's answer to one of the job's setpoints.
    fn applied(&self, _state: &mut Self::Deciding, _applied: &Applied, _desk: &mut Desk<'_>) {}

    /// Whether another model or other settings could take over now. Asked before each input while
    /// they wait. After ten minutes the job is told of a gap, and they take over all the same.
    fn between_operations(&self, _state: &Self::Segmenting) -> bool {
        true
    }

    /// Takes over the states of the job as it was `before`, and clears what is no longer valid.
    /// A candidate begins so too, on a copy. Each state must be treated on its own, since a service
    /// that runs one step has the other two as they began.
    fn inherit(
        &self,
        _before: &Self,
        segmenting: &mut Self::Segmenting,
        scoring: &mut Self::Scoring,
        deciding: &mut Self::Deciding,
    ) {
        (*segmenting, *scoring, *deciding) = Default::default();
    }

    /// The tags that it cannot work without.
    fn tags(&self) -> Vec<&str> {
        Vec::new()
    }

    /// What its model estimates, if another of the same job might estimate something else.
    fn estimates(&self) -> Option<String> {
        None
    }

    /// Shows by name the numbers in a piece whose drift from training matters.
    fn inputs(&self, _piece: &Self::Piece, _see: &mut dyn FnMut(&str, f64)) {}
}
