//! The quadratic programme of one step: minimise ½xᵀHx + gᵀx, with bounds on each move and on each
//! sum of the moves so far.
//!
//! Clarabel solves it. A shortcut comes first, which guesses the bounds that bind: its answer is
//! taken only if it meets the optimality conditions, and nearly every step ends there.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultSettings, DefaultSolver, IPSolver, NonnegativeConeT, SolverStatus};
use nalgebra::{DMatrix, DVector};

use crate::dot;

/// How far a bound may be missed. The problem is scaled to a largest move of one.
const SLACK: f64 = 1e-7;
/// Keeps the factor regular when the guessed bounds depend on each other. The multipliers then grow
/// along that dependence, which singles out the bound to let go.
const RIDGE: f64 = 1e-12;

pub(super) struct Programme {
    hessian: DMatrix<f64>,
    /// The bounded quantities: each move, then each sum of two or more.
    rows: DMatrix<f64>,
    /// How the bounded quantities answer the gradient, and a force on one of them.
    to_gradient: DMatrix<f64>,
    to_force: DMatrix<f64>,
}

/// A bound that is guessed to bind.
struct Binding {
    row: usize,
    /// 1 for the upper bound, -1 for the lower.
    side: f64,
}

impl Programme {
    /// `None` unless the Hessian is positive definite.
    pub fn new(hessian: DMatrix<f64>) -> Option<Self> {
        let moves = hessian.nrows();
        let rows = DMatrix::from_fn(2 * moves - 1, moves, |row, column| {
            let counts = if row < moves {
                column == row
            } else {
                column <= row - moves + 1
            };
            f64::from(u8::from(counts))
        });
        let to_gradient = &rows * hessian.clone().cholesky()?.inverse();
        Some(Self {
            to_force: &to_gradient * rows.transpose(),
            to_gradient,
            rows,
            hessian,
        })
    }

    /// The moves. `bounds` has the lowest and highest value of each move, then of each sum.
    pub fn solve(
        &self,
        gradient: &DVector<f64>,
        bounds: &[(f64, f64)],
    ) -> Result<Vec<f64>, String> {
        if !gradient.iter().all(|slope| slope.is_finite()) {
            return Err("the forecast is not finite".into());
        }
        match self.shortcut(gradient, bounds) {
            Some(moves) => Ok(moves),
            None => self.clarabel(gradient, bounds),
        }
    }

    fn shortcut(&self, gradient: &DVector<f64>, bounds: &[(f64, f64)]) -> Option<Vec<f64>> {
        let (rows, moves) = self.rows.shape();
        let free = -(&self.to_gradient * gradient);
        let mut values = free.clone();
        let mut binding: Vec<Binding> = Vec::new();
        let mut factor = Factor::default();
        let mut forces = Vec::new();
        let limit = |row: usize, side: f64| {
            if side > 0.0 {
                bounds[row].1
            } else {
                bounds[row].0
            }
        };
        for _ in 0..3 * rows {
            let pull = |(bound, force): (&Binding, &f64)| bound.side * force;
            let pulls = binding.iter().zip(&forces).map(pull).enumerate();
            if let Some((wrong, _)) = least(pulls).filter(|(_, pull)| *pull < 0.0) {
                binding.remove(wrong);
                factor.truncate(wrong);
            } else {
                values.copy_from(&free);
                for (bound, force) in binding.iter().zip(&forces) {
                    values.axpy(-force, &self.to_force.column(bound.row), 1.0);
                }
                let room =
                    |(value, (low, high)): (&f64, &(f64, f64))| (value - low).min(high - value);
                let (row, room) = least(values.iter().zip(bounds).map(room).enumerate())?;
                if room >= -SLACK {
                    let met =
                        |it: &Binding| (values[it.row] - limit(it.row, it.side)).abs() <= SLACK;
                    return binding
                        .iter()
                        .all(met)
                        .then(|| values.as_slice()[..moves].to_vec());
                }
                let side = (values[row] - bounds[row].1).signum();
                binding.push(Binding { row, side });
            }
            for (index, bound) in binding.iter().enumerate().skip(factor.size) {
                let coupling = |other: &Binding| self.to_force[(other.row, bound.row)];
                factor.append(binding[..=index].iter().map(coupling))?;
            }
            forces.clear();
            forces.extend(
                binding
                    .iter()
                    .map(|it| free[it.row] - limit(it.row, it.side)),
            );
            factor.solve(&mut forces);
        }
        None
    }

    fn clarabel(&self, gradient: &DVector<f64>, bounds: &[(f64, f64)]) -> Result<Vec<f64>, String> {
        let sparse = |rows: &[Vec<f64>]| CscMatrix::from(rows.iter().map(|row| row.iter()));
        let signed = |matrix: &DMatrix<f64>, sign: f64| -> Vec<Vec<f64>> {
            let rows = matrix.row_iter();
            rows.map(|row| row.iter().map(|it| sign * it).collect())
                .collect()
        };
        let highest = bounds.iter().map(|(_, high)| *high);
        let limits: Vec<f64> = highest.chain(bounds.iter().map(|(low, _)| -low)).collect();
        let settings = DefaultSettings {
            verbose: false,
            ..DefaultSettings::default()
        };
        let mut solver = DefaultSolver::new(
            &sparse(&signed(&self.hessian.upper_triangle(), 1.0)),
            gradient.as_slice(),
            &sparse(&[signed(&self.rows, 1.0), signed(&self.rows, -1.0)].concat()),
            &limits,
            &[NonnegativeConeT(limits.len())],
            settings,
        )
        .map_err(|error| error.to_string())?;
        solver.solve();
        match solver.solution.status {
            SolverStatus::Solved | SolverStatus::AlmostSolved => Ok(solver.solution.x),
            status => Err(status.to_string()),
        }
    }
}

fn least(values: impl Iterator<Item = (usize, f64)>) -> Option<(usize, f64)> {
    values.reduce(|least, other| if other.1 < least.1 { other } else { least })
}

/// A Cholesky factor that grows by rows.
#[derive(Default)]
struct Factor {
    size: usize,
    /// The lower triangle, row after row.
    lower: Vec<f64>,
}

impl Factor {
    fn row(lower: &[f64], index: usize) -> (&[f64], f64) {
        let start = index * (index + 1) / 2;
        (&lower[start..start + index], lower[start + index])
    }

    fn truncate(&mut self, size: usize) {
        self.size = size;
        self.lower.truncate(size * (size + 1) / 2);
    }

    fn append(&mut self, row: impl Iterator<Item = f64>) -> Option<()> {
        let start = self.lower.len();
        self.lower.extend(row);
        let (lower, new) = self.lower.split_at_mut(start);
        let (diagonal, new) = new.split_last_mut()?;
        Self::forward(lower, new);
        *diagonal = (*diagonal * (1.0 + RIDGE) - dot(new, new)).sqrt();
        self.size += 1;
        (*diagonal > 0.0).then_some(())
    }

    fn forward(lower: &[f64], values: &mut [f64]) {
        for index in 0..values.len() {
            let (row, diagonal) = Self::row(lower, index);
            values[index] = (values[index] - dot(row, values)) / diagonal;
        }
    }

    fn solve(&self, values: &mut [f64]) {
        Self::forward(&self.lower, values);
        for index in (0..values.len()).rev() {
            let (row, diagonal) = Self::row(&self.lower, index);
            let solved = values[index] / diagonal;
            values[index] = solved;
            for (value, entry) in values.iter_mut().zip(row) {
                *value -= entry * solved;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_shortcut_agrees_with_clarabel_and_seldom_gives_up() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut gave_up = 0;
        for _ in 0..200 {
            let moves = rng.random_range(1..=20);
            let memory: f64 = rng.random_range(0.0..0.97);
            let effect = DMatrix::from_fn(30, moves, |ahead, at| {
                1.0 - memory.powi((ahead + 1).saturating_sub(at) as i32)
            });
            let weight = DMatrix::identity(moves, moves) * rng.random_range(0.05..10.0);
            let programme = Programme::new(effect.tr_mul(&effect) + weight).unwrap();
            let (now, later) = (rng.random_range(-9.0..9.0), rng.random_range(-9.0..9.0));
            let error = DVector::from_fn(30, |ahead, _| if ahead < 8 { now } else { later });
            let room = (rng.random_range(-8.0..0.0), rng.random_range(0.0..8.0));
            let mut bounds = vec![(-1.0, 1.0); moves];
            bounds[0] = (f64::max(room.0, -1.0), f64::min(room.1, 1.0));
            bounds.resize(2 * moves - 1, room);

            let gradient = effect.tr_mul(&error);
            let plain = programme.clarabel(&gradient, &bounds).unwrap();
            let Some(quick) = programme.shortcut(&gradient, &bounds) else {
                gave_up += 1;
                continue;
            };
            let cost = |moves: &[f64]| {
                let moves = DVector::from_column_slice(moves);
                moves.dot(&(&programme.hessian * &moves / 2.0 + &gradient))
            };
            assert!(cost(&quick) <= cost(&plain) + 1e-4);
            let alike = quick.iter().zip(&plain).all(|(a, b)| (a - b).abs() < 0.02);
            assert!(alike, "{quick:?} {plain:?}");
        }
        assert!(gave_up <= 4, "{gave_up}");
    }

    #[test]
    fn bounds_that_contradict_each_other_are_a_failure() {
        let programme = Programme::new(DMatrix::identity(2, 2)).unwrap();
        let bounds = [(-1.0, 1.0), (-1.0, 1.0), (5.0, 6.0)];
        let failure = programme.solve(&DVector::zeros(2), &bounds).unwrap_err();
        assert!(failure.contains("Infeasible"), "{failure}");
    }
}
