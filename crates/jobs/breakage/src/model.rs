//! A breakage model: the tags that it reads, and a reference for each operation of one cycle.

use std::path::Path;

use serde::{Deserialize, Serialize};
use takt_formats::Timing;
use takt_learn::Failure;
use takt_model::Folder;
use takt_pipeline::Job;

use crate::Breakage;
use crate::forecast::Forecaster;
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

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub(crate) method: Method,
    pub(crate) tags: Tags,
    pub(crate) timing: Timing,
    pub(crate) period_ns: i64,
    /// Tools that are in use too briefly to do any work, as a turret passes them.
    pub(crate) passing_tools: Vec<u32>,
    /// In the order of the cycle, and at least one.
    pub(crate) references: Vec<Reference>,
    #[serde(skip)]
    pub(crate) forecaster: Option<Forecaster>,
    #[serde(skip)]
    pub(crate) version: String,
}

impl Model {
    pub(crate) fn load(path: &Path) -> Result<Self, Failure> {
        let folder = Folder::open(path)?;
        let mut model: Self = folder.parameters(Breakage::NAME)?;
        let prepare = |reference: Reference| Reference {
            shape: reference.shape.prepared(),
            ..reference
        };
        model.references = model.references.into_iter().map(prepare).collect();
        model.version = folder.version().into();
        if model.method != Method::Dtw {
            let network = folder.network(NETWORK_FILE)?;
            model.forecaster = Some(Forecaster(Box::new(move |steps| Ok(network.run(steps)?))));
        }
        Ok(model)
    }
}
