//! Ridge regression.
//!
//! The penalty is on the squared weights of standardised features, against the sum of squared
//! errors, so a feature's unit does not matter. The intercept is free.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::{Failure, Standardiser};

/// Keeps collinear features solvable when the penalty is 0.
const LEAST_PENALTY_PER_ROW: f64 = 1e-10;

/// In the features' own units.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ridge {
    pub weights: Vec<f64>,
    pub intercept: f64,
}

impl Ridge {
    pub fn fit(rows: &[impl AsRef<[f64]>], targets: &[f64], penalty: f64) -> Result<Self, Failure> {
        Ok(Self::fit_each(rows, targets, &[penalty])?.remove(0))
    }

    /// One fit for each penalty, which share most of the work.
    pub fn fit_each(
        rows: &[impl AsRef<[f64]>],
        targets: &[f64],
        penalties: &[f64],
    ) -> Result<Vec<Self>, Failure> {
        assert_eq!(rows.len(), targets.len());
        let mut values = rows.iter().flat_map(AsRef::as_ref).chain(targets);
        if rows.is_empty() || !values.all(|value| value.is_finite()) {
            return Err("a linear fit needs at least one row, and finite values".into());
        }
        let scale = Standardiser::fit(rows);
        let (count, width) = (rows.len(), scale.means.len());
        let standard = rows.iter().flat_map(|row| scale.apply(row.as_ref()));
        let xt = DMatrix::from_vec(width, count, standard.collect());
        let mean = targets.iter().sum::<f64>() / count as f64;
        let y = DVector::from_column_slice(targets).add_scalar(-mean);
        // With more features than rows, the same solution comes from the smaller system.
        let wide = width > count;
        let (gram, right) = match wide {
            true => (xt.transpose() * &xt, y),
            false => (&xt * xt.transpose(), &xt * y),
        };
        let solve = |penalty: &f64| {
            let penalty = penalty.max(LEAST_PENALTY_PER_ROW * count as f64);
            let mut system = gram.clone();
            system.set_diagonal(&gram.diagonal().add_scalar(penalty));
            let solution = system
                .cholesky()
                .ok_or("the linear fit has no solution")?
                .solve(&right);
            let standard = if wide { &xt * solution } else { solution };
            let weights = standard.iter().zip(&scale.deviations).map(|(w, d)| w / d);
            let mut ridge = Self {
                weights: weights.collect(),
                intercept: 0.0,
            };
            ridge.intercept = mean - ridge.predict(&scale.means);
            Ok(ridge)
        };
        penalties.iter().map(solve).collect()
    }

    pub fn predict(&self, row: &[f64]) -> f64 {
        self.intercept
            + self
                .weights
                .iter()
                .zip(row)
                .map(|(w, x)| w * x)
                .sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_is_recovered_whatever_the_units() {
        let rows: Vec<_> = (0..20)
            .map(f64::from)
            .map(|n| [1e4 * n, n.sin() / 1e3, 7.0])
            .collect();
        let targets: Vec<_> = rows
            .iter()
            .map(|x| 2e-4 * x[0] - 3e3 * x[1] + 5.0)
            .collect();
        let ridge = Ridge::fit(&rows, &targets, 0.0).unwrap();
        assert!((ridge.predict(&[1e4, 1e-3, 7.0]) - 4.0).abs() < 1e-6);
    }

    #[test]
    fn more_features_than_rows_shrink_as_the_formula_says() {
        // Three copies of a feature ±1 over two rows: each weight is 2 / (6 + penalty).
        let ridge = Ridge::fit(&[[-1.0; 3], [1.0; 3]], &[0.0, 2.0], 2.0).unwrap();
        assert!(
            ridge
                .weights
                .iter()
                .all(|weight| (weight - 0.25).abs() < 1e-12)
        );
        assert_eq!(ridge.intercept, 1.0);
    }

    #[test]
    fn a_bad_value_is_refused() {
        assert!(Ridge::fit(&[[1.0], [f64::NAN]], &[0.0, 2.0], 1.0).is_err());
    }
}
