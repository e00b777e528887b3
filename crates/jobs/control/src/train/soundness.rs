//! Whether a history shows what the handle does.
//!
//! Under feedback the handle goes down when the target goes up, so a fit may find the controller
//! in place of the plant, with the wrong sign. A loop built on that would run away.

use super::fit::{Cause, Fit};
use super::history::mean_and_sd;
use super::projection::unexplained;
use crate::dot;

/// The evidence asked of the handle: about five and a half standard errors.
pub(super) const SURE: f64 = 30.0;
/// If the target's readings leave less than this share of the handle's moves unexplained, the
/// handle made next to no moves of its own.
const OWN_MOVES: f64 = 0.25;
/// How many readings back a controller is taken to look.
const LOOK_BACK: usize = 12;

/// Whether the handle mostly stands still.
fn is_stepwise(series: &[f64]) -> bool {
    3 * series.windows(2).filter(|pair| pair[0] != pair[1]).count() < series.len()
}

/// The handle, with the dead times that could be told from something else.
pub(super) fn bounded<'a>(handle: &Cause<'a>) -> Cause<'a> {
    let (mean, _) = mean_and_sd(handle.series);
    let swings: Vec<f64> = handle.series.iter().map(|value| value - mean).collect();
    let likeness = |shift: usize| {
        let earlier = &swings[..swings.len() - shift];
        dot(&swings[shift..], earlier) / dot(earlier, earlier)
    };
    // Half a cycle later, a regular wave is its own opposite.
    let is_mirror =
        |shift: &usize| likeness(*shift) < -0.85 && likeness(shift + 1) >= likeness(*shift);
    let longest = *handle.dead_times.end();
    let longest = (2..=longest)
        .find(is_mirror)
        .map_or(longest, |shift| shift * 2 / 3);
    // One that moves in every period may be answering the reading in its own row.
    let shortest = usize::from(!is_stepwise(handle.series));
    Cause {
        is_handle: true,
        dead_times: shortest..=longest.max(shortest),
        ..handle.clone()
    }
}

/// The handle's term is the first.
pub(super) fn check(fit: &Fit<'_>) -> Result<(), String> {
    let own_moves = own_moves(fit);
    if own_moves < OWN_MOVES {
        return Err(format!(
            "it was recorded under feedback: the target's readings explain {:.0}% of the handle's \
             moves, so the sign of the handle's effect is in doubt",
            100.0 * (1.0 - own_moves)
        ));
    }
    let still = vec![0.0; fit.terms[0].cause.series.len()];
    let (best, gain) = (fit.deviance(), fit.coefficients()[1]);
    if answers_the_target(fit, gain) {
        return Err(
            "it looks recorded under feedback: the target goes with the handle's next value \
                    as well as with its past ones, so the sign of the handle's effect is in doubt"
                .into(),
        );
    }
    // A handle that never moves still has its start to settle from.
    let mut without = fit.clone();
    let cause = &mut without.terms[0].cause;
    (cause.series, cause.mean) = (&still, 0.0);
    without.refine();
    let evidence = without.deviance() - best;
    if evidence < SURE {
        return Err(format!(
            "it does not show the handle's effect: the evidence is {:.0}, and {SURE} is needed",
            evidence.max(0.0)
        ));
    }
    let mut opposite = without;
    opposite.terms[0] = fit.terms[0].clone();
    opposite.terms[0].cause.sign = -gain.signum();
    opposite.refine();
    if opposite.coefficients()[1] * gain < 0.0 && opposite.deviance() - best < SURE {
        return Err(
            "the sign of the handle's effect is in doubt: either fits about as well".into(),
        );
    }
    Ok(())
}

/// A controller that sees the target more clearly than the history does makes its handle a better
/// gauge than the readings. Then the handle's next value, which cannot be a cause, fits as well.
fn answers_the_target(fit: &Fit<'_>, gain: f64) -> bool {
    let Cause { series, mean, .. } = fit.terms[0].cause;
    if is_stepwise(series) {
        return false;
    }
    let next = |at: &usize| series[(at + 1).min(series.len() - 1)] - mean;
    let mut reversed = fit.clone();
    reversed.terms[0].response = fit.readings.at.iter().map(next).collect();
    reversed.fit_noise();
    reversed.coefficients()[1] * gain > 0.0 && reversed.deviance() < fit.deviance() + SURE / 5.0
}

/// The share of the handle's moves, beyond what its own past foretells, that the target's readings
/// before them do not explain.
fn own_moves(fit: &Fit<'_>) -> f64 {
    let (handle, at) = (fit.terms[0].cause.series, &fit.readings.at);
    let look_back = LOOK_BACK.min(at.len() / 15).max(2);
    let readings = look_back..at.len() - 1;
    let column = |value: &dyn Fn(usize) -> f64| readings.clone().map(value).collect::<Vec<f64>>();
    let share = |in_its_row: usize| {
        let before = |reading: usize| handle[at[reading].saturating_sub(in_its_row)];
        let moves = column(&|reading| before(reading + 1) - before(reading));
        let mut columns = vec![column(&|_| 1.0)];
        columns.extend((0..look_back).map(|back| column(&|reading| before(reading - back))));
        let unforeseen = unexplained(&moves, &columns);
        let values = &fit.readings.values;
        columns.extend((0..look_back).map(|back| column(&|reading| values[reading - back])));
        let floor = 1e-6 * dot(&moves, &moves);
        (unexplained(&moves, &columns) + floor) / (unforeseen + floor)
    };
    // A handle that acts at once explains the reading in its row, and not the other way round.
    match fit.terms[0].shape.dead_time {
        0 if fit.readings.at.len() * 2 > handle.len() => share(0),
        _ => share(0).min(share(1)),
    }
}
