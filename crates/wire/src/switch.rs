//! Changes of a job's model or settings, as the steps report them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::JobSetup;

impl JobSetup {
    /// The model's version, if there is a model.
    pub fn version(&self) -> Option<&str> {
        Some(self.model_version.as_str()).filter(|version| !version.is_empty())
    }

    /// The same job with a model from the store.
    pub fn with_version(&self, version: &str) -> Self {
        Self {
            model: String::new(),
            model_version: version.into(),
            on_trial: false,
            change: None,
            ..self.clone()
        }
    }

    /// Whether both are the live one of a job, or both its candidate.
    pub fn has_place_of(&self, other: &Self) -> bool {
        (&self.job, self.candidate) == (&other.job, other.candidate)
    }

    /// Whether a job that was opened for the one serves for the other.
    pub fn runs_as(&self, other: &Self) -> bool {
        (&self.settings, &self.model_version) == (&other.settings, &other.model_version)
    }

    /// Tells one wish for a model and settings from another, and from a later wish for the same.
    pub fn id(&self) -> String {
        let place = format!("{} {} {}", self.job, self.candidate, self.change_number());
        crate::id(&[&place, &self.settings, &self.model_version])
    }

    /// Its entry in the ledger of changes. 0 if it comes from the settings file.
    pub fn change_number(&self) -> u64 {
        self.change.as_ref().map_or(0, |change| change.number)
    }
}

/// A job has begun to run another model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub time: Timestamp,
    pub job: String,
    /// It is the candidate that changed, and not the live model.
    pub candidate: bool,
    pub from: Option<String>,
    pub to: Option<String>,
    /// `settings`, `promote`, `rollback`, `shadow`, `stop` or `refuse`.
    pub action: String,
    pub by: Option<String>,
    pub comment: Option<String>,
}

/// A model or settings that a job is to run, and does not yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coming {
    /// [`JobSetup::id`].
    pub id: String,
    pub model: Option<String>,
    pub candidate: bool,
    /// [`JobSetup::change_number`].
    pub change: u64,
    pub state: Readiness,
    /// Why it is not ready.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    Loading,
    /// All three steps have it, and wait for the end of the operation.
    Ready,
    Refused,
}
