//! `takt score`: plays each file as one cut through the live steps.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use takt_formats::{Labels, Recording, Timing};
use takt_learn::{Failure, Inputs};
use takt_pipeline::{Job, Trial};
use takt_wire::{Column, Finding, Mode, Moment, Samples, Verdict};

use crate::{Model, Settings, Wear};

/// `takt score` has no options for this job alone.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Judging {}

/// What the labels table says of each file: its tool and its context, as tags.
fn tags(model: &Model, labels: &Labels) -> Result<Vec<Column>, Failure> {
    let mut tags = Vec::new();
    if labels.has(&model.learned.group) {
        let tools = labels.groups(&model.learned.group)?;
        tags.push(Column::of_texts(Settings::default().tool, tools));
    }
    for column in model.learned.context.iter().filter(|c| labels.has(&c.name)) {
        let cells = column.cells(labels)?.into_iter();
        let texts = cells.map(Option::unwrap_or_default).collect();
        tags.push(Column::of_texts(&column.name, texts));
    }
    Ok(tags)
}

/// The signals, and any context that the recording itself holds.
fn read(model: &Model, path: &Path, timing: &Timing) -> Result<Samples, takt_formats::Error> {
    let recording = Recording::read(path, timing)?;
    let context = model.learned.context.iter().map(|column| &column.name[..]);
    let held: Vec<_> = context
        .filter(|name| recording.column(name).is_ok())
        .collect();
    recording.select(&model.signals(), &held)
}

pub fn run(model: Model, inputs: &Inputs, emit: &mut dyn FnMut(Verdict)) -> Result<(), Failure> {
    let model = Arc::new(model);
    let labels = inputs.labels.as_deref().map(Labels::read).transpose()?;
    let files = labels.as_ref().map_or(&inputs.files[..], Labels::files);
    let tags = Samples {
        time_ns: vec![0; files.len()],
        columns: labels
            .as_ref()
            .map_or(Ok(Vec::new()), |l| tags(&model, l))?,
    };
    let timing = inputs.timing.or(&model.learned.timing);
    let mut lives = HashMap::new();
    for (row, path) in files.iter().enumerate() {
        let mut samples = read(&model, path, &timing)?;
        (samples.columns).retain(|column| tags.column(&column.name).is_none());
        let tool = tags.column(&Settings::default().tool);
        let job = Wear::open(Settings::default(), Some(model.clone())).map_err(|m| m.join("; "))?;
        let trial = (lives.entry(tool.map(|tool| &tool.texts[row])))
            .or_insert_with(|| Trial::new(job, &model.version, Mode::Shadow));
        trial.reading(tags.slice(row..row + 1), Moment::fresh(0));
        // A long or broken recording gives several verdicts. The latest of the worst stands.
        let verdicts = trial.play(&path.display().to_string(), &samples);
        let worst = verdicts.into_iter().max_by_key(|verdict| verdict.verdict);
        emit(Verdict {
            id: None,
            asset: None,
            time: None,
            file: Some(path.display().to_string()),
            ..worst.unwrap_or_else(|| Verdict::new(Finding::Unknown, "the file gave no verdict"))
        });
    }
    Ok(())
}
