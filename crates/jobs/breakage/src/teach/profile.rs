//! Finds in one signal's mean load the level in air, and where a cut can be relied on to show.

use std::ops::Range;

use takt_wire::time;

use super::course::Warped;
use crate::outline::Levels;
use crate::reference::Shape;
use crate::statistics::{extremes, median, moving, quantile, rms, runs, smoothed};

/// A cut has gone when less than this share of it is left.
const LEFT: f32 = 0.5;
/// A lower bound lies at least this many standard deviations under the mean.
const DEVIATIONS: f32 = 4.0;
/// A load lighter than these shares of the heaviest cut and of the load in air is no cut.
const LIGHTEST: (f32, f32) = (0.12, 0.25);
/// A load that lasts fewer values than this, less one at each end, may be a change of speed: where
/// those are told, where not, and where values are coarse.
const BRIEF: (usize, usize, usize) = (1, 2, 4);
/// A change of speed that is not told takes less than this time, and this many times a cut's load.
const SPIKE_NS: i64 = 800 * time::MILLISECOND;
const SPIKE: f32 = 2.0;
/// Where values come more slowly, a change of speed may fall between two of them.
const TOLD_NS: i64 = 60 * time::MILLISECOND;

/// One signal of the operation, in magnitudes above the load in air.
pub struct Profile {
    pub levels: Levels,
    pub loads: Vec<f32>,
    /// The lower bound at each position in a cut.
    pub lows: Vec<Option<f32>>,
    /// The most that any example had: apart from the changes of speed that are told, and in all
    /// that can be judged.
    pub stirs: Vec<f32>,
    pub peaks: Vec<f32>,
}

/// Where a load at the very start, and far above all that follows, is the spindle's run-up.
fn run_up(loads: &[f32], grain: usize) -> Range<usize> {
    let count = loads.len();
    let (_, peak) = extremes(&loads[..(count * 3).div_ceil(10)]);
    let start = loads
        .iter()
        .position(|load| *load > 0.6 * peak)
        .unwrap_or(0);
    let length = loads[start..]
        .iter()
        .take_while(|load| **load > 0.6 * peak)
        .count();
    let end = start + length + length / 4 + 2 * grain;
    let Some(after) = loads
        .get(end..count * 17 / 20)
        .filter(|after| !after.is_empty())
    else {
        return 0..0;
    };
    let (low, high) = extremes(after);
    let from_rest = start <= 3 * grain || loads[0] < 0.5 * low;
    let is_early = start <= count * 3 / 20 + 3 && end <= count * 2 / 5;
    match is_early && peak > 1.5 * high && (from_rest || high > 1.5 * low) {
        true => 0..end,
        false => 0..0,
    }
}

/// Marks what is brief and far above every load that lasts, as a tap's reversal is.
fn mark_spikes(loads: &[f32], reach: usize, grain: usize, passing: &mut [bool]) {
    let (_, lasting) = extremes(&moving(loads, reach, |near| extremes(near).0));
    let turning = quantile(
        loads.iter().copied().filter(|it| *it > 0.02 * lasting),
        0.05,
    );
    if lasting > 1.5 * turning {
        let near = moving(loads, grain, |near| extremes(near).1);
        (passing.iter_mut().zip(near)).for_each(|(passing, it)| *passing |= it > SPIKE * lasting);
    }
}

/// Where the spindle is not at its working speed. `ramping` tells of the first spindle, if of any.
fn passing(
    loads: &[f32],
    ramping: &[bool],
    signal: usize,
    (grain, has_tool): (usize, bool),
    spike_frames: usize,
) -> Vec<bool> {
    let mut passing = ramping.to_vec();
    passing.resize(loads.len(), false);
    if has_tool && (ramping.is_empty() || signal > 0) {
        passing[run_up(loads, grain)].fill(true);
        let backwards: Vec<f32> = loads.iter().rev().copied().collect();
        passing[loads.len() - run_up(&backwards, grain).end..].fill(true);
        mark_spikes(loads, spike_frames / 2, grain, &mut passing);
    }
    // Until it has run up, it stands or turns at the speed of the tool before.
    let steady = |range: Range<usize>| {
        let loads: Vec<f32> = range
            .filter(|at| !passing[*at])
            .map(|at| loads[at])
            .collect();
        moving(&loads, grain, |near| median(near.iter().copied()))
    };
    let is_run_up = |end: &usize| {
        let before = quantile(steady(0..*end), 0.75);
        let (air, after) = extremes(&steady(*end..loads.len()));
        // A tool begins in air, so a load that has not risen since is no cut.
        let at_first = if has_tool { 1.2 * loads[0] } else { 0.0 };
        2 * end < loads.len()
            && before
                <= (0.5 * after)
                    .max(2.0 * air)
                    .min(0.9 * after)
                    .max(at_first.min(after))
    };
    let ends = runs(&passing).filter_map(|(run, passing)| passing.then_some(run.end));
    let end = ends.filter(is_run_up).last().unwrap_or(0);
    passing[..end].fill(true);
    passing
}

/// Whether a signal turns both ways, as the current of an axis does. Its size then tells of no cut.
fn reverses(means: &[f32]) -> bool {
    let [low, high] = [0.1, 0.9].map(|share| quantile(means.iter().copied(), share));
    high.min(-low) > 0.2 * high.max(-low)
}

/// The load of the spindle turning in air, which need not be the lowest.
fn air(loads: &[f32], off: f32, has_tool: bool, has_run_up: bool) -> f32 {
    let (floor, top) = extremes(loads);
    let first = loads.iter().position(|load| *load > off).unwrap_or(0);
    let last = loads.iter().rposition(|load| *load > off).unwrap_or(0);
    let turning = &loads[first..=last];
    let stops = turning.len() < loads.len();
    let low = |half: &[f32]| {
        quantile(
            half.iter().copied(),
            (3.5 / half.len() as f32).clamp(0.03, 0.08),
        )
    };
    let (before, after) = turning.split_at(turning.len() / 2);
    let (lower, higher) = extremes(&[low(before), low(after)]);
    match () {
        () if lower < 0.35 * top || higher < 0.8 * top => lower,
        () if lower < 0.7 * top => floor,
        // With no tool to tell of a start in air, a steady load may be one long cut.
        () if !has_tool => {
            if stops {
                floor
            } else {
                0.0
            }
        }
        () if stops && !has_run_up => floor,
        () => median(turning.iter().copied()),
    }
}

/// The lowest load between the run-up and the next change of speed. The run-up is told to be over
/// only late, so a tool that meets the part soon may leave no other sign of the load in air.
fn valley(loads: &[f32], passing: &[bool], off: f32) -> Option<f32> {
    let mut spells = runs(passing);
    let (run_up, _) = spells.next().filter(|(_, passing)| *passing)?;
    let peak = run_up.max_by(|a, b| loads[*a].total_cmp(&loads[*b]))?;
    let pairs = loads[peak..spells.next()?.0.end].array_windows();
    let turning = pairs.filter(|[a, b]| a.min(*b) > off);
    turning.map(|[a, b]| a.midpoint(*b)).reduce(f32::min)
}

/// The highest load at each position. With `told`, changes of speed are left out, and so many
/// frames beside them.
fn peaks(examples: &[&Warped], signal: usize, air: f32, told: Option<usize>) -> Vec<f32> {
    let mut peaks = Vec::new();
    for example in examples {
        let load = |(at, value): (usize, &f32)| match example.is_ramping(at) {
            Some(true) if told.is_some() => 0.0,
            _ => value.abs() - air,
        };
        let loads: Vec<f32> = example.values[signal]
            .iter()
            .enumerate()
            .map(load)
            .collect();
        let loads = moving(&loads, told.unwrap_or(0), |near| extremes(near).0);
        peaks.resize(peaks.len().max(loads.len()), 0.0f32);
        (peaks.iter_mut().zip(loads)).for_each(|(peak, load)| *peak = peak.max(load));
    }
    peaks
}

pub fn profile(
    shape: &Shape,
    examples: &[&Warped],
    signal: usize,
    (grain, has_tool): (usize, bool),
    ramping: &[bool],
) -> Profile {
    let (means, quantum) = (&shape.means[signal], shape.scales[signal].quantum);
    let positions = 0..means.len();
    let jitter = |at: usize| {
        let change = |example: &&Warped| {
            let values = &example.values[signal];
            Some(values.get(at + grain)? - values[at] - (means[at + grain] - means[at]))
        };
        rms(examples.iter().filter_map(change)) / 2f32.sqrt()
    };
    let jitters: Vec<f32> = positions.clone().map(jitter).collect();
    let noise = quantile(jitters.iter().copied(), 0.3).max(quantum / 3.0);

    let magnitudes: Vec<f32> = means.iter().map(|mean| mean.abs()).collect();
    let passing = passing(
        &magnitudes,
        ramping,
        signal,
        (grain, has_tool),
        shape.frames(SPIKE_NS) as usize,
    );
    let steady = magnitudes
        .iter()
        .zip(&passing)
        .filter(|(_, passing)| !**passing);
    let steady: Vec<f32> = steady.map(|(load, _)| *load).collect();
    let off = (2.0 * noise).max(0.005 * extremes(&magnitudes).1);
    // Spikes are left out first, or they would pass for the cut.
    let reach = if steady.len() < 60 * grain {
        grain
    } else {
        2 * grain
    };
    let held = moving(&steady, reach, |near| median(near.iter().copied()));
    let air = match held.is_empty() {
        true => 0.0,
        false => air(&held, off, has_tool, passing.contains(&true)),
    };
    let is_air = |load: &&f32| (*load - air).abs() <= (0.15 * air).max(2.0 * noise);
    let holds_in_air = (held.windows(3 * grain)).any(|near| near.iter().all(|it| is_air(&it)));
    let air = match valley(&magnitudes, &passing, off) {
        Some(valley) if valley < 0.6 * air => valley,
        Some(valley) if held.iter().filter(is_air).count() < 4 * grain => valley.min(air),
        // A tool that meets the part at once only passes through the level found, on its way up.
        None if has_tool && !shape.is_coarse() && !holds_in_air => {
            (steady.iter().filter(|load| **load > off)).fold(air, |air, load| load.min(air))
        }
        _ => air,
    };
    let above = |(load, passing): (&f32, &bool)| if *passing { 0.0 } else { load - air };
    let loads: Vec<f32> = magnitudes.iter().zip(&passing).map(above).collect();
    let lasting = moving(&loads, grain, |near| extremes(near).0);
    let (_, heaviest) = extremes(&moving(&loads, 3 * grain, |near| extremes(near).0));
    let lightest = (LIGHTEST.0 * heaviest)
        .max(LIGHTEST.1 * air)
        .max(3.0 * quantum);
    // How far the examples fall short, once their edges are allowed to be a value off.
    let widened = |example: &&Warped| {
        moving(&example.values[signal], grain, |near| {
            near.iter().fold(0.0, |most, value| value.abs().max(most))
        })
    };
    let widened: Vec<_> = examples.iter().map(widened).collect();
    let shortfall = |at: usize| {
        let loads = widened.iter().filter_map(|loads| loads.get(at));
        rms(loads.map(|load| (lasting[at] + air - load).max(0.0))) * 2f32.sqrt()
    };
    let shortfalls: Vec<f32> = positions.clone().map(shortfall).collect();
    let shortfalls = moving(&shortfalls, 2 * grain, |near| median(near.iter().copied()));
    let heavy = positions
        .clone()
        .filter(|at| lasting[*at] > lightest.max(0.5 * heaviest));
    let roughness = quantile(heavy.map(|at| jitters[at] / lasting[at]), 0.4);
    let low = |at: usize| {
        let spread = shortfalls[at].hypot(noise.max(roughness * lasting[at]));
        (LEFT * lasting[at]).min(lasting[at] - DEVIATIONS * spread)
    };
    let shows = |at: usize| {
        lasting[at] > lightest && low(at) > (1.5 * noise + quantum / 2.0).max(0.2 * lasting[at])
    };
    let may_cut = signal == 0 || !reverses(means);
    let shows: Vec<bool> = positions.clone().map(|at| may_cut && shows(at)).collect();
    // Only the first spindle's speed is told.
    let is_told = !ramping.is_empty() && signal == 0;
    let brief = match () {
        () if shape.is_coarse() => BRIEF.2,
        () if is_told => BRIEF.0,
        () => BRIEF.1,
    };
    let (mut lows, mut top) = (vec![None; means.len()], 0.0f32);
    for (cut, _) in runs(&shows).filter(|(cut, shows)| *shows && cut.len() >= brief * grain) {
        let own: Vec<f32> = cut.clone().map(low).collect();
        let least = moving(&own, grain, |near| extremes(near).0);
        (lows[cut.clone()].iter_mut().zip(least)).for_each(|(low, least)| *low = Some(least));
        top = top.max(extremes(&smoothed(&loads[cut], 1)).1);
    }
    // One value of a change may slip through untold.
    let peaks = |told| {
        let mut peaks = peaks(examples, signal, air, told);
        peaks.resize(means.len(), 0.0);
        peaks
    };
    let stirs = peaks(is_told.then_some(grain));
    Profile {
        levels: Levels { air, noise, top },
        peaks: match is_told && shape.frame_ns() * grain as i64 > TOLD_NS {
            true => peaks(None),
            false => stirs.clone(),
        },
        stirs,
        loads: magnitudes.iter().map(|load| load - air).collect(),
        lows,
    }
}
