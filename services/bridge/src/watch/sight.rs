//! What one job has last found. Its figures are taken from its verdicts' fields, by name.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use takt_telemetry::metrics::METRICS;
use takt_wire::{Finding, Mode, Ruling, Verdict};

use super::Show;
use super::capability::Capability;
use super::peak::Peak;

pub(super) const MAX_TOOLS: usize = 32;
const MAX_CLASSES: usize = 32;

#[derive(Serialize, Deserialize)]
struct Tool {
    name: String,
    wear: f64,
    remaining_s: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sight {
    /// The latest verdict's, with the time of its reading.
    pub finding: Option<(Finding, i64)>,
    pub alarm_ns: Option<i64>,
    score: Option<f64>,
    peak: Peak,
    estimate: Option<f64>,
    limit: Option<f64>,
    /// The one that cut last comes first.
    tools: VecDeque<Tool>,
    classes: Vec<(String, f64)>,
    measured: Option<f64>,
    capability: Capability,
    level: Option<(String, f64)>,
}

impl Sight {
    pub fn take(&mut self, ruling: &Ruling, mode: Mode, born_ns: i64) {
        for verdict in &ruling.verdicts {
            self.take_verdict(verdict, born_ns);
        }
        let levels = ruling.setpoints.iter().filter(|it| it.subject.is_none());
        if let Some(level) = levels.rev().find(|_| mode > Mode::Shadow) {
            self.level = Some((level.name.clone(), level.value));
        }
    }

    fn take_verdict(&mut self, verdict: &Verdict, born_ns: i64) {
        let figure = |name: &str| verdict.details.get(name)?.as_f64();
        let sure = verdict.verdict != Finding::Unknown;
        self.finding = Some((verdict.verdict, born_ns));
        if verdict.verdict == Finding::Alarm {
            self.alarm_ns = Some(born_ns);
        }
        self.level = None;
        self.limit = figure("limit").or(self.limit);
        self.capability.aim(figure("target"), figure("tolerance"));
        self.measured = figure("measured").or(self.measured).filter(|_| sure);
        if let Some(measured) = figure("measured").filter(|_| sure) {
            self.capability.add(measured);
        }
        // A value with a label is that of a blank or a standard, and not of the product.
        if verdict.value.is_some() && verdict.label.is_some() {
            return;
        }
        self.score = verdict.score.filter(|_| sure);
        if let Some(score) = self.score {
            self.peak.add(score, born_ns);
        }
        self.estimate = verdict.value.filter(|_| sure);
        if let Some((subject, remaining_s)) = verdict.subject.as_ref().zip(figure("remaining_s")) {
            let name = format!("{subject:.32}");
            self.tools.retain(|tool| tool.name != name);
            if let Some(wear) = self.estimate.take() {
                self.tools.truncate(MAX_TOOLS - 1);
                self.tools.push_front(Tool {
                    name,
                    wear,
                    remaining_s,
                });
            }
        }
        let classes = verdict
            .details
            .get("probabilities")
            .and_then(|it| it.as_object());
        self.classes = (classes.into_iter().flatten().take(MAX_CLASSES))
            .filter_map(|(class, probability)| Some((class.clone(), probability.as_f64()?)))
            .collect();
    }

    pub fn show(&self, asset: &str, job: &str, now_ns: i64, show: &mut Show<'_>) {
        show(&METRICS.score, &[asset, job], self.score);
        show(&METRICS.peak_score, &[asset, job], self.peak.get(now_ns));
        show(&METRICS.estimate, &[asset, job, ""], self.estimate);
        show(&METRICS.estimate_limit, &[asset, job], self.limit);
        for Tool {
            name,
            wear,
            remaining_s,
        } in &self.tools
        {
            show(&METRICS.estimate, &[asset, job, name], Some(*wear));
            show(&METRICS.tool_life, &[asset, name], Some(*remaining_s));
        }
        for (class, probability) in &self.classes {
            show(
                &METRICS.class_probability,
                &[asset, class],
                Some(*probability),
            );
        }
        show(&METRICS.measurement, &[asset], self.measured);
        show(&METRICS.target, &[asset], self.capability.target);
        show(&METRICS.tolerance, &[asset], self.capability.tolerance);
        show(
            &METRICS.cpk,
            &[asset],
            self.measured.and(self.capability.cpk()),
        );
        if let Some((name, value)) = &self.level {
            show(&METRICS.setpoint, &[asset, job, name], Some(*value));
        }
    }
}
