//! Ranks the tags, selects those that matter, and finds the gain, lag and dead time of each.

use super::fit::{Cause, Fit, Readings};
use super::history::{History, mean_and_sd};
use super::noise::best_average;
use super::soundness;
use crate::model::{Process, Response};

/// The most inputs that a model takes.
pub const MAX_INPUTS: usize = 12;
/// A longer way must be given as a transport delay.
pub const MAX_DEAD_TIME: usize = 150;
/// What happened before a break is not known, so the readings just after it are left out.
const AFTER_A_BREAK: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Selected,
    Idle,
    /// The handle moves it, so it is no disturbance.
    Follower,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rank {
    pub input: usize,
    pub evidence: f64,
    pub standing: Standing,
}

pub(super) struct Identified {
    /// Every input that varies: the selected ones first, each group by its evidence.
    pub ranking: Vec<Rank>,
    /// The inputs of the process, with the handle first.
    pub inputs: Vec<usize>,
    pub process: Process,
    /// Why the handle's response is not to be trusted.
    pub doubt: Option<String>,
}

/// With `manipulated`, the first input is the handle.
pub(super) fn identify(history: &History, manipulated: bool) -> Identified {
    let mut at = history.read_in(0..history.len());
    let settled = |at: &usize| history.since_start[*at] >= AFTER_A_BREAK.min(*at);
    if 2 * at.iter().filter(|at| settled(at)).count() > at.len() {
        at.retain(settled);
    }
    let readings = Readings::new(at, &history.target, &history.since_start);
    let dead_times = 0..=MAX_DEAD_TIME.min(history.len() / 10);
    let cause = |input: usize| {
        let series = history.inputs[input].as_ref()?;
        Some(Cause {
            input,
            series: &series.values,
            mean: series.seen.mean,
            dead_times: dead_times.clone(),
            sign: 0.0,
            is_handle: false,
        })
    };
    let mut waiting: Vec<Cause<'_>> = (0..history.inputs.len()).filter_map(cause).collect();
    let handle = manipulated.then(|| waiting.remove(0));
    // Chance alone reaches this in about one history of twenty, however many tags it has.
    let convincing = 2.0 * ((waiting.len() + 1) as f64 * 50.0).ln() + 6.0;

    let mut fit = Fit::new(&readings);
    if let Some(handle) = &handle {
        add(&mut fit, &soundness::bounded(handle));
        fit.refine();
    }
    let mut ranking = Vec::new();
    let mut rank = |cause: &Cause<'_>, evidence, standing| {
        ranking.push(Rank {
            input: cause.input,
            evidence,
            standing,
        });
    };
    loop {
        let probe = fit.probe();
        let mut scanned: Vec<_> = waiting.drain(..).map(|it| (probe.scan(&it), it)).collect();
        scanned.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
        let (before, mut idle) = (fit.terms.len(), Vec::new());
        for ((rough, ..), cause) in scanned {
            let mut wider = fit.clone();
            let promising = rough > convincing / 2.0;
            let evidence =
                (promising && fit.terms.len() < MAX_INPUTS).then(|| add(&mut wider, &cause));
            match (evidence, &handle) {
                (Some(evidence), Some(handle))
                    if evidence > convincing && follows(&cause, handle, history) =>
                {
                    rank(&cause, evidence, Standing::Follower);
                }
                (Some(evidence), _) if evidence > convincing => {
                    fit = wider;
                    fit.fit_noise();
                }
                _ => idle.push((evidence.unwrap_or(rough), cause)),
            }
        }
        if fit.terms.len() == before {
            idle.iter()
                .for_each(|(evidence, cause)| rank(cause, *evidence, Standing::Idle));
            break;
        }
        waiting.extend(idle.into_iter().map(|(_, cause)| cause));
        fit.refine();
    }
    // A tag may have stood in for one that was found later.
    let evidence = loop {
        let evidence = fit.refine();
        let others = evidence.iter().enumerate().skip(usize::from(manipulated));
        match others.min_by(|a, b| a.1.total_cmp(b.1)) {
            Some((weakest, &least)) if least < convincing => {
                rank(&fit.terms.remove(weakest).cause, least, Standing::Idle);
            }
            _ => break evidence,
        }
    };
    for (term, evidence) in fit.terms.iter().zip(evidence) {
        rank(&term.cause, evidence, Standing::Selected);
    }
    let order = |rank: &Rank| rank.standing != Standing::Selected;
    ranking.sort_by(|a, b| {
        order(a)
            .cmp(&order(b))
            .then(b.evidence.total_cmp(&a.evidence))
    });
    Identified {
        ranking,
        inputs: fit.terms.iter().map(|it| it.cause.input).collect(),
        process: describe(&fit),
        doubt: handle.and_then(|_| soundness::check(&fit).err()),
    }
}

fn add<'a>(fit: &mut Fit<'a>, cause: &Cause<'a>) -> f64 {
    let probe = fit.probe();
    let (evidence, term) = probe.polish(cause, &[probe.scan(cause).1]);
    fit.terms.push(term);
    evidence
}

/// A tag that the handle moves, such as the measured weight, would take the credit for its effect.
fn follows(tag: &Cause<'_>, handle: &Cause<'_>, history: &History) -> bool {
    let every = history.series(tag.input).seen.every as usize;
    let is_new = |at: &usize| every == 1 || tag.series[*at] != tag.series[at - 1];
    let at: Vec<usize> = (1..history.len()).filter(is_new).collect();
    if at.len() < 10 {
        return false;
    }
    let readings = Readings::new(at, tag.series, &history.since_start);
    let mut fit = Fit::new(&readings);
    let alone = fit.deviance();
    add(&mut fit, handle);
    fit.fit_noise();
    let moved = fit.coefficients()[1].abs() * mean_and_sd(&fit.terms[0].response).1;
    alone - fit.deviance() > soundness::SURE && moved > 0.15 * mean_and_sd(tag.series).1
}

fn describe(fit: &Fit<'_>) -> Process {
    let coefficients = fit.coefficients();
    let round_trip = fit
        .terms
        .first()
        .map_or(1, |handle| handle.shape.dead_time + 1);
    let mut residuals: Vec<f64> = fit
        .readings
        .values
        .iter()
        .map(|it| it - coefficients[0])
        .collect();
    for (column, coefficient) in fit.columns().zip(&coefficients[1..]) {
        for (residual, value) in residuals.iter_mut().zip(column) {
            *residual -= coefficient * value;
        }
    }
    let mut responses = Vec::new();
    for (term, &gain) in fit.terms.iter().zip(&coefficients[1..]) {
        let periods: Vec<usize> = (0..term.cause.series.len()).collect();
        let ahead = round_trip.saturating_sub(term.shape.dead_time).max(1);
        responses.push(Response {
            gain,
            // The handle is expected to stay just where it is.
            smoothing: match responses.len() {
                0 => 0.0,
                _ => best_average(&periods, term.cause.series, ahead).0,
            },
            ..term.shape
        });
    }
    let (drift_memory, noise) = best_average(&fit.readings.at, &residuals, round_trip);
    Process {
        level: coefficients[0],
        responses,
        drift_memory,
        noise,
    }
}
