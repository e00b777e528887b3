//! What training tells its user: the summary, and `report.html`.

use takt_learn::{Plot, Report};
use takt_wire::time;

use crate::conditions::Conditions;
use crate::evidence;
use crate::model::Model;
use crate::reference::Reference;
use crate::train::Trained;

/// With fewer good cycles, limits are too narrow as often as too wide.
const ADVISED_CYCLES: usize = 10;
const METHOD: &str = "Each operation was judged by a reference and limits made without it: as it \
    is, and with simulated faults that leave 20%, 70% or 140% of the cutting load.";

fn seconds(model: &Model, samples: usize) -> f64 {
    samples as f64 * time::to_seconds(model.period_ns)
}

fn warnings(trained: &Trained) -> Vec<String> {
    let mut warnings = Vec::new();
    let references = &trained.model.references;
    let cycles = references.iter().map(|reference| reference.cycles).max();
    if let Some(cycles @ ..ADVISED_CYCLES) = cycles {
        let advice = format!("{ADVISED_CYCLES} or more give fewer false alarms");
        warnings.push(format!(
            "It has learned from only {cycles} cycles: {advice}."
        ));
    }
    let left_out = |key| format!("{key} has no reference: too few cycles have it at one length.");
    warnings.extend(trained.left_out.iter().map(left_out));
    let deaf =
        |key| format!("No simulated fault was caught in {key}: the load shows little of it.");
    warnings.extend(trained.deaf.iter().map(deaf));
    warnings
}

pub fn summary(trained: &Trained) -> String {
    let model = &trained.model;
    let operation = |reference: &Reference| {
        let seconds = seconds(model, reference.shape.samples());
        format!(
            "{} ({seconds:.1} s, {} cycles)",
            reference.key, reference.cycles
        )
    };
    let operations: Vec<_> = model.references.iter().map(operation).collect();
    let (operations, comparison) = (operations.join(", "), trained.comparison.to_string());
    let parts = [
        format!("Operations: {operations}"),
        METHOD.into(),
        comparison,
    ];
    let parts = parts.into_iter().chain(warnings(trained));
    parts
        .map(|part| format!("{}\n", part.trim_end()))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn page(trained: &Trained) -> String {
    let model = &trained.model;
    let mut report = Report::new("Tool breakage");
    report
        .heading("Validation")
        .paragraph(METHOD)
        .comparison(&trained.comparison);
    for warning in warnings(trained) {
        report.paragraph(&warning);
    }
    if let Some((_, curve)) = &trained.network {
        report.plot(&curve.plot("Training the forecaster"));
    }
    for reference in &model.references {
        report.heading(&format!(
            "{}, from {} cycles",
            reference.key, reference.cycles
        ));
        for signal in 0..model.tags.signals.len() {
            report.plot(&plot(model, reference, signal));
        }
    }
    report.to_html()
}

/// The reference, and the limits of a break and of a collision.
fn plot(model: &Model, reference: &Reference, signal: usize) -> Plot {
    let (shape, name) = (&reference.shape, &model.tags.signals[signal]);
    let mut plot = Plot::new(name, "seconds", name);
    for (which, title) in ["reference", "breakage", "collision"]
        .into_iter()
        .enumerate()
    {
        let point = |at: usize| {
            let value =
                evidence::course(shape, signal, at as f32, &Conditions::plain(false))[which];
            // Between cuts the load may go altogether.
            let value = if value.is_finite() { value } else { 0.0 };
            (seconds(model, at * shape.frame), f64::from(value))
        };
        if which == 0 || shape.outline.levels[signal].top > 0.0 {
            plot = plot.line(title, (0..shape.positions()).map(point).collect::<Vec<_>>());
        }
    }
    plot
}
