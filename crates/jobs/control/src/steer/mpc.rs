//! Plans the handle's moves over a receding horizon.
//!
//! It minimises the squared error from the first period that a move can reach, plus `move_weight`
//! times the squared moves. It remembers nothing, so it cannot wind up.

use std::ops::RangeInclusive;

use nalgebra::{DMatrix, DVector};
use takt_pipeline::Limits;

use super::qp::Programme;
use crate::model::Response;

/// After this many periods the plan holds the handle still.
const MAX_MOVES: usize = 30;
pub const MAX_HORIZON: usize = 300;

/// What one step starts from.
pub struct Situation<'a> {
    /// The target over the horizon, were the handle to stay where it is.
    pub forecast: &'a [f64],
    pub aim: f64,
    /// The handle's value, as the machine reports it.
    pub present: f64,
    pub limits: Limits,
    /// The values that the guard would admit now.
    pub allowed: RangeInclusive<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub next: f64,
    /// Where the handle is headed.
    pub last: f64,
}

/// A whole plan, period by period.
#[derive(Default)]
pub struct Future {
    /// From now on.
    pub handle: Vec<f64>,
    /// From the period after the dead time, `delay`.
    pub target: Vec<f64>,
    pub delay: usize,
}

pub struct Mpc {
    dead_time: usize,
    gain: f64,
    /// What each move does in each period, for a gain of one.
    effect: DMatrix<f64>,
    programme: Programme,
}

impl Mpc {
    /// Long enough for a move to have shown nearly all its effect.
    pub fn default_horizon(handle: &Response) -> usize {
        ((3.0 * (handle.lag + handle.second_lag)).ceil() as usize).clamp(MAX_MOVES, MAX_HORIZON)
    }

    /// The weight at which error and moves cost alike for swings a quarter as long as the lag or
    /// the dead time. Anything quicker would rest on what the model knows least.
    pub fn default_move_weight(handle: &Response) -> f64 {
        let swing = (handle.lag.max(handle.dead_time as f64 + handle.second_lag) / 4.0).max(1.0);
        (handle.gain * swing).powi(2) / (1.0 + (handle.lag / swing).powi(2))
    }

    /// `None` if the gain, the lag or the weight leave no single best plan.
    pub fn new(handle: &Response, horizon: usize, move_weight: f64) -> Option<Self> {
        let moves = horizon.min(MAX_MOVES);
        let rise: Vec<f64> = handle.rise().take(horizon).collect();
        let effect = DMatrix::from_fn(horizon, moves, |ahead, at| {
            ahead.checked_sub(at).map_or(0.0, |since| rise[since])
        });
        let weight = Some(move_weight / handle.gain.powi(2)).filter(|it| it.is_finite())?;
        let hessian = effect.tr_mul(&effect) + DMatrix::identity(moves, moves) * weight;
        Some(Self {
            dead_time: handle.dead_time,
            gain: handle.gain,
            programme: Programme::new(hessian)?,
            effect,
        })
    }

    pub fn horizon(&self) -> usize {
        self.effect.nrows()
    }

    /// In units of the largest step.
    fn moves(&self, situation: &Situation<'_>) -> Result<Vec<f64>, String> {
        let Limits { min, max, max_step } = situation.limits;
        let (&lowest, &highest) = (situation.allowed.start(), situation.allowed.end());
        let in_steps = |value: f64| (value - situation.present) / max_step;
        let error = |value: &f64| (value - situation.aim) / (self.gain * max_step);
        let errors = DVector::from_iterator(self.horizon(), situation.forecast.iter().map(error));
        let mut bounds = vec![(-1.0, 1.0); self.effect.ncols()];
        bounds[0] = (in_steps(lowest), in_steps(highest));
        bounds.resize(2 * bounds.len() - 1, (in_steps(min), in_steps(max)));
        self.programme.solve(&self.effect.tr_mul(&errors), &bounds)
    }

    pub fn future(&self, situation: &Situation<'_>) -> Result<Future, String> {
        let moves = DVector::from(self.moves(situation)?) * situation.limits.max_step;
        let effects = &self.effect * &moves * self.gain;
        let after = |periods: usize| situation.present + moves.iter().take(periods).sum::<f64>();
        Ok(Future {
            handle: (1..=self.horizon()).map(after).collect(),
            target: (situation.forecast.iter().zip(&effects))
                .map(|(free, effect)| free + effect)
                .collect(),
            delay: self.dead_time,
        })
    }

    pub fn plan(&self, situation: &Situation<'_>) -> Result<Plan, String> {
        let Limits { min, max, max_step } = situation.limits;
        let (&lowest, &highest) = (situation.allowed.start(), situation.allowed.end());
        let moves = self.moves(situation)?;
        let after = |steps: f64| situation.present + max_step * steps;
        Ok(Plan {
            // The solver meets a bound only to within its tolerance.
            next: after(moves[0]).clamp(lowest, highest),
            last: after(moves.iter().sum()).clamp(min, max),
        })
    }
}
