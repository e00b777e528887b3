//! Weighted least squares in which some unknowns cannot be negative.

use nalgebra::{DMatrix, DVector};

/// Exchanging every offender at once is quick but may go in circles. One at a time always ends.
const BOLD_ROUNDS: usize = 8;

/// One unknown, and what a unit of it adds to each observation from `start` on.
#[derive(Clone, Debug, Default)]
pub struct Term {
    pub start: usize,
    pub values: Vec<f64>,
    pub may_be_negative: bool,
    /// What is known beforehand: a mean and a standard deviation.
    pub prior: Option<(f64, f64)>,
}

impl Term {
    pub fn new(values: Vec<f64>) -> Self {
        Self {
            values,
            ..Self::default()
        }
    }

    /// An unknown of either sign.
    pub fn near(self, mean: f64, deviation: f64) -> Self {
        Self {
            may_be_negative: true,
            ..self.positive_near(mean, deviation)
        }
    }

    pub fn positive_near(self, mean: f64, deviation: f64) -> Self {
        Self {
            prior: Some((mean, deviation)),
            ..self
        }
    }

    pub fn add_to(&self, sum: &mut [f64], amount: f64) {
        for (sum, value) in sum[self.start..].iter_mut().zip(&self.values) {
            *sum += amount * value;
        }
    }

    /// The product with values that begin at observation `start`.
    fn dot(&self, start: usize, values: &[f64]) -> f64 {
        let own = self
            .values
            .get(start.saturating_sub(self.start)..)
            .unwrap_or_default();
        let other = values
            .get(self.start.saturating_sub(start)..)
            .unwrap_or_default();
        own.iter().zip(other).map(|(a, b)| a * b).sum()
    }
}

/// The normal equations.
pub struct Problem {
    gram: DMatrix<f64>,
    moments: DVector<f64>,
    bounded: Vec<bool>,
}

pub struct Solution {
    pub amounts: Vec<f64>,
    /// The variance of the first unknown, which must be one that may be negative.
    pub first_variance: f64,
}

impl Problem {
    /// A weight is the inverse of an observation's variance.
    pub fn new(terms: &[Term], observed: &[f64], weights: &[f64]) -> Self {
        let mut problem = Self {
            gram: DMatrix::zeros(terms.len(), terms.len()),
            moments: DVector::zeros(terms.len()),
            bounded: terms.iter().map(|term| !term.may_be_negative).collect(),
        };
        for (row, term) in terms.iter().enumerate() {
            let pairs = term.values.iter().zip(&weights[term.start..]);
            let weighted = Term {
                start: term.start,
                ..Term::new(pairs.map(|(value, weight)| value * weight).collect())
            };
            problem.moments[row] = weighted.dot(0, observed);
            for (column, other) in terms[..=row].iter().enumerate() {
                let product = weighted.dot(other.start, &other.values);
                problem.gram[(row, column)] = product;
                problem.gram[(column, row)] = product;
            }
            // Keeps a term that is empty, or another's twin, from making the equations singular.
            problem.gram[(row, row)] += 1e-10 * problem.gram[(row, row)] + 1e-30;
            if let Some((mean, deviation)) = term.prior {
                problem.expect(row, &[1.0], mean, deviation);
            }
        }
        problem
    }

    /// Adds the belief that a weighted sum of the unknowns from `first` on is about `mean`.
    pub fn expect(&mut self, first: usize, factors: &[f64], mean: f64, deviation: f64) {
        let weight = deviation.powi(-2);
        for (row, a) in (first..).zip(factors) {
            self.moments[row] += weight * a * mean;
            for (column, b) in (first..).zip(factors) {
                self.gram[(row, column)] += weight * a * b;
            }
        }
    }

    /// Block principal pivoting. `None` if the numbers are beyond floating point.
    pub fn solve(&self) -> Option<Solution> {
        let size = self.bounded.len();
        let mut is_free = vec![true; size];
        for round in 0..BOLD_ROUNDS + 10 * size {
            let free: Vec<usize> = (0..size).filter(|index| is_free[*index]).collect();
            let factors = self
                .gram
                .select_rows(&free)
                .select_columns(&free)
                .cholesky()?;
            let mut amounts = DVector::zeros(size);
            for (index, amount) in free
                .iter()
                .zip(&factors.solve(&self.moments.select_rows(&free)))
            {
                amounts[*index] = *amount;
            }
            let pull = &self.moments - &self.gram * &amounts;
            let offends = |&index: &usize| match is_free[index] {
                true => self.bounded[index] && amounts[index] < 0.0,
                false => pull[index] > 1e-6 * self.gram[(index, index)].sqrt(),
            };
            let offenders: Vec<usize> = (0..size).rev().filter(offends).collect();
            if offenders.is_empty() {
                let first = DVector::from_fn(free.len(), |row, _| f64::from(row == 0));
                return amounts
                    .iter()
                    .all(|amount| amount.is_finite())
                    .then(|| Solution {
                        amounts: amounts.as_slice().into(),
                        first_variance: factors.solve(&first)[0],
                    });
            }
            let exchanged = if round < BOLD_ROUNDS { size } else { 1 };
            for index in offenders.into_iter().take(exchanged) {
                is_free[index] = !is_free[index];
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The plain twin: coordinate descent on the dense columns.
    fn descend(terms: &[Term], observed: &[f64], weights: &[f64]) -> Vec<f64> {
        let (mut amounts, mut residuals) = (vec![0.0; terms.len()], observed.to_vec());
        for _ in 0..2000 {
            for (term, amount) in terms.iter().zip(&mut amounts) {
                let rows = || (term.start..).zip(&term.values);
                let pull: f64 = rows()
                    .map(|(row, v)| weights[row] * v * residuals[row])
                    .sum();
                let stiffness: f64 = rows().map(|(row, v)| weights[row] * v * v).sum();
                let floor = if term.may_be_negative { f64::MIN } else { 0.0 };
                let next = (*amount + pull / stiffness).max(floor);
                term.add_to(&mut residuals, *amount - next);
                *amount = next;
            }
        }
        amounts
    }

    #[test]
    fn pivoting_agrees_with_coordinate_descent() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut draw = |count, from: f64| -> Vec<f64> {
            (0..count).map(|_| random.random_range(from..1.0)).collect()
        };
        for _ in 0..30 {
            let term = |index: usize| Term {
                start: 2 * index,
                may_be_negative: index.is_multiple_of(4),
                ..Term::new(draw(12, -0.3))
            };
            let terms: Vec<Term> = (0..10).map(term).collect();
            let (observed, weights) = (draw(30, -1.0), draw(30, 0.1));
            let solution = Problem::new(&terms, &observed, &weights).solve().unwrap();
            for (fast, plain) in solution
                .amounts
                .iter()
                .zip(descend(&terms, &observed, &weights))
            {
                assert!((fast - plain).abs() < 1e-5, "{fast} against {plain}");
            }
        }
    }
}
