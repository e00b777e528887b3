//! Learns limits from how good examples depart from a reference.
//!
//! A limit is a margin times the worst that any example did against the spread of the others. It is
//! never below a floor, since a few cycles from one day show little of how a machine drifts.

use crate::conditions::Conditions;
use crate::example::Example;
use crate::forecast::Forecaster;
use crate::measure::{Measure, TOTALS};
use crate::reference::{Shape, Usual};
use crate::statistics::{mean, median};
use crate::watch::{Gauge, MEASURES};

const MARGIN: f32 = 2.25;
/// The level is for gross faults, and bears the brunt of edges that come early.
const LEVEL_MARGIN: f32 = 3.0;
const STEP_MARGIN: f32 = 1.75;
/// However alike the examples are, the worst counts as this many standard deviations.
const LEAST_WORST: f32 = 3.0;

/// A shorter operation has too little to average for a contrast.
const FINE_SAMPLES: usize = 80;

/// A running measure within one stretch of one example.
#[derive(Clone, Copy, Default)]
struct Seen {
    square: f32,
    peak: f32,
    samples: u32,
}

/// What was measured on one example.
pub struct Trace {
    /// By measure and stretch.
    running: Vec<Vec<Seen>>,
    totals: Vec<f32>,
    load: Option<f32>,
}

impl Trace {
    pub fn of(example: &Example, shape: &Shape, forecaster: Option<&Forecaster>) -> Self {
        let measures = MEASURES * shape.scales.len();
        let mut running = vec![vec![Seen::default(); shape.stretches()]; measures];
        let mut gauge = Gauge::new(shape, true, false);
        example.rows(|row, ramping| {
            gauge.take(shape, forecaster, row, &Conditions::plain(ramping));
            if gauge.is_measured {
                let stretch = shape.stretch(gauge.track.position);
                gauge.measures(|at, value| {
                    let seen = &mut running[at][stretch];
                    seen.samples += 1;
                    seen.square += (value * value - seen.square) / seen.samples as f32;
                    seen.peak = seen.peak.max(value.abs());
                });
            }
            true
        });
        let totals = gauge.totals().collect();
        Self {
            running,
            totals,
            load: gauge.track.load(shape),
        }
    }
}

/// The least limit of a running measure, in spans. `load` is the reference's, in spans too. Nobody
/// has chosen self-taught examples to show how stock varies.
fn floor(measure: Measure, load: f32, self_taught: bool) -> f32 {
    match (measure, self_taught) {
        (Measure::Level, false) => (0.25 * load.abs()).clamp(0.08, 0.3),
        (Measure::Level, true) => (0.4 * load.abs()).clamp(0.25, 0.4),
        (Measure::Contrast, false) => 0.04,
        (Measure::Contrast, true) => 0.25,
        (Measure::Step, _) => 0.14,
        _ => 0.15,
    }
}

/// What self-taught limits are widened by. It falls from 2 at five cycles towards 1.
fn caution(examples: usize, self_taught: bool) -> f32 {
    match self_taught {
        true => 1.0 + 3.0 / (examples.max(3) - 2) as f32,
        false => 1.0,
    }
}

/// A few cycles tell the stock's mean. Of the machine's own, many would let a creeping load in.
pub fn first_load(traces: &[&Trace], self_taught: bool) -> f32 {
    let first = traces.iter().take(if self_taught { 8 } else { usize::MAX });
    mean(&first.filter_map(|trace| trace.load).collect::<Vec<_>>())
}

/// For each running measure, its limit in each stretch.
pub fn running(traces: &[&Trace], shape: &Shape, self_taught: bool) -> Vec<Vec<f32>> {
    let limits = |index: usize| {
        let (signal, measure) = (index / MEASURES, Measure::running(index % MEASURES));
        let scale = shape.scales[signal];
        let is_short = measure == Measure::Contrast && shape.samples() < FINE_SAMPLES;
        // An idle spindle's load says nothing of the other one's tool.
        if is_short || shape.is_coarse() || shape.outline.levels[signal].top == 0.0 {
            return Vec::new();
        }
        let quanta = if measure == Measure::Step { 1.5 } else { 4.0 };
        let mut floors = vec![quanta * scale.quantum / scale.span; shape.stretches()];
        for (position, expected) in shape.means[signal].iter().enumerate() {
            let least = &mut floors[shape.stretch(position)];
            *least = least.max(floor(measure, expected / scale.span, self_taught));
        }
        let seen: Vec<&[Seen]> = traces
            .iter()
            .map(|trace| &trace.running[index][..])
            .collect();
        let margin = match measure {
            Measure::Level => LEVEL_MARGIN,
            Measure::Step => STEP_MARGIN,
            _ => MARGIN,
        };
        let limits = stretch_limits(&seen, &floors, margin).into_iter();
        (limits.map(|limit| limit * caution(traces.len(), self_taught))).collect()
    };
    (0..MEASURES * shape.scales.len()).map(limits).collect()
}

fn stretch_limits(examples: &[&[Seen]], floors: &[f32], margin: f32) -> Vec<f32> {
    let reach = 1 + floors.len() / 128;
    let near = |at: usize| at.saturating_sub(reach)..floors.len().min(at + reach + 1);
    let pool = |seen: &&[Seen]| -> Vec<f32> {
        let squares: Vec<f32> = seen.iter().map(|seen| seen.square).collect();
        (0..floors.len())
            .map(|at| mean(&squares[near(at)]))
            .collect()
    };
    let pooled: Vec<Vec<f32>> = examples.iter().map(pool).collect();
    let sum = |at: usize| pooled.iter().map(|squares| squares[at]).sum();
    let sums: Vec<f32> = (0..floors.len()).map(sum).collect();
    let count = examples.len() as f32;
    // A stretch that happened to be quiet in a few examples borrows from the whole operation.
    let usual = median(sums.iter().copied().filter(|sum| *sum > 0.0)) / count;
    let spread = |square: f32, at: usize| {
        let least = floors[at] / (margin * LEAST_WORST);
        (square.max(usual / 2.0)).sqrt().max(least)
    };
    let mut worst = LEAST_WORST;
    for (seen, own) in examples.iter().zip(&pooled) {
        for at in 0..floors.len() {
            worst = worst.max(seen[at].peak / spread((sums[at] - own[at]) / (count - 1.0), at));
        }
    }
    let limit = |at: usize| margin * worst * spread(sums[at] / count, at);
    (0..floors.len()).map(limit).collect()
}

/// The work must fall to a tenth at least, and the energy in a band must halve or double.
pub fn totals(traces: &[&Trace], self_taught: bool) -> Vec<Usual> {
    let usual = |index: usize| {
        let values = || traces.iter().map(|trace| trace.totals[index]);
        let centre = median(values());
        let spread = 1.5 * median(values().map(|value| (value - centre).abs()));
        let (mut departures, floor): (Vec<f32>, _) = match Measure::total(index % TOTALS) {
            Measure::Work => (values().map(|value| centre - value).collect(), 10f32.ln()),
            _ => (
                values().map(|value| (centre - value).abs()).collect(),
                2f32.ln() * caution(traces.len(), self_taught),
            ),
        };
        // One cycle in twenty may be odd, as when the control reports no load at all.
        departures.sort_by(|a, b| b.total_cmp(a));
        let worst = departures[departures.len() / 20];
        let width = (MARGIN * worst.max(LEAST_WORST * spread)).max(floor);
        Usual { centre, width }
    };
    (0..traces.first().map_or(0, |trace| trace.totals.len()))
        .map(usual)
        .collect()
}
