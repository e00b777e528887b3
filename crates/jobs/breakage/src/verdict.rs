//! What the score step says, and how that is put to a user.

use serde::{Deserialize, Serialize};
use takt_wire::{Finding, Verdict, time};

use crate::measure::Measure;
use crate::reference::Key;
use crate::watch::Departure;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Score {
    Verdict(Judgement),
    /// Why the job is not watching, whenever that changes.
    Blind(Option<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    pub finding: Finding,
    pub key: Option<Key>,
    /// Of the deciding sample, if there has been any.
    pub time_ns: Option<i64>,
    /// Since the operation began.
    pub elapsed_ns: Option<i64>,
    pub score: Option<f32>,
    pub reason: String,
}

impl Judgement {
    pub fn new(finding: Finding, key: Option<Key>, time_ns: Option<i64>, why: &str) -> Self {
        Self {
            finding,
            key,
            time_ns,
            elapsed_ns: None,
            score: None,
            reason: match key.filter(|key| key.tool.is_some()) {
                Some(key) => format!("{key}: {why}"),
                None => why.into(),
            },
        }
    }
}

pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

impl From<Judgement> for Verdict {
    fn from(judgement: Judgement) -> Self {
        let mut verdict = Self::new(judgement.finding, judgement.reason);
        verdict.score = judgement.score.map(|score| rounded(score.into()));
        verdict.subject = judgement.key.map(|key| key.to_string());
        if let Some(tool) = judgement.key.and_then(|key| key.tool) {
            verdict.details.insert("tool".into(), tool.into());
        }
        if let Some(seconds) = judgement.elapsed_ns.map(time::to_seconds) {
            verdict
                .details
                .insert("elapsed_s".into(), rounded(seconds).into());
        }
        verdict
    }
}

pub fn describe(departure: &Departure, signal: &str, period_ns: i64) -> String {
    let Departure { seen, expected, .. } = *departure;
    let percent = 100.0 * seen / expected;
    match departure.measure {
        Measure::Work if seen == 0.0 => format!("{signal} had never left idle"),
        Measure::Work => format!("{signal} had averaged {percent:.0}% of its reference"),
        Measure::Band(band) => {
            let [low, high] = Measure::edges(band).map(|edge| edge / time::to_seconds(period_ns));
            format!("{signal} had {percent:.0}% of its usual energy from {low:.0} to {high:.0} Hz")
        }
        Measure::Forecast => format!("{signal} departed from its forecast"),
        // A ratio says nothing where the reference is near zero, or on the other side of it.
        _ if !(0.0..1000.0).contains(&percent) => {
            format!("{signal} was {seen:.2} where its reference is {expected:.2}")
        }
        _ => {
            let way = if percent < 100.0 { "fell" } else { "rose" };
            format!("{signal} {way} to {percent:.0}% of its reference")
        }
    }
}
