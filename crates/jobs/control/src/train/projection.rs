//! Least squares, by Gram-Schmidt.

use crate::dot;

/// A least-squares fit, kept as an orthonormal basis so that a further column is quickly tried.
pub(super) struct Projection {
    basis: Vec<Vec<f64>>,
    /// Each column's coordinates in the basis.
    triangle: Vec<Vec<f64>>,
    coordinates: Vec<f64>,
    pub residual: Vec<f64>,
}

impl Projection {
    pub fn new(values: Vec<f64>, columns: impl Iterator<Item = Vec<f64>>) -> Self {
        let mut fit = Self {
            basis: Vec::new(),
            triangle: Vec::new(),
            coordinates: Vec::new(),
            residual: values,
        };
        for mut column in columns {
            let along = fit.orthonormalise(&mut column);
            fit.coordinates.push(remove(&column, &mut fit.residual));
            fit.triangle.push(along);
            fit.basis.push(column);
        }
        fit
    }

    pub fn coefficients(&self) -> Vec<f64> {
        let mut solved = self.coordinates.clone();
        for (index, along) in self.triangle.iter().enumerate().rev() {
            solved[index] /= along[index];
            for earlier in 0..index {
                solved[earlier] -= along[earlier] * solved[index];
            }
        }
        solved
    }

    /// By how much a further column would lower the sum of squares, together with its companion.
    pub fn worth(&self, column: &[f64], companion: Option<Vec<f64>>, sign: f64) -> f64 {
        let whole = dot(column, column);
        let mut known: f64 = self.basis.iter().map(|it| dot(it, column).powi(2)).sum();
        let (mut product, mut besides) = (dot(column, &self.residual), 0.0);
        if let Some(mut companion) = companion {
            self.orthonormalise(&mut companion);
            let (shared, own) = (dot(&companion, column), dot(&companion, &self.residual));
            (known, product, besides) =
                (known + shared * shared, product - shared * own, own * own);
        }
        besides + worth(product, (whole - known).max(1e-9 * whole), sign)
    }

    /// Leaves the unit vector that a column adds to the basis, and gives the column's coordinates.
    fn orthonormalise(&self, column: &mut [f64]) -> Vec<f64> {
        let whole = dot(column, column);
        let mut along: Vec<f64> = self.basis.iter().map(|it| remove(it, column)).collect();
        let length = Some(dot(column, column)).filter(|left| *left > 1e-12 * whole);
        // A column that adds nothing gets the coefficient zero.
        let length = length.map_or(f64::INFINITY, f64::sqrt);
        column.iter_mut().for_each(|value| *value /= length);
        along.push(length);
        along
    }
}

/// What a column with this product with the residual, and these squares, takes from its squares.
pub(super) fn worth(product: f64, squares: f64, sign: f64) -> f64 {
    if product * sign < 0.0 || squares <= 0.0 {
        return 0.0;
    }
    product * product / squares
}

/// Takes a unit vector's part out of a column, and gives its size.
fn remove(unit: &[f64], column: &mut [f64]) -> f64 {
    let along = dot(unit, column);
    for (value, unit) in column.iter_mut().zip(unit) {
        *value -= along * unit;
    }
    along
}

/// The sum of squares that plain least squares leaves.
pub(super) fn unexplained(values: &[f64], columns: &[Vec<f64>]) -> f64 {
    let residual = Projection::new(values.to_vec(), columns.iter().cloned()).residual;
    dot(&residual, &residual)
}
