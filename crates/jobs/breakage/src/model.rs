//! A breakage model: the tags that it reads, and a reference for each operation of its programs.

use std::path::Path;

use serde::{Deserialize, Serialize};
use takt_formats::Timing;
use takt_learn::Failure;
use takt_model::Folder;
use takt_pipeline::Job;

use crate::Breakage;
use crate::forecast::{self, Forecaster};
use crate::history::{self, Context};
use crate::reference::Reference;
use crate::settings::Tags;

pub const NETWORK_FILE: &str = "forecast.onnx";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Warps each operation onto its reference, and compares the two
    Dtw,
    /// Forecasts the load, and compares the forecast with the reference and with what comes
    AttentionLstm,
    /// Alarms when either does
    Combined,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dtw => "dtw",
            Self::AttentionLstm => "attention-lstm",
            Self::Combined => "combined",
        }
    }
}

/// Where an operation stands in its program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub contexts: Vec<Context>,
    pub is_first: bool,
    pub is_last: bool,
    /// The next operation has the same tool, so only the load tells where that begins.
    pub tool_stays: bool,
}

impl Slot {
    /// For a cycle of these tools.
    pub fn each(tools: &[Option<u32>]) -> impl Iterator<Item = Self> {
        let slot = |(at, contexts)| Self {
            contexts,
            is_first: at == 0,
            is_last: at + 1 == tools.len(),
            tool_stays: tools[(at + 1) % tools.len()] == tools[at],
        };
        history::contexts(tools).into_iter().enumerate().map(slot)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub(crate) method: Method,
    pub(crate) tags: Tags,
    pub(crate) timing: Timing,
    pub(crate) period_ns: i64,
    /// Program after program, in the order of their cycles, and at least one.
    pub(crate) references: Vec<Reference>,
    /// For each reference.
    pub(crate) slots: Vec<Slot>,
    #[serde(skip)]
    pub(crate) forecaster: Option<Forecaster>,
    #[serde(skip)]
    pub(crate) version: String,
}

impl Model {
    pub(crate) fn load(path: &Path) -> Result<Self, Failure> {
        let folder = Folder::open(path)?;
        let mut model: Self = folder.parameters(Breakage::NAME)?;
        let has_signals = |it: &Reference| it.shape.means.len() == model.tags.signals.len();
        if model.slots.len() != model.references.len() || !model.references.iter().all(has_signals)
        {
            return Err(format!("{}: its references do not fit its tags", path.display()).into());
        }
        model.references = (model.references.into_iter().map(Reference::prepared)).collect();
        model.version = folder.version().into();
        if model.method != Method::Dtw {
            let (input, outputs) = forecast::shapes(model.tags.signals.len());
            let network = folder.network_shaped(NETWORK_FILE, &input, outputs)?;
            model.forecaster = Some(Forecaster(Box::new(move |steps| Ok(network.run(steps)?))));
        }
        Ok(model)
    }
}
