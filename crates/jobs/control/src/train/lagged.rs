//! Ridge regression on the inputs' recent values.
//!
//! The tags, the reach, the penalty and the target's scale are chosen by their error on later
//! stretches of the history than they were fitted on.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::fit::descend;
use super::history::{History, mean_and_sd};
use crate::model::{Lagged, PAST_READINGS, Scale, Weights};

/// Up to here each lag has its own weight. Beyond, spans of lags share one.
const SINGLE_LAGS: usize = 32;
const SPAN_ENDS: [usize; 6] = [36, 42, 50, 64, 90, 128];
/// The reaches that are tried, in spans.
const REACHES: [usize; 7] = [2, 4, 8, 16, 32, 35, 38];
const STRETCHES: usize = 7;
/// The first stretch that is predicted.
const FIRST_JUDGED: usize = 3;
const MAX_ROWS: usize = 20_000;
/// The past readings are scaled up by this, so that the penalty all but spares them.
const PAST_FAVOUR: f64 = 30.0;
/// Where a logarithm's floor is tried, in widths of the target's range below it.
const FLOORS: [f64; 2] = [0.5, 0.25];

fn span(index: usize) -> Range<usize> {
    let end = |index: usize| {
        index
            .checked_sub(SINGLE_LAGS)
            .map_or(index + 1, |it| SPAN_ENDS[it])
    };
    index.checked_sub(1).map_or(0, end)..end(index)
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Choice {
    /// How many of the ranked inputs.
    inputs: usize,
    /// A place in `REACHES`.
    reach: usize,
    penalty: f64,
}

struct Stretch {
    /// The constant, the past readings, then each input's spans.
    features: DMatrix<f64>,
    target: Vec<f64>,
    /// The weighted products of features, and of features and target, up to this stretch's end.
    gram: DMatrix<f64>,
    moment: DVector<f64>,
}

struct Design {
    scale: Scale,
    /// The mean and standard deviation of the target on that scale.
    standard: (f64, f64),
    past: usize,
    spans: usize,
    stretches: Vec<Stretch>,
}

impl Design {
    fn new(history: &History, inputs: &[usize], delay: Option<usize>, scale: Scale) -> Self {
        let spans = REACHES
            .into_iter()
            .rfind(|it| 8 * span(it - 1).end <= history.len());
        let (spans, past) = (
            spans.unwrap_or(REACHES[0]),
            delay.map_or(0, |_| PAST_READINGS),
        );
        let mut at = history.read_in(delay.unwrap_or(0)..history.len());
        at = at
            .iter()
            .copied()
            .step_by(at.len().div_ceil(MAX_ROWS).max(1))
            .collect();
        let scaled: Vec<f64> = at.iter().map(|at| scale.of(history.target[*at])).collect();
        let (mean, sd) = mean_and_sd(&scaled);
        let sd = sd.max(f64::EPSILON * history.target_seen.sd);
        let mut newest = 0.0;
        let hold = |value: &f64| {
            newest = if value.is_nan() {
                newest
            } else {
                (scale.of(*value) - mean) / sd
            };
            newest
        };
        let held: Vec<f64> = history.target.iter().map(hold).collect();
        let feature = |at: usize, column: usize| match (column.checked_sub(1 + past), delay) {
            (Some(column), _) => {
                let (series, lags) = (history.series(inputs[column / spans]), span(column % spans));
                let sum: f64 = lags
                    .clone()
                    .map(|lag| series.values[history.back(at, lag)])
                    .sum();
                series.seen.standard(sum / lags.len() as f64) * (lags.len() as f64).sqrt()
            }
            (None, Some(delay)) if column > 0 => {
                PAST_FAVOUR * held[at.saturating_sub(delay + column - 1)]
            }
            _ => 1.0,
        };
        let columns = 1 + past + inputs.len() * spans;
        let (mut gram, mut moment) = (DMatrix::zeros(columns, columns), DVector::zeros(columns));
        let stretch = |index: usize| {
            let at = &at[index * at.len() / STRETCHES..(index + 1) * at.len() / STRETCHES];
            let features =
                DMatrix::from_fn(at.len(), columns, |row, column| feature(at[row], column));
            let target: Vec<f64> = at.iter().map(|at| history.target[*at]).collect();
            // An error in a logarithm costs more where the target is high.
            let mut weighted = features.transpose();
            if let Scale::Logarithm { floor, .. } = scale {
                for (mut row, value) in weighted.column_iter_mut().zip(&target) {
                    row *= (value - floor) / (history.target_seen.mean - floor);
                }
            }
            gram += &weighted * &features;
            moment += &weighted * DVector::from_iterator(at.len(), at.iter().map(|at| held[*at]));
            Stretch {
                features,
                target,
                gram: gram.clone(),
                moment: moment.clone(),
            }
        };
        Self {
            stretches: (0..STRETCHES).map(stretch).collect(),
            scale,
            standard: (mean, sd),
            past,
            spans,
        }
    }

    /// The weight of every feature, from the history up to the end of a stretch.
    fn solve(&self, choice: Choice, until: &Stretch) -> DVector<f64> {
        let reach = REACHES[choice.reach].min(self.spans);
        let of_input =
            |input| (0..reach).map(move |span| 1 + self.past + input * self.spans + span);
        let used: Vec<usize> = (0..=self.past)
            .chain((0..choice.inputs).flat_map(of_input))
            .collect();
        let penalty = choice.penalty * until.gram[(0, 0)];
        let gram = DMatrix::from_fn(used.len(), used.len(), |row, column| {
            let penalised = row == column && row > 0;
            until.gram[(used[row], used[column])] + if penalised { penalty } else { 0.0 }
        });
        let mut weights = DVector::zeros(until.moment.len());
        if let Some(factor) = gram.cholesky() {
            let solved = factor.solve(&until.moment.select_rows(&used));
            used.iter()
                .zip(&solved)
                .for_each(|(column, weight)| weights[*column] = *weight);
        }
        weights
    }

    /// The logarithm of the error, and a little for each input and each step of reach.
    fn cost(&self, choice: Choice) -> f64 {
        let (mean, sd) = self.standard;
        let squares = |pair: &[Stretch]| {
            let predicted = &pair[1].features * self.solve(choice, &pair[0]);
            let error =
                |(it, truth): (&f64, &f64)| (self.scale.back(mean + sd * it) - truth).powi(2);
            predicted
                .iter()
                .zip(&pair[1].target)
                .map(error)
                .sum::<f64>()
        };
        let squares: f64 = self.stretches[FIRST_JUDGED - 1..]
            .windows(2)
            .map(squares)
            .sum();
        squares.ln() / 2.0 + 0.002 * (choice.inputs + choice.reach) as f64
    }

    fn choose(&self, start: Choice, counts: &[usize]) -> (f64, Choice) {
        let moves = |&it: &Choice, step: f64| {
            let penalties = [it.penalty * step, it.penalty / step].map(|it| it.clamp(1e-6, 1e3));
            let reaches = [
                it.reach.saturating_sub(1),
                (it.reach + 1).min(REACHES.len() - 1),
            ];
            let mut moves = penalties.map(|penalty| Choice { penalty, ..it }).to_vec();
            moves.extend(reaches.map(|reach| Choice { reach, ..it }));
            moves.extend(counts.iter().map(|&inputs| Choice { inputs, ..it }));
            moves.retain(|other| *other != it);
            moves
        };
        let best = descend(start, &[10.0, 3.0], moves, |it| self.cost(*it), 0.001);
        (self.cost(best), best)
    }

    fn weights(&self, choice: Choice) -> Weights {
        let (mean, sd) = self.standard;
        let solved = self.solve(choice, &self.stretches[STRETCHES - 1]);
        let past: Vec<f64> = (1..=self.past).map(|it| PAST_FAVOUR * solved[it]).collect();
        let lags = (0..REACHES[choice.reach].min(self.spans)).flat_map(|index| {
            let weight = |input| sd * solved[1 + self.past + input * self.spans + index];
            let shared = (span(index).len() as f64).sqrt();
            let weights: Vec<f64> = (0..choice.inputs).map(|it| weight(it) / shared).collect();
            vec![weights; span(index).len()]
        });
        Weights {
            constant: mean + sd * solved[0] - mean * past.iter().sum::<f64>(),
            lags: lags.collect(),
            past,
        }
    }
}

/// Fits on the first of the `ranked` inputs, of which `convincing` have shown that they matter.
/// Gives the model, and how many it uses.
pub(super) fn fit(
    history: &History,
    ranked: &[usize],
    convincing: usize,
    delay: Option<usize>,
) -> (Lagged, usize) {
    let seen = history.target_seen;
    let logarithm = |below: f64| Scale::Logarithm {
        floor: seen.widened(below).0,
        low: seen.low,
        high: seen.high,
    };
    let leans_low = seen.mean - seen.low < 0.4 * (seen.high - seen.low);
    let convincing = convincing.clamp(1, ranked.len());
    let counts = [
        convincing.div_ceil(2),
        convincing,
        ranked.len().min(convincing + 2),
        ranked.len(),
    ];
    let start = Choice {
        inputs: convincing,
        reach: 4,
        penalty: 0.1,
    };
    let mut design = Design::new(history, ranked, delay, Scale::Plain);
    let (mut cost, mut choice) = design.choose(start, &counts);
    for scale in FLOORS.map(logarithm).into_iter().filter(|_| leans_low) {
        let other = Design::new(history, ranked, delay, scale);
        let (its_cost, its_choice) = other.choose(choice, &counts);
        // The more it bends, the worse it does outside the range, so it must gain clearly within.
        if its_cost > cost - 0.03 {
            break;
        }
        (design, cost, choice) = (other, its_cost, its_choice);
    }
    let (scale, best) = (design.scale, design.weights(choice));
    let (alone, aided) = match delay {
        None => (best, None),
        Some(_) => {
            let alone = Design::new(history, &ranked[..choice.inputs], None, scale);
            (alone.weights(alone.choose(choice, &[]).1), Some(best))
        }
    };
    (
        Lagged {
            scale,
            alone,
            aided,
        },
        choice.inputs,
    )
}
