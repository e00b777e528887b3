//! `takt score`: plays each file through the live steps, and gives the worst of its verdicts.

use std::sync::Arc;

use serde_json::json;
use takt_formats::{Labels, Recording};
use takt_learn::{Failure, Inputs};
use takt_pipeline::{Job, Trial};
use takt_wire::{Finding, Mode, Samples, Verdict, time};

use crate::fault::Label;
use crate::piece::News;
use crate::verdict::rounded;
use crate::{Breakage, Model, Settings, examples};

pub fn files(
    model: Arc<Model>,
    inputs: &Inputs,
    emit: &mut dyn FnMut(Verdict),
) -> Result<(), Failure> {
    let files = match &inputs.labels {
        Some(table) => Labels::read(table)?.files().to_vec(),
        None => inputs.files.clone(),
    };
    let timing = inputs.timing.or(&model.timing);
    for path in files {
        let recording = Recording::read(&path, &timing)?;
        let samples = examples::select(&recording, &model.tags)?;
        emit(cycle(&model, &path.display().to_string(), &samples));
    }
    Ok(())
}

pub fn cycle(model: &Arc<Model>, name: &str, samples: &Samples) -> Verdict {
    let job = Breakage::open(Settings::default(), Some(model.clone()))
        .expect("the default settings suit every model");
    let verdicts = Trial::new(job, &model.version, Mode::Shadow).play(name, samples);
    let start_ns = samples.time_ns.first().copied().unwrap_or_default();
    let seconds = |verdict: &Verdict| {
        let time_ns = time::from_timestamp(verdict.time?);
        Some(rounded(time::to_seconds(time_ns - start_ns)))
    };
    // An operation that can never be monitored says nothing about this file.
    let rank = |verdict: &Verdict| {
        let is_judged = verdict.label.as_deref() != Some(Label::CannotMonitor.name());
        (is_judged, verdict.verdict, verdict.score.unwrap_or(0.0))
    };
    let worst = verdicts
        .iter()
        .reduce(|a, b| if rank(b) > rank(a) { b } else { a });
    let nothing = Verdict::new(Finding::Unknown, "the machine does no work in this file");
    let mut verdict = worst.cloned().unwrap_or(nothing);
    if let Some(alarm) = verdicts.iter().find(|v| v.verdict == Finding::Alarm) {
        verdict
            .details
            .insert("alarm_s".into(), json!(seconds(alarm)));
    }
    if model.tags.tell_tools() {
        let tool = |piece| match piece {
            News::Tool(tool) => Some(tool),
            _ => None,
        };
        let pieces = examples::news(&model.tags, model.period_ns, samples);
        let tools: Vec<u32> = pieces.into_iter().filter_map(tool).collect();
        let brief =
            |v: &Verdict| json!({"subject": v.subject, "verdict": v.verdict, "score": v.score});
        verdict.details.insert("tools".into(), tools.into());
        verdict
            .details
            .insert("operations".into(), verdicts.iter().map(brief).collect());
    }
    Verdict {
        id: None,
        asset: None,
        time: None,
        job: Breakage::NAME.into(),
        file: Some(name.into()),
        model: Some(model.version.clone()),
        ..verdict
    }
}
