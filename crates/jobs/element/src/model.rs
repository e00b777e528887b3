//! A trained model: the lines, the alloy, the calibration, and the network if it is the method.

use std::path::Path;

use serde::{Deserialize, Serialize};
use takt_learn::Failure;
use takt_model::{Folder, Network};
use takt_pipeline::Job;
use takt_wire::Spectrum;

use crate::Element;
use crate::assay::{Alloy, Assay};
use crate::curve::Curve;
use crate::fit::Fit;
use crate::lines::Atlas;
use crate::rule::{Analysis, Rule};
use crate::settings::Settings;
use crate::windows::{SLICES, Windows};

pub const NETWORK_FILE: &str = "lstm.onnx";

/// What `model.json` holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameters {
    /// In wt%.
    pub limit: f64,
    pub atlas: Atlas,
    pub alloy: Alloy,
    pub curve: Curve,
    pub blank: Option<Assay>,
    /// What the network reads, if the method is `lstm`.
    pub windows: Option<Windows>,
}

#[derive(Debug)]
pub struct Model {
    pub(crate) version: String,
    pub(crate) parameters: Parameters,
    network: Option<Network>,
}

impl Model {
    pub(crate) fn load(path: &Path) -> Result<Self, Failure> {
        let folder = Folder::open(path)?;
        let parameters: Parameters = folder.parameters(Element::NAME)?;
        let network = parameters
            .windows
            .as_ref()
            .map(|windows| folder.network_shaped(NETWORK_FILE, &[windows.steps(), SLICES], 2));
        Ok(Self {
            version: folder.version().into(),
            network: network.transpose()?,
            parameters,
        })
    }

    /// Fails for a limit that the network did not learn.
    pub(crate) fn rule(&self, settings: &Settings) -> Result<Rule, String> {
        let learnt = self.parameters.limit;
        match settings.limit {
            Some(limit) if limit != learnt && self.network.is_some() => Err(format!(
                "limit ({limit}) is not the {learnt} that the network learnt: train it again"
            )),
            limit => Ok(Rule::new(
                &self.parameters.atlas,
                limit.unwrap_or(learnt),
                settings,
            )),
        }
    }

    pub(crate) fn assay(&self, spectrum: &Spectrum) -> Result<(Assay, Fit), String> {
        Assay::of(spectrum, &self.parameters.atlas, &self.parameters.alloy)
    }

    pub(crate) fn analyse(
        &self,
        spectrum: &Spectrum,
        blank: Option<&Assay>,
    ) -> Result<(Analysis, Fit), String> {
        let (assay, fit) = self.assay(spectrum)?;
        let assay = assay.less(blank);
        let mut probability = None;
        if let Some((network, windows)) =
            self.network.as_ref().zip(self.parameters.windows.as_ref())
        {
            let classes = network
                .run(&windows.read(&assay, &fit))
                .map_err(|error| error.to_string())?;
            let alarm = classes.get(1).filter(|alarm| alarm.is_finite());
            probability = Some(f64::from(*alarm.ok_or("the network gave no probability")?));
        }
        let analysis = Analysis {
            estimate: self.parameters.curve.estimate(&assay),
            assay,
            probability,
        };
        Ok((analysis, fit))
    }
}
