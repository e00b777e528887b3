//! The calibration from an assay to wt%.
//!
//! The element's share of the main lines is its content times a sensitivity. That depends on what
//! else is in the alloy, and far more on the tube's filter and voltage, which the scatter tells.
//! Beyond what training saw, the sensitivity stays as it was at the edge, and is less sure.

use serde::{Deserialize, Serialize};

use crate::assay::{Assay, MAJOR_SHARE, span};
use crate::lines::Atlas;
use crate::nnls::{Problem, Term};

const SPECTRA_A_KNOT: usize = 20;
const MAX_KNOTS: usize = 6;
/// The share by which a spectrum may miss the curve for reasons other than counting.
const USUAL_MISS: f64 = 0.02;
/// The same for a tube that is far from any that training saw, if those were all alike.
const OTHER_TUBE_MISS: f64 = 0.3;

/// All in wt%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// Noise can take it below zero.
    pub wt: f64,
    /// One standard deviation.
    pub uncertainty: f64,
    /// Three standard deviations of a piece without the element.
    pub detection_limit: f64,
    /// Whether counting for longer would take away most of the uncertainty.
    pub mostly_counting: bool,
}

/// Another element's effect on the sensitivity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Neighbour {
    family: usize,
    least: f64,
    most: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// The sensitivity is straight between these values of the scatter.
    knots: Vec<f64>,
    neighbours: Vec<Neighbour>,
    /// The share for each wt%: at each knot, and then its slope with each neighbour.
    sensitivities: Vec<f64>,
    /// The share that a piece without the element shows.
    zero: f64,
    /// What the standards missed the curve by beyond counting noise: in wt%, and as a share.
    miss: (f64, f64),
}

impl Curve {
    /// From assays of the alloy, each with its content in wt%.
    pub fn learn(atlas: &Atlas, standards: &[(&Assay, f64)]) -> Result<Self, String> {
        let total = |of: &dyn Fn(&Assay, f64) -> f64| -> f64 {
            standards.iter().map(|(assay, wt)| of(assay, *wt)).sum()
        };
        let count = standards.len() as f64;
        let mean_wt = total(&|_, wt| wt) / count;
        let spread = total(&|_, wt| (wt - mean_wt).powi(2));
        let slope = total(&|assay, wt| assay.share() * (wt - mean_wt)) / spread;
        let noise = (total(&|assay, _| assay.deviation.powi(2)) / count).sqrt();
        let symbol = &atlas.element().symbol;
        let flat = || format!("the {symbol} line does not grow with the labelled content");
        if !slope.is_normal() || slope < 3.0 * noise / spread.sqrt() {
            return Err(flat());
        }
        let mut curve = Self::shaped_for(atlas, standards);
        let rows: Vec<Vec<f64>> = standards
            .iter()
            .map(|(assay, _)| curve.features(assay))
            .collect();
        let term = |feature: usize| {
            let values = rows
                .iter()
                .zip(standards)
                .map(|(row, (_, wt))| row[feature] * wt);
            let mean = if feature < curve.knots.len() {
                slope
            } else {
                0.0
            };
            Term::new(values.collect()).near(mean, slope)
        };
        let mut terms = vec![Term::new(vec![1.0; rows.len()]).near(0.0, slope * mean_wt)];
        terms.extend((0..curve.knots.len() + curve.neighbours.len()).map(term));
        let weight =
            |(assay, wt): &(&Assay, f64)| assay.deviation.hypot(USUAL_MISS * slope * wt).powi(-2);
        let weights: Vec<f64> = standards.iter().map(weight).collect();
        let shares: Vec<f64> = standards.iter().map(|(assay, _)| assay.share()).collect();
        let mut problem = Problem::new(&terms, &shares, &weights);
        // A knot among standards without the element follows its neighbours.
        for knot in 1..curve.knots.len() {
            problem.expect(knot, &[1.0, -1.0], 0.0, 0.2 * slope);
        }
        let amounts = problem.solve().ok_or_else(flat)?.amounts;
        (curve.zero, curve.sensitivities) = (amounts[0], amounts[1..].to_vec());
        if curve.sensitivities[..curve.knots.len()]
            .iter()
            .any(|s| *s <= 0.0)
        {
            return Err(flat());
        }
        curve.miss = curve.likeliest_miss(standards, mean_wt);
        Ok(curve)
    }

    fn shaped_for(atlas: &Atlas, standards: &[(&Assay, f64)]) -> Self {
        let mut scatters: Vec<f64> = standards.iter().map(|(assay, _)| assay.scatter).collect();
        scatters.sort_by(f64::total_cmp);
        let count = (scatters.len() / SPECTRA_A_KNOT).clamp(1, MAX_KNOTS);
        let quantile = |knot: usize| 0.02 + 0.96 * knot as f64 / (count - 1).max(1) as f64;
        let mut knots: Vec<f64> = (0..count)
            .map(|knot| scatters[(quantile(knot) * scatters.len() as f64) as usize])
            .collect();
        knots.dedup();
        let neighbour = |family: usize| {
            let (least, most) = span(standards.iter().map(|(assay, _)| assay.shares[family]));
            let matters = atlas.is_yardstick(family) && most - least > MAJOR_SHARE;
            (matters && family != Atlas::BASE).then_some(Neighbour {
                family,
                least,
                most,
            })
        };
        Self {
            knots,
            neighbours: (0..atlas.families.len()).filter_map(neighbour).collect(),
            sensitivities: Vec::new(),
            zero: 0.0,
            miss: (0.0, 0.0),
        }
    }

    fn features(&self, assay: &Assay) -> Vec<f64> {
        let mut features = vec![0.0; self.knots.len()];
        match self.knots.partition_point(|knot| *knot < assay.scatter) {
            0 => features[0] = 1.0,
            past if past == self.knots.len() => features[past - 1] = 1.0,
            above => {
                let (low, high) = (self.knots[above - 1], self.knots[above]);
                features[above] = (assay.scatter - low) / (high - low);
                features[above - 1] = 1.0 - features[above];
            }
        }
        features.extend(self.neighbours.iter().map(
            |Neighbour {
                 family,
                 least,
                 most,
             }| { assay.shares[*family].clamp(*least, *most) - (least + most) / 2.0 },
        ));
        features
    }

    fn likeliest_miss(&self, standards: &[(&Assay, f64)], mean_wt: f64) -> (f64, f64) {
        let estimates: Vec<_> = standards
            .iter()
            .map(|(assay, wt)| (self.estimate(assay), *wt))
            .collect();
        // The curve has bent towards the standards, so they miss it by less than a new piece will.
        let freedom = standards
            .len()
            .saturating_sub(self.sensitivities.len() + 1)
            .max(1);
        let optimism = standards.len() as f64 / freedom as f64;
        let surprise = |&(absolute, relative): &(f64, f64)| -> f64 {
            let one = |(estimate, wt): &(Estimate, f64)| {
                let variance =
                    estimate.uncertainty.powi(2) + absolute.powi(2) + (relative * wt).powi(2);
                variance.ln() + optimism * (estimate.wt - wt).powi(2) / variance
            };
            estimates.iter().map(one).sum()
        };
        let shares = || (0..20).map(|step| 0.005 * 1.33_f64.powi(step));
        let misses = shares().flat_map(|a| shares().map(move |relative| (a * mean_wt, relative)));
        let best = misses
            .map(|miss| (surprise(&miss), miss))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        best.map_or(self.miss, |(_, miss)| miss)
    }

    fn sensitivity_span(&self) -> (f64, f64) {
        span(self.sensitivities[..self.knots.len()].iter().copied())
    }

    /// The share by which the sensitivity is in doubt for a tube unlike those that training saw.
    fn strangeness(&self, assay: &Assay, features: &[f64]) -> f64 {
        let spread = |a: f64, b: f64| (a - b).abs() / (a + b);
        let pairs = features[..self.knots.len()]
            .windows(2)
            .zip(self.sensitivities.windows(2));
        let between: f64 = pairs
            .map(|(f, s)| 4.0 * f[0] * f[1] * spread(s[0], s[1]))
            .sum();
        let (least, most) = span(self.knots.iter().copied());
        let beyond = spread(assay.scatter, assay.scatter.clamp(least, most)).max(0.0);
        let (weakest, strongest) = self.sensitivity_span();
        between + beyond * spread(weakest, strongest).max(OTHER_TUBE_MISS)
    }

    pub fn estimate(&self, assay: &Assay) -> Estimate {
        let features = self.features(assay);
        let sensitivity: f64 = features
            .iter()
            .zip(&self.sensitivities)
            .map(|(f, s)| f * s)
            .sum();
        let (weakest, _) = self.sensitivity_span();
        let sensitivity = sensitivity.max(weakest / 2.0);
        let wt = (assay.share() - self.zero) / sensitivity;
        // The line's own counts add their number to the variance; a piece without it has the rest.
        let variance = assay.deviation.powi(2);
        let without = (variance - assay.share().max(0.0) / assay.yardstick).max(0.1 * variance);
        let relative = self.miss.1.hypot(self.strangeness(assay, &features));
        let beyond_counting = self.miss.0.hypot(relative * wt.max(0.0));
        Estimate {
            wt,
            uncertainty: (assay.deviation / sensitivity).hypot(beyond_counting),
            mostly_counting: variance - 2.0 * assay.blank_doubt.powi(2)
                > (beyond_counting * sensitivity).powi(2),
            detection_limit: 3.0 * (without.sqrt() / sensitivity).hypot(self.miss.0),
        }
    }
}
