//! Divides an operation into cuts and rests, and gives each its bounds.

use std::ops::Range;

use super::course::Warped;
use super::profile::{Profile, profile};
use super::timing::margin;
use crate::outline::{Bound, Kind, Outline, Step, UNBOUNDED};
use crate::reference::Shape;
use crate::statistics::{extremes, mean, median, quantile, rms, runs};

/// A rest ends above this share of the cuts beside it.
const RESTING: f32 = 0.45;
/// Within one step the load varies by no more than this factor.
const ALIKE: f32 = 1.2;

/// A load in a rest that is this many times the heaviest cut is a change of speed.
const SPIKE: f32 = 1.3;

/// Splits a cut wherever a signal's lower bound has moved much.
fn steps_of(cut: Range<usize>, profiles: &[Profile]) -> Vec<Range<usize>> {
    let mut steps: Vec<Range<usize>> = Vec::new();
    for at in cut {
        let is_alike = |start: usize| {
            profiles.iter().all(|p| match (p.lows[start], p.lows[at]) {
                (Some(first), Some(low)) => low < ALIKE * first && first < ALIKE * low,
                (first, low) => first == low,
            })
        };
        match steps.last_mut().filter(|step| is_alike(step.start)) {
            Some(step) => step.end += 1,
            None => steps.push(at..at + 1),
        }
    }
    steps
}

fn cut_step(range: Range<usize>, profiles: &[Profile], main: usize, slack: f32) -> Step {
    let bound = |profile: &Profile| {
        let lows = profile.lows[range.clone()].iter().flatten();
        let low = lows.copied().reduce(f32::min);
        let (_, peak) = extremes(&profile.peaks[range.clone()]);
        let (_, highest) = extremes(&profile.loads[range.clone()]);
        Bound {
            usual: mean(&profile.loads[range.clone()]),
            highest,
            low: low.unwrap_or(-UNBOUNDED),
            high: low.map_or(UNBOUNDED, |_| {
                (1.9 * highest + 3.0 * profile.levels.noise).max(peak)
            }),
            peak,
        }
    };
    let bounds: Vec<_> = profiles.iter().map(bound).collect();
    let loads = profiles[main].loads.iter().zip(&profiles[main].lows);
    let usual = median(loads.filter_map(|(load, low)| low.map(|_| *load)));
    let fed = (0.25 * usual..2.5 * usual).contains(&bounds[main].usual);
    Step {
        start: range.start as f32,
        end: range.end as f32,
        bounds,
        kind: Kind::Cut { slack, fed },
    }
}

/// `beside` has the cuts before and after it.
fn rest_step(
    range: Range<usize>,
    beside: &[Range<usize>],
    profiles: &[Profile],
    grain: usize,
) -> Step {
    let (mut stir, mut optional) = (0.0f32, false);
    let inner = range.start + (2 * grain).min(range.len())..range.end.saturating_sub(2 * grain);
    let bound = |profile: &Profile| {
        let light = |cut: &Range<usize>| {
            let cutting = cut.clone().filter(|at| profile.lows[*at].is_some());
            Some(quantile(cutting.map(|at| profile.loads[at]), 0.25)).filter(|load| *load > 0.0)
        };
        let lightest = beside.iter().filter_map(light).reduce(f32::min);
        let high = lightest.map_or(UNBOUNDED, |load| RESTING * load);
        // The slopes into the cuts on either side are no stir.
        let is_high = |at: &usize| profile.stirs[*at] > high;
        let from = inner.clone().find(|at| range.start == 0 || !is_high(at));
        let to = (inner.clone()).rfind(|at| range.end == profile.loads.len() || !is_high(at));
        let calm = from.unwrap_or(inner.end)..to.map_or(0, |to| to + 1);
        if let (Some(first), Some(last)) = (calm.clone().find(is_high), calm.clone().rfind(is_high))
        {
            // One stray value cannot outlast the corridor's own patience.
            if calm.filter(is_high).count() > grain {
                stir = stir.max(1.3 * (last + 1 - first) as f32 + 3.0 * grain as f32);
            }
        }
        let low = range.clone().filter(|at| profile.loads[*at] < 0.5 * high);
        optional |= low.count() <= 2 * grain;
        let peak = |end: usize| {
            let (peak, top) = (
                extremes(&profile.peaks[range.start..end]).1,
                profile.levels.top,
            );
            if top > 0.0 && peak > SPIKE * top {
                UNBOUNDED
            } else {
                peak.max(0.0)
            }
        };
        Bound {
            usual: 0.0,
            highest: peak(range.end.min(range.start + 5 * grain + range.len() / 10)),
            low: -UNBOUNDED,
            high,
            peak: peak(range.end),
        }
    };
    Step {
        start: range.start as f32,
        end: range.end as f32,
        bounds: profiles.iter().map(bound).collect(),
        kind: Kind::Rest { stir, optional },
    }
}

/// Its times are left for calibration.
pub fn of(shape: &Shape, examples: &[&Warped], has_tool: bool) -> Outline {
    let (count, grain) = (
        shape.positions(),
        shape.grain.div_ceil(shape.stride * shape.frame),
    );
    let knows_speed = examples.iter().all(|e| e.is_ramping(0).is_some());
    let ramps = |at: usize| {
        let ramping = examples.iter().filter(|e| e.is_ramping(at) == Some(true));
        2 * ramping.count() >= examples.len()
    };
    let ramping: Vec<bool> = (0..count).filter(|_| knows_speed).map(ramps).collect();
    let profile = |signal| profile(shape, examples, signal, (grain, has_tool), &ramping);
    let profiles: Vec<Profile> = (0..shape.means.len()).map(profile).collect();
    let shown = |signal: &usize| profiles[*signal].lows.iter().flatten().count();
    let most = (0..profiles.len())
        .map(|signal| shown(&signal))
        .max()
        .unwrap_or(0);
    let main = (0..profiles.len())
        .find(|signal| 3 * shown(signal) >= 2 * most)
        .unwrap_or(0);
    let is_cutting = |at: usize| profiles.iter().any(|profile| profile.lows[at].is_some());
    let cutting: Vec<bool> = (0..count).map(is_cutting).collect();
    let cuts = runs(&cutting).filter_map(|(cut, cutting)| cutting.then_some(cut));
    let cuts: Vec<_> = cuts.collect();

    let (mut steps, mut since) = (Vec::new(), 0);
    for at in 0..=cuts.len() {
        let until = cuts.get(at).map_or(count, |cut| cut.start);
        let beside = &cuts[at.saturating_sub(1)..cuts.len().min(at + 1)];
        steps.push(rest_step(since..until, beside, &profiles, grain));
        let Some(cut) = cuts.get(at) else { break };
        let stray =
            |e: &&Warped| (e.reaches(cut.end) - e.reaches(cut.start)) as f32 - cut.len() as f32;
        let least = grain as f32 + 0.03 * cut.len() as f32;
        let slack = least + margin(examples.len()) * rms(examples.iter().map(stray));
        let parts = steps_of(cut.clone(), &profiles).into_iter();
        steps.extend(parts.map(|part| cut_step(part, &profiles, main, slack)));
        since = cut.end;
    }
    Outline {
        steps,
        levels: profiles.iter().map(|profile| profile.levels).collect(),
        main,
        grain,
        knows_speed,
        cutting,
        ..Outline::default()
    }
}
