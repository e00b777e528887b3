//! `takt score`: one verdict for each row, from that row and those before it.

use std::path::Path;
use std::sync::Arc;

use takt_formats::{Labels, Recording, Timing};
use takt_learn::{Failure, Inputs};
use takt_pipeline::{Job, Trial};
use takt_wire::{Finding, Mode, Samples, Verdict};

use crate::{Control, Model, Settings};

/// The job has no options of its own.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "control")]
pub struct Judging {}

pub(crate) fn files(
    model: Model,
    inputs: &Inputs,
    emit: &mut dyn FnMut(Verdict),
) -> Result<(), Failure> {
    let files = match &inputs.labels {
        Some(labels) => Labels::read(labels)?.files().to_vec(),
        None => inputs.files.clone(),
    };
    let (timing, model) = (inputs.timing.or(&model.fitted.timing), Arc::new(model));
    for path in files {
        let file = path.display().to_string();
        let samples = read(&path, &timing, &model)?;
        rows(&model, &samples, &mut |verdict| {
            emit(Verdict {
                file: Some(file.clone()),
                ..verdict
            });
        });
    }
    Ok(())
}

/// The target's column is not even read unless the model may use it, and may be absent.
fn read(path: &Path, timing: &Timing, model: &Model) -> Result<Samples, Failure> {
    let recording = Recording::read(path, timing)?;
    let mut layout = model.fitted.layout.clone();
    let absent = |tag: &mut String| recording.column(tag).is_err();
    layout
        .target
        .take_if(|tag| model.fitted.target_delay.is_none() || absent(tag));
    layout.reject.take_if(absent);
    Ok(recording.select(&layout.numeric_tags(), &layout.other_tags())?)
}

/// A row that ends no period repeats the verdict before it.
pub(crate) fn rows(model: &Arc<Model>, samples: &Samples, emit: &mut dyn FnMut(Verdict)) {
    let job = Control::open(Settings::default(), Some(model.clone()));
    let job = job.expect("the default settings suit every model");
    let verdicts = Trial::new(job, &model.version, Mode::Advisory).play("recording", samples);
    let mut verdicts = verdicts
        .into_iter()
        .filter(|it| it.value.is_some())
        .peekable();
    let (mut last, mut newest_ns) = (Verdict::new(Finding::Unknown, "no period has ended"), None);
    for &time_ns in &samples.time_ns {
        let time = Some(takt_wire::time::to_timestamp(time_ns));
        if let Some(verdict) = verdicts.next_if(|verdict| verdict.time == time) {
            last = verdict;
        } else if Some(time_ns) < newest_ns {
            (last.verdict, last.reason) = (Finding::Unknown, "time went backwards".into());
        }
        newest_ns = Some(time_ns);
        emit(Verdict {
            id: None,
            asset: None,
            time: None,
            ..last.clone()
        });
    }
}
