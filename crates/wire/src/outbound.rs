//! The JSON that Takt sends to other systems.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Coming, Command, Evidence, JobSetup, MAX_MESSAGE_BYTES, Switch, time};

/// How far a job's results reach. Each mode allows more than the one before.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    Shadow,
    #[default]
    Advisory,
    Auto,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Mode {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

impl JobSetup {
    /// The highest mode allowed.
    pub fn ceiling(&self) -> Mode {
        self.mode.parse().unwrap_or(Mode::Off)
    }
}

/// What a verdict says. A later one is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Ok,
    Unknown,
    Alarm,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A message on `verdicts/{job}`, and a line of `takt score --json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asset: Option<String>,
    /// The device's time of the sample that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    pub job: String,
    pub verdict: Finding,
    /// Higher is worse.
    pub score: Option<f64>,
    pub reason: String,
    /// An estimate, in the unit of what is estimated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// A class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// What was judged: an operation, a tool, a sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The model's version.
    pub model: Option<String>,
    /// Fields of the job's own.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl Verdict {
    /// The detail by which an alarm says that it only continues the one of that time.
    pub const ALARM_SINCE: &str = "alarm_since";

    pub fn new(verdict: Finding, reason: impl Into<String>) -> Self {
        Self {
            id: None,
            asset: None,
            time: None,
            job: String::new(),
            verdict,
            score: None,
            reason: reason.into(),
            value: None,
            label: None,
            subject: None,
            file: None,
            model: None,
            details: Map::new(),
        }
    }
}

/// A message on `setpoints/{name}` or `advice/{name}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setpoint {
    pub id: String,
    pub seq: u64,
    pub name: String,
    pub value: f64,
    /// What an event is about. A level has none.
    pub subject: Option<String>,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    pub reason: String,
    pub model: Option<String>,
}

/// The retained message on `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub time: Timestamp,
    /// After this time, take it that nothing is watched.
    pub expires_at: Timestamp,
    pub jobs: BTreeMap<String, JobStatus>,
    /// How many gaps the asset's sources have had.
    pub gaps: u64,
    /// The latest commands, oldest first.
    pub commands: Vec<Echo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub mode: Mode,
    pub watching: bool,
    /// Why it is not watching.
    pub reason: Option<String>,
    pub model: Option<String>,
    /// How many events were rejected, or expired without an answer.
    pub unanswered: u64,
    /// The version of the model that runs in shadow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coming: Vec<Coming>,
    /// How far each input is from training, in standard deviations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub drift: BTreeMap<String, f64>,
}

/// What became of a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub id: String,
    pub command: String,
    pub accepted: bool,
    /// Why it was refused.
    pub reason: Option<String>,
}

/// A record of the `results` topic: all that was decided on one input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// The input's offset in `readings`.
    pub origin: u64,
    /// When the input was measured, in the bridge's clock.
    pub born_ns: i64,
    pub rulings: Vec<Ruling>,
    /// The candidates' rulings, which are never published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<Ruling>,
    /// They took effect just before this input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switches: Vec<Switch>,
    pub status: Option<Status>,
    /// The input, if it was a command. Its `refused` is empty only if it was carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Command>,
}

/// One job's share of a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub job: String,
    pub mode: Mode,
    pub verdicts: Vec<Verdict>,
    pub setpoints: Vec<Setpoint>,
    /// Earlier events that still wait for an answer.
    pub repeats: Vec<Setpoint>,
    /// By the id of its verdict.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub evidence: BTreeMap<String, Evidence>,
}

impl Decision {
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.rulings.iter().flat_map(|ruling| &ruling.verdicts)
    }

    pub fn setpoints(&self) -> impl Iterator<Item = &Setpoint> {
        self.rulings.iter().flat_map(|ruling| &ruling.setpoints)
    }
}

/// A record of the `dead-letters` topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetter {
    pub time: Timestamp,
    pub service: String,
    /// The MQTT topic, or the place in the log.
    pub from: String,
    pub reason: String,
    pub payload_bytes: usize,
    /// The payload, or the first 256 KiB of a larger one.
    pub payload_base64: String,
}

impl DeadLetter {
    pub fn new(now_ns: i64, service: &str, from: &str, reason: &str, payload: &[u8]) -> Self {
        Self {
            time: time::to_timestamp(now_ns),
            service: service.into(),
            from: format!("{from:.512}"),
            reason: format!("{reason:.512}"),
            payload_bytes: payload.len(),
            payload_base64: BASE64_STANDARD
                .encode(&payload[..payload.len().min(MAX_MESSAGE_BYTES)]),
        }
    }
}
