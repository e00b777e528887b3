//! The `features` method: wear from how a cut differs from the tool's first, and from its context.
//!
//! There are many more candidate terms than tools. So each of many small regressions picks a few
//! terms, from a random half of them and on a random draw of whole tools, and their mean is kept.
//! That mean is linear, so it still rises beyond the wear that training saw.

use nalgebra::{DMatrix, DVector};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use takt_learn::Standardiser;
use takt_learn::validation::{Fold, folds_by_group};

use crate::context::Context;
use crate::quantile;

const REGRESSIONS: usize = 200;
const TERMS_EACH: usize = 3;
const RIDGE: f64 = 0.05;
/// In standard deviations: a term counts up to the first, and is unfamiliar beyond the second.
const FURTHEST: f64 = 5.0;
const UNFAMILIAR: f64 = 10.0;
/// How strongly the settings' effects may be held back. Few tools call for much.
const RESTRAINTS: [f64; 4] = [0.3, 3.0, 30.0, 300.0];

/// One cut, as the method sees it.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub levels: &'a [f32],
    /// The levels of the tool's first cut.
    pub first: &'a [f32],
    pub context: Option<&'a Context>,
}

/// A cut whose wear was measured.
#[derive(Clone, Copy)]
pub struct Measured<'a> {
    pub evidence: Evidence<'a>,
    pub tool: usize,
    pub wear: f64,
}

fn standardised(scales: &Standardiser, row: &[f64]) -> impl Iterator<Item = f64> {
    let terms = scales.apply(row).into_iter();
    terms.map(|term| term.clamp(-FURTHEST, FURTHEST))
}

fn matrix(scales: &Standardiser, rows: &[Vec<f64>]) -> DMatrix<f64> {
    let values = rows.iter().flat_map(|row| standardised(scales, row));
    DMatrix::from_row_iterator(rows.len(), scales.means.len(), values)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Linear {
    scales: Standardiser,
    weights: Vec<f64>,
    intercept: f64,
}

impl Linear {
    fn shares(&self, row: &[f64]) -> impl Iterator<Item = f64> {
        let terms = standardised(&self.scales, row).zip(&self.weights);
        terms.map(|(term, weight)| term * weight)
    }

    fn at(&self, row: &[f64]) -> f64 {
        self.intercept + self.shares(row).sum::<f64>()
    }
}

/// Wear from context alone, after Taylor: a power of the age, times a factor for each setting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    /// Added to the age, so that a new tool has a logarithm.
    head_start: f64,
    logarithm: Linear,
}

impl Curve {
    /// `None` if no cut has a context.
    pub fn fit(cuts: &[Measured<'_>]) -> Option<Self> {
        let folds = folds_by_group(&Vec::from_iter(cuts.iter().map(|cut| cut.tool)), 12);
        let error = |restraint: f64| -> f64 {
            let fold_error = |Fold { train, test }: &Fold| -> Option<f64> {
                let rest: Vec<_> = train.iter().map(|&at| cuts[at]).collect();
                let curve = Self::fit_with(&rest, restraint)?;
                let miss = |cut: Measured| Some((curve.at(cut.evidence.context?) - cut.wear).abs());
                Some(test.iter().filter_map(|&at| miss(cuts[at])).sum())
            };
            folds.iter().filter_map(fold_error).sum()
        };
        // Without three tools for each setting, validation cannot tell an effect from chance.
        let settings = cuts
            .iter()
            .find_map(|cut| cut.evidence.context)?
            .settings
            .len();
        let weak = if folds.len() < 3 * settings.min(4) {
            2
        } else {
            0
        };
        let tried = RESTRAINTS[weak..].iter().map(|&r| (error(r), r));
        let (_, restraint) = tried.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Self::fit_with(cuts, restraint)
    }

    fn fit_with(cuts: &[Measured<'_>], restraint: f64) -> Option<Self> {
        let known = |cut: &Measured<'_>| Some((cut.evidence.context?.clone(), cut.wear));
        let (contexts, wear): (Vec<_>, Vec<_>) = cuts.iter().filter_map(known).unzip();
        contexts.first()?;
        let head_start = (0.1 * quantile(contexts.iter().map(|c| c.age), 0.5)).max(1e-9);
        let rows: Vec<_> = contexts.iter().map(|c| Self::row(head_start, c)).collect();
        let scales = Standardiser::fit(&rows);
        let design = matrix(&scales, &rows).insert_column(0, 1.0);
        let wear = DVector::from_vec(wear);
        let usual = wear.mean().max(1e-9);
        let held_back = |at: usize, _| if at < 2 { 0.01 } else { restraint };
        let penalty = DMatrix::from_diagonal(&DVector::from_fn(design.ncols(), held_back));
        let mut weights = DVector::zeros(design.ncols());
        // Gauss-Newton, so that the errors are in mm and a wear of 0 does no harm.
        for _ in 0..15 {
            let fitted = (&design * &weights).map(f64::exp);
            let slopes = DMatrix::from_fn(rows.len(), weights.len(), |row, at| {
                design[(row, at)] * fitted[row]
            });
            let pull = slopes.tr_mul(&(&wear / usual - fitted)) - &penalty * &weights;
            let step = (slopes.tr_mul(&slopes) + &penalty).cholesky()?.solve(&pull);
            weights += step.cap_magnitude(0.5);
        }
        let logarithm = Linear {
            scales,
            weights: weights.as_slice()[1..].into(),
            intercept: weights[0] + usual.ln(),
        };
        Some(Self {
            head_start,
            logarithm,
        })
    }

    fn row(head_start: f64, context: &Context) -> Vec<f64> {
        [&[(context.age + head_start).ln()], &context.settings[..]].concat()
    }

    pub fn at(&self, context: &Context) -> f64 {
        (self.logarithm.at(&Self::row(self.head_start, context))).exp()
    }
}

/// The candidate terms: each measure's change since the first cut, the logarithm of each, and
/// the context.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Terms {
    /// Added to each level, so that a clipped or dead signal has a logarithm.
    floors: Vec<f64>,
    curve: Option<Curve>,
}

impl Terms {
    fn of(&self, evidence: Evidence<'_>) -> Option<Vec<f64>> {
        let levels = evidence.levels.iter().map(|&level| f64::from(level));
        let changes = (levels.clone().zip(evidence.first)).map(|(l, &first)| l - f64::from(first));
        let logarithms = levels.zip(&self.floors).map(|(l, floor)| (l + floor).ln());
        let mut terms: Vec<f64> = changes.chain(logarithms).collect();
        if let Some(curve) = &self.curve {
            let context = evidence.context?;
            terms.extend([curve.at(context), context.age, context.age.sqrt()]);
            terms.extend(&context.settings);
        }
        Some(terms)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    terms: Terms,
    linear: Linear,
}

impl Regression {
    /// With a curve, it uses the cuts that have a context, and needs one to estimate. There is at
    /// least one such cut.
    pub fn fit(cuts: &[Measured<'_>], curve: Option<Curve>) -> Self {
        let floor = |at: usize| {
            let levels = cuts.iter().map(|cut| cut.evidence.levels[at].into());
            (0.02 * quantile(levels, 0.75)).max(1e-12)
        };
        let floors = (0..cuts[0].evidence.levels.len()).map(floor).collect();
        let terms = Terms { floors, curve };
        let usable = |cut: &Measured<'_>| Some((terms.of(cut.evidence)?, (cut.tool, cut.wear)));
        let (rows, labels): (Vec<_>, Vec<_>) = cuts.iter().filter_map(usable).unzip();
        let scales = Standardiser::fit(&rows);
        let design = matrix(&scales, &rows);
        let wear = DVector::from_iterator(labels.len(), labels.iter().map(|label| label.1));
        let mut order: Vec<_> = (0..rows.len()).collect();
        order.sort_by_key(|&row| labels[row].0);
        let lives: Vec<_> = order
            .chunk_by(|&a, &b| labels[a].0 == labels[b].0)
            .collect();

        let mut random = ChaCha8Rng::seed_from_u64(1);
        let (mut weights, mut intercept) = (vec![0.0; design.ncols()], 0.0);
        for _ in 0..REGRESSIONS {
            let draw = |_| lives[random.random_range(0..lives.len())];
            let drawn: Vec<usize> = (0..lives.len()).flat_map(draw).copied().collect();
            let offered: Vec<usize> = (0..design.ncols()).filter(|_| random.random()).collect();
            let part = DMatrix::from_fn(drawn.len(), offered.len(), |row, at| {
                design[(drawn[row], offered[at])]
            });
            let (picked, constant) = stepwise(part, wear.select_rows(&drawn));
            for (at, weight) in picked {
                weights[offered[at]] += weight / REGRESSIONS as f64;
            }
            intercept += constant / REGRESSIONS as f64;
        }
        let linear = Linear {
            scales,
            weights,
            intercept,
        };
        Self { terms, linear }
    }

    /// `None` if it needs a context and has none.
    pub fn estimate(&self, evidence: Evidence<'_>) -> Option<f64> {
        Some(self.linear.at(&self.terms.of(evidence)?).max(0.0))
    }

    /// What each term adds to the estimate.
    pub fn shares(&self, evidence: Evidence<'_>) -> Option<Vec<f64>> {
        Some(self.linear.shares(&self.terms.of(evidence)?).collect())
    }

    /// The weight of each measure, in its change and its logarithm together.
    pub fn reliance(&self) -> Vec<f64> {
        let (changes, logarithms) = self.linear.weights.split_at(self.terms.floors.len());
        let both = changes.iter().zip(logarithms);
        both.map(|(change, level)| change.abs() + level.abs())
            .collect()
    }

    /// The measure that is most to blame, if a tenth of the weight is on terms unlike any seen.
    pub fn unfamiliar(&self, evidence: Evidence<'_>) -> Option<usize> {
        let terms = self.linear.scales.apply(&self.terms.of(evidence)?);
        let (measures, reliance) = (self.terms.floors.len(), self.reliance());
        let far = |at: usize| terms[at].abs() > UNFAMILIAR;
        let strange = (0..measures).filter(|&at| far(at) || far(measures + at));
        let weight: f64 = strange.clone().map(|at| reliance[at]).sum();
        let heaviest = strange.max_by(|&a, &b| reliance[a].total_cmp(&reliance[b]));
        heaviest.filter(|_| 10.0 * weight > reliance.iter().sum())
    }
}

/// Forward selection under a ridge penalty. Gives the picked columns' weights, and the intercept.
fn stepwise(mut design: DMatrix<f64>, wear: DVector<f64>) -> (Vec<(usize, f64)>, f64) {
    let (means, count) = (design.row_mean(), design.nrows() as f64);
    for (mut column, mean) in design.column_iter_mut().zip(&means) {
        column.add_scalar_mut(-mean);
    }
    let agreement = design.tr_mul(&wear) / count;
    // What is left of each column's variance, and of its agreement with the wear.
    let mut variance = design.row_variance().transpose().add_scalar(RIDGE);
    let mut left = agreement.clone();
    let (mut picked, mut factors) = (Vec::new(), Vec::<DVector<f64>>::new());
    for _ in 0..TERMS_EACH {
        let gain = |at: &usize| left[*at].powi(2) / variance[*at];
        let open = (0..left.len()).filter(|at| !picked.contains(at));
        let Some(best) = open.max_by(|a, b| gain(a).total_cmp(&gain(b))) else {
            break;
        };
        // One more column of the Cholesky factor.
        let mut factor = design.tr_mul(&design.column(best)) / count;
        factor[best] += RIDGE;
        for earlier in &factors {
            factor -= earlier * earlier[best];
        }
        let pivot = variance[best].sqrt();
        factor /= pivot;
        left -= &factor * (left[best] / pivot);
        variance -= factor.component_mul(&factor);
        picked.push(best);
        factors.push(factor);
    }
    let lower = DMatrix::from_fn(picked.len(), picked.len(), |row, at| {
        factors[at][picked[row]]
    });
    let mut weights = agreement.select_rows(&picked);
    lower.solve_lower_triangular_mut(&mut weights);
    lower.tr_solve_lower_triangular_mut(&mut weights);
    let picked: Vec<_> = picked.into_iter().zip(weights.iter().copied()).collect();
    let shift: f64 = picked.iter().map(|&(at, weight)| weight * means[at]).sum();
    (picked, wear.mean() - shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stepwise_finds_the_terms_that_matter_and_solves_the_ridge_on_them() {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        let design = DMatrix::from_fn(200, 12, |_, _| random.random_range(-1.0..3.0));
        let wear = 2.0 * design.column(7) - design.column(2) + 0.5 * design.column(9);
        let (picked, _) = stepwise(design.clone(), wear.clone());
        let (columns, weights): (Vec<_>, Vec<_>) = picked.into_iter().unzip();
        assert_eq!(columns, [7, 2, 9]);

        let (part, means) = (design.select_columns(&columns), design.row_mean());
        let part = DMatrix::from_fn(200, 3, |row, at| part[(row, at)] - means[columns[at]]);
        let normal = part.tr_mul(&part) / 200.0 + DMatrix::identity(3, 3) * RIDGE;
        let plain = normal.try_inverse().unwrap() * part.tr_mul(&wear) / 200.0;
        assert!((plain - DVector::from_vec(weights)).norm() < 1e-9);
    }

    #[test]
    fn the_curve_carries_a_power_law_to_a_setting_and_an_age_not_seen() {
        let law = |age: f64, feed: f64| 0.05 * age.powf(0.6) * (0.8 * feed).exp();
        let context = |age, feed| Context {
            age,
            settings: vec![feed],
        };
        let cut = |at: i32| context(f64::from(1 + at % 10), f64::from(at / 10) / 4.0);
        let contexts: Vec<_> = (0..50).map(cut).collect();
        let cuts: Vec<_> = (contexts.iter().enumerate())
            .map(|(at, context)| Measured {
                evidence: Evidence {
                    levels: &[],
                    first: &[],
                    context: Some(context),
                },
                tool: at / 10,
                wear: law(context.age, context.settings[0]),
            })
            .collect();
        let estimate = Curve::fit(&cuts).unwrap().at(&context(13.0, 0.6));
        assert!((estimate / law(13.0, 0.6) - 1.0).abs() < 0.05, "{estimate}");
    }
}
