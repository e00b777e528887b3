//! What training learned, and how a cut becomes an estimate.

use std::path::Path;

use serde::{Deserialize, Serialize};
use takt_formats::Timing;
use takt_learn::Failure;
use takt_model::{Folder, Network};
use takt_pipeline::Job;

use crate::belief::Grades;
use crate::context::Column;
use crate::gate::Gate;
use crate::regress::{Evidence, Regression};
use crate::window::{DEVIATION, Framing, MEASURES, Meter, Window};
use crate::{Wear, quantile};

pub const NETWORK_FILE: &str = "dbn.onnx";
/// The share of cuts whose wear the interval is meant to hold.
const COVERAGE: f64 = 0.9;

/// How far estimates were off on tools that they were not fitted to. Errors grow with the wear.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spread {
    base: f64,
    factor: f64,
}

impl Spread {
    /// From at least one pair of an estimate and the measured wear.
    pub fn of(pairs: &[(f64, f64)], limit: f64) -> Self {
        let miss = |&(estimate, wear): &(f64, f64)| (estimate - wear).abs() / (limit + estimate);
        let share = COVERAGE * (1.0 + 1.0 / pairs.len() as f64);
        Self {
            base: limit,
            factor: quantile(pairs.iter().map(miss), share),
        }
    }

    pub fn interval(self, estimate: f64) -> (f64, f64) {
        let reach = self.factor * (self.base + estimate);
        ((estimate - reach).max(0.0), estimate + reach)
    }
}

/// The lengths of cuts, in windows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lengths {
    /// A shorter cut is not judged.
    pub fewest: usize,
    pub usual: usize,
    /// A cut that goes on is judged after this many.
    pub longest: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Estimator {
    /// The first of these that has what it needs is used. The last needs no context.
    Features(Vec<(Regression, Spread)>),
    Dbn(Grades, Spread),
}

/// The parameters in `model.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub limit: f64,
    /// The labels table's column that tells the tools apart.
    pub group: String,
    pub context: Vec<Column>,
    pub timing: Timing,
    pub framing: Framing,
    pub gate: Gate,
    pub lengths: Lengths,
    /// For each signal, whether it ever stood still through a cut, as a clipped one does.
    pub ever_flat: Vec<bool>,
    /// The usual wear in a second of cutting. It is above 0.
    pub wear_per_s: f64,
    pub estimator: Estimator,
}

pub struct Model {
    pub(crate) learned: Learned,
    pub(crate) version: String,
    pub(crate) meter: Meter,
    network: Option<Network>,
}

/// Whether each signal stood still.
pub fn flat_signals(levels: &[f32]) -> impl Iterator<Item = bool> {
    (levels.as_chunks::<{ MEASURES.len() }>().0.iter()).map(|signal| signal[DEVIATION] == 0.0)
}

impl Model {
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        let folder = Folder::open(path)?;
        let learned: Learned = folder.parameters(Wear::NAME)?;
        let network = match &learned.estimator {
            Estimator::Dbn(grades, _) => {
                let (example, grades) = grades.shapes();
                Some(folder.network_shaped(NETWORK_FILE, &example, grades)?)
            }
            Estimator::Features(_) => None,
        };
        Ok(Self {
            meter: Meter::new(learned.framing.clone(), network.is_some()),
            version: folder.version().into(),
            learned,
            network,
        })
    }

    pub(crate) fn signals(&self) -> Vec<&str> {
        let signals = self.learned.framing.signals.iter();
        signals.map(|signal| &signal.name[..]).collect()
    }

    /// Why nothing is judged while no signal comes.
    pub(crate) fn unheard(&self) -> String {
        format!("no samples of {} are arriving", self.signals().join(", "))
    }

    /// Whether what the other has measured of a cut means the same to this one.
    pub(crate) fn measures_as(&self, other: &Self) -> bool {
        let plain = self.compares() && other.compares();
        self.version == other.version || plain && self.learned.framing == other.learned.framing
    }

    /// Whether estimates rest on the tool's first cut and on the context.
    pub(crate) fn compares(&self) -> bool {
        self.network.is_none()
    }

    /// A window's measures, and after them the wear that the network sees in it, if there is one.
    pub(crate) fn sense(&self, mut window: Window) -> Result<Vec<f32>, String> {
        if let (Estimator::Dbn(grades, _), Some(network)) = (&self.learned.estimator, &self.network)
        {
            let logits = network.run(&grades.inputs(&window));
            let logits = logits.map_err(|error| error.to_string())?;
            let wear = grades.wear(logits.into_iter().map(f64::from).collect());
            window.measures.push(wear as f32);
        }
        Ok(window.measures)
    }

    pub(crate) fn estimate(&self, evidence: Evidence<'_>) -> Result<(f64, Spread), String> {
        let Learned {
            framing, ever_flat, ..
        } = &self.learned;
        let mut flat = flat_signals(evidence.levels).zip(ever_flat);
        if let Some(at) = flat.position(|(flat, ever)| flat && !ever) {
            return Err(format!(
                "{} is stuck at one value",
                framing.signals[at].name
            ));
        }
        let estimate = match &self.learned.estimator {
            Estimator::Dbn(_, spread) => evidence.levels.last().map(|&wear| (wear.into(), *spread)),
            Estimator::Features(regressions) => {
                let unfamiliar = regressions.last().and_then(|(r, _)| r.unfamiliar(evidence));
                if let Some(measure) = unfamiliar.map(|at| framing.measure_name(at)) {
                    return Err(format!("the {measure} is far from all that training saw"));
                }
                (regressions.iter()).find_map(|(r, spread)| Some((r.estimate(evidence)?, *spread)))
            }
        };
        (estimate.filter(|(wear, _)| wear.is_finite())).ok_or("the model gives no estimate".into())
    }
}
