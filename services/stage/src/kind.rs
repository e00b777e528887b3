//! A job as plain functions, so that a list can hold jobs of different types.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_pipeline::{Profile, Running};
use takt_settings::{Document, JobSettings};
use takt_wire::Verdict;

pub(crate) type Model = Arc<dyn Any + Send + Sync>;
type Open = fn(&str, Option<Model>) -> Result<Box<dyn Running>, Vec<String>>;
type Judge = fn(&Path, &Inputs, &ArgMatches, &mut dyn FnMut(Verdict)) -> Result<(), Failure>;

pub struct Kind {
    pub name: &'static str,
    pub schema: fn() -> schemars::Schema,
    /// Adds the options of `takt train NAME`.
    pub training_options: fn(Command) -> Command,
    pub train: fn(&ArgMatches, &dyn Progress) -> Result<String, Failure>,
    /// Adds the job's own options of `takt score`.
    pub judging_options: fn(Command) -> Command,
    pub judge: Judge,
    /// The job's own settings, as JSON.
    pub(crate) read_settings: fn(&mut Document<'_>, &[&str]) -> Option<String>,
    pub(crate) load: fn(&Path) -> Result<Model, Failure>,
    pub(crate) open: Open,
}

/// Trains, and keeps beside the model what its inputs were like.
fn train<J: Trainable>(options: J::Training, progress: &dyn Progress) -> Result<String, Failure> {
    let trained_on = J::trained_on(&options);
    let summary = J::train(options, progress)?;
    let Some((folder, inputs, judging)) = trained_on else {
        return Ok(summary);
    };
    let mut done = 0;
    let surveyed = Profile::survey(|| {
        J::judge(&folder, &inputs, judging, &mut |_| {
            done += 1;
            progress.report("surveying the inputs", done, done.max(inputs.files.len()));
        })
    });
    let written = surveyed.and_then(|profile| {
        let json = serde_json::to_vec_pretty(&profile)?;
        Ok(std::fs::write(folder.join(takt_model::INPUTS), json)?)
    });
    Ok(match written {
        Ok(()) => summary,
        Err(why) => format!(
            "{}\nThe drift of its inputs cannot be measured: {why}",
            summary.trim_end()
        ),
    })
}

impl Kind {
    pub(crate) const fn of<J: Trainable>() -> Self {
        Self {
            name: J::NAME,
            schema: || schemars::schema_for!(J::Settings),
            training_options: J::Training::augment_args,
            train: |options, progress| {
                train::<J>(J::Training::from_arg_matches(options)?, progress)
            },
            judging_options: J::Judging::augment_args,
            judge: |model, inputs, options, emit| {
                J::judge(model, inputs, J::Judging::from_arg_matches(options)?, emit)
            },
            read_settings: |document, path| {
                let settings: J::Settings = document.read(path, &JobSettings::KEYS)?;
                document.check(path, serde_json::to_string(&settings))
            },
            load: |folder| Ok(Arc::new(J::load(folder)?)),
            open: |settings, model| {
                let settings =
                    serde_json::from_str(settings).map_err(|error| vec![error.to_string()])?;
                let model = model.and_then(|model| model.downcast().ok());
                Ok(takt_pipeline::start(Arc::new(J::open(settings, model)?)))
            },
        }
    }
}
