//! From an estimate to a verdict. Only a content that is surely below the limit is `ok`.

use serde::{Deserialize, Serialize};
use serde_json::json;
use takt_wire::{Finding, Verdict};

use crate::assay::Assay;
use crate::curve::Estimate;
use crate::lines::Atlas;
use crate::settings::Settings;

/// How sure the network must be, either way.
const SURE: f64 = 0.9;

/// All that a model says of one spectrum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    pub assay: Assay,
    pub estimate: Estimate,
    /// The network's belief that the piece is at or above the limit, if the method is `lstm`.
    pub probability: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    symbol: String,
    pub limit: f64,
    release_sigmas: f64,
    reject_sigmas: f64,
}

impl Rule {
    pub fn new(atlas: &Atlas, limit: f64, settings: &Settings) -> Self {
        Self {
            symbol: atlas.element().symbol.clone(),
            limit,
            release_sigmas: settings.release_sigmas,
            reject_sigmas: settings.reject_sigmas,
        }
    }

    /// 1 at the limit. Forced to choose, reject from there on.
    pub fn score(&self, analysis: &Analysis) -> f64 {
        let by_fit = analysis.estimate.wt.max(0.0) / self.limit;
        if analysis.assay.objection.is_some() {
            // In another material the main lines may be mere noise, and so no yardstick.
            return by_fit * analysis.assay.prominence;
        }
        analysis
            .probability
            .map_or(by_fit, |probability| 2.0 * probability)
    }

    /// As in `Ti 0.412 ± 0.020 wt%`.
    pub fn content(&self, estimate: &Estimate) -> String {
        let digits = (1.0 - estimate.uncertainty.log10().floor()).clamp(0.0, 5.0) as usize;
        let (wt, uncertainty) = (estimate.wt.max(0.0), estimate.uncertainty);
        format!("{} {wt:.digits$} ± {uncertainty:.digits$} wt%", self.symbol)
    }

    pub fn is_alarm(&self, analysis: &Analysis) -> bool {
        let (finding, _) = self.finding(&analysis.estimate, analysis.probability);
        analysis.assay.objection.is_none() && finding == Finding::Alarm
    }

    pub fn verdict(&self, analysis: &Analysis) -> Verdict {
        let Analysis {
            assay,
            estimate,
            probability,
        } = analysis;
        let (finding, reason) = match &assay.objection {
            Some(objection) => (Finding::Unknown, objection.clone()),
            None => self.finding(estimate, *probability),
        };
        let mut verdict = Verdict::new(finding, reason);
        verdict.score = Some(rounded(self.score(analysis)));
        let mut details = vec![
            ("element", json!(self.symbol)),
            ("limit", json!(self.limit)),
            ("counts", json!(assay.yardstick as u64)),
        ];
        if assay.objection.is_none() {
            verdict.value = Some(rounded(estimate.wt.clamp(0.0, 100.0)));
            details.extend([
                ("uncertainty", json!(rounded(estimate.uncertainty))),
                ("detection_limit", json!(rounded(estimate.detection_limit))),
                ("calibration", json!(assay.calibration)),
                ("fwhm_ev", json!((assay.fwhm_kev * 1e3).round() as i64)),
            ]);
            details.extend(
                assay
                    .drift_kev
                    .map(|kev| ("drift_ev", json!((kev * 1e3).round() as i64))),
            );
        }
        details.extend(probability.map(|probability| ("probability", json!(rounded(probability)))));
        verdict
            .details
            .extend(details.into_iter().map(|(key, value)| (key.into(), value)));
        verdict
    }

    fn finding(&self, estimate: &Estimate, probability: Option<f64>) -> (Finding, String) {
        let Estimate {
            wt,
            uncertainty,
            detection_limit,
            ..
        } = *estimate;
        let (content, limit, symbol) = (self.content(estimate), self.limit, &self.symbol);
        // A dip in the noise is no proof: at best it counts as one deviation below zero.
        let below = wt.max(-uncertainty) + self.release_sigmas * uncertainty < limit;
        let above = wt - self.reject_sigmas * uncertainty >= limit && wt >= detection_limit;
        // The network decides, but never releases a piece of which the fit is unsure.
        let (release, reject) = match probability {
            Some(probability) => (
                below && probability <= 1.0 - SURE,
                probability >= SURE && !below,
            ),
            None => (below, above),
        };
        let doubt = if wt < -(4.0 * uncertainty).max(limit / 2.0) {
            format!("the spectrum dips where the {symbol} line should be: check it, and the blank")
        } else if release {
            return (
                Finding::Ok,
                format!("{content}, below the limit of {limit}"),
            );
        } else if reject {
            return (
                Finding::Alarm,
                format!("{content}, at or above the limit of {limit}"),
            );
        } else if below || above {
            format!("the network does not bear out the fit's {content}")
        } else if estimate.mostly_counting {
            format!("count longer: {content} could be on either side of the limit of {limit}")
        } else {
            format!(
                "{content} is too near the limit of {limit} to tell, and more counts would not help"
            )
        };
        (Finding::Unknown, doubt)
    }
}

/// To the digits that mean something, which are also the same on every processor.
fn rounded(number: f64) -> f64 {
    (number * 1e5).round() / 1e5
}
