//! What the score step says.

use serde::{Deserialize, Serialize};
use takt_wire::{Evidence, Finding, Verdict, time};

use crate::fault::Label;
use crate::reference::Key;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Score {
    Verdict(Box<Judgement>),
    /// A hold that has waited for its operation's end.
    Hold {
        subject: String,
        reason: String,
    },
    /// Why a path is not watched, whenever that changes.
    Blind(usize, Option<String>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    #[default]
    None,
    Now,
    AtEnd,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    pub finding: Finding,
    pub label: Option<Label>,
    pub subject: Option<String>,
    pub tool: Option<u32>,
    pub program: Option<String>,
    /// Of the deciding sample, if there has been any.
    pub time_ns: Option<i64>,
    /// Since the operation began.
    pub elapsed_ns: Option<i64>,
    pub score: Option<f32>,
    pub reason: String,
    /// The good cycles that its operation has been taught.
    pub cycles: Option<usize>,
    pub hold: Hold,
    pub evidence: Option<Evidence>,
}

impl Judgement {
    pub fn new(
        finding: Finding,
        path: usize,
        key: Option<Key>,
        time_ns: Option<i64>,
        why: &str,
    ) -> Self {
        let subject = match (path, key) {
            (0, key) => key.map(|key| key.to_string()),
            (_, Some(key)) => Some(format!("P{}:{key}", path + 1)),
            (_, None) => Some(format!("P{}", path + 1)),
        };
        let tool = key.and_then(|key| key.tool);
        Self {
            finding,
            label: None,
            reason: match subject.as_ref().filter(|_| tool.is_some() || path > 0) {
                Some(subject) => format!("{subject}: {why}"),
                None => why.into(),
            },
            subject,
            tool,
            program: None,
            time_ns,
            elapsed_ns: None,
            score: None,
            cycles: None,
            hold: Hold::None,
            evidence: None,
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
        verdict.subject = judgement.subject;
        verdict.label = judgement.label.map(|label| label.name().into());
        let elapsed = judgement.elapsed_ns.map(time::to_seconds).map(rounded);
        let details = [
            ("tool", judgement.tool.map(Into::into)),
            ("program", judgement.program.map(Into::into)),
            ("elapsed_s", elapsed.map(Into::into)),
            ("cycles", judgement.cycles.map(Into::into)),
            (
                "hold",
                (judgement.hold == Hold::AtEnd).then(|| "at_end".into()),
            ),
        ];
        for (name, value) in details {
            verdict
                .details
                .extend(value.map(|value| (name.into(), value)));
        }
        verdict
    }
}
