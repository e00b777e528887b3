//! Recordings as one table with a row for each period, aligned by the live segment step.

use std::ops::Range;

use takt_pipeline::Event;
use takt_wire::{Moment, Samples};

use crate::layout::Layout;
use crate::model::Seen;
use crate::segment::{Aligner, Aligning, Cell, Piece};
use crate::sensor::BREAK_PERIODS;

/// Of a longer history, the newest periods are used.
pub const MAX_PERIODS: usize = 100_000;
/// A value this many spans outside the middle 99% is a fault code, not a measurement.
const WILD_SPANS: f64 = 10.0;

#[derive(Clone)]
pub(super) struct Series {
    /// The last good value in each period.
    pub values: Vec<f64>,
    pub seen: Seen,
    pub stale_after: Option<u32>,
}

#[derive(Clone)]
pub(super) struct History {
    /// One for each input of the layout; `None` for one that tells nothing.
    pub inputs: Vec<Option<Series>>,
    /// NaN where there is no reading.
    pub target: Vec<f64>,
    pub target_seen: Seen,
    pub target_is_held: bool,
    /// The periods since the start of the recording, or since the last break in it.
    pub since_start: Vec<usize>,
}

impl History {
    /// `None` if the target does not vary.
    pub fn align(layout: &Layout, recordings: &[Samples]) -> Option<Self> {
        let aligner = Aligner::new(layout.clone(), i64::MAX);
        let mut columns = vec![Vec::new(); layout.inputs.len()];
        let (mut target, mut since_start) = (Vec::new(), Vec::new());
        for samples in recordings {
            let (mut state, mut pieces) = (Aligning::default(), Vec::new());
            let (source, untimed) = ("history", false);
            for event in [
                Event::Samples {
                    source,
                    samples,
                    untimed,
                },
                Event::End,
            ] {
                aligner.handle(&mut state, event, Moment::fresh(0), &mut pieces);
            }
            for piece in pieces {
                let Piece::Frame(frame) = piece else { continue };
                let follows = (1..=BREAK_PERIODS).contains(&frame.periods);
                let runs = frame.stopped.is_none();
                for left in (0..if follows { frame.periods } else { 1 }).rev() {
                    let number = |cell: &Cell| cell.value().unwrap_or(f64::NAN);
                    for (column, cell) in columns.iter_mut().zip(&frame.inputs) {
                        column.push(number(cell));
                    }
                    target.push(if runs && left == 0 {
                        number(&frame.target)
                    } else {
                        f64::NAN
                    });
                    let before = since_start.last().filter(|_| follows);
                    since_start.push(before.map_or(0, |periods| periods + 1));
                }
            }
        }
        let dropped = target.len().saturating_sub(MAX_PERIODS);
        target.drain(..dropped);
        since_start.drain(..dropped);
        let target_is_held = drop_repeats(&mut target);
        drop_spikes(&mut target);
        Some(Self {
            inputs: columns
                .iter()
                .map(|it| Series::of(it[dropped..].to_vec()))
                .collect(),
            target_seen: survey(&mut target)?,
            target,
            target_is_held,
            since_start,
        })
    }

    pub fn len(&self) -> usize {
        self.target.len()
    }

    /// The periods in which the target was read.
    pub fn read_in(&self, periods: Range<usize>) -> Vec<usize> {
        periods.filter(|at| !self.target[*at].is_nan()).collect()
    }

    /// The first periods alone.
    pub fn until(&self, end: usize) -> Self {
        let mut earlier = self.clone();
        for series in earlier.inputs.iter_mut().flatten() {
            series.values.truncate(end);
        }
        earlier.target.truncate(end);
        earlier.since_start.truncate(end);
        earlier
    }

    pub fn series(&self, input: usize) -> &Series {
        self.inputs[input]
            .as_ref()
            .expect("only inputs that vary are chosen")
    }

    /// The period `lag` before `at`, or the first one after a break in between.
    pub fn back(&self, at: usize, lag: usize) -> usize {
        at - lag.min(self.since_start[at]).min(at)
    }
}

impl Series {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        let seen = survey(&mut values)?;
        let good: Vec<f64> = values.iter().copied().filter(|it| !it.is_nan()).collect();
        // A row number or a clock would be taken for a cause of every trend.
        let steps = || good.windows(2).map(|pair| pair[1] - pair[0]);
        if steps().filter(|step| *step > 0.0).count() * 100 >= 99 * (good.len() - 1) {
            return None;
        }
        let restless = steps().filter(|step| *step != 0.0).count() * 10 > 9 * good.len();
        let mut held = seen.mean;
        for value in &mut values {
            held = if value.is_nan() { held } else { *value };
            *value = held;
        }
        let longest_rest = values.chunk_by(|a, b| a == b).map(<[f64]>::len).max();
        Some(Self {
            stale_after: longest_rest
                .filter(|_| restless)
                .map(|rest| 3 * rest as u32),
            values,
            seen,
        })
    }
}

/// Takes wild values out, and describes the rest. `None` if they do not vary.
fn survey(values: &mut [f64]) -> Option<Seen> {
    let mut sorted: Vec<f64> = values.iter().copied().filter(|it| !it.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let tail = sorted.len().div_ceil(200);
    let (low, high) = (*sorted.get(tail)?, sorted[sorted.len() - 1 - tail]);
    let margin = WILD_SPANS * (high - low);
    let sane = |value: &f64| margin <= 0.0 || (low - margin..=high + margin).contains(value);
    sorted.retain(sane);
    values
        .iter_mut()
        .filter(|it| !sane(it))
        .for_each(|it| *it = f64::NAN);

    let (mean, sd) = mean_and_sd(&sorted);
    let good = values.iter().enumerate().filter(|(_, it)| !it.is_nan());
    let good: Vec<usize> = good.map(|(at, _)| at).collect();
    let mut intervals: Vec<usize> = good.windows(2).map(|pair| pair[1] - pair[0]).collect();
    intervals.sort_unstable();
    let seen = Seen {
        mean,
        sd,
        low: *sorted.first()?,
        high: *sorted.last()?,
        every: *intervals.get(intervals.len() / 2)? as u32,
    };
    (seen.low < seen.high && sd.is_normal()).then_some(seen)
}

pub(super) fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / count).sqrt())
}

/// A historian repeats a laboratory result until the next one. Says whether this one did.
fn drop_repeats(target: &mut [f64]) -> bool {
    let repeats = target.windows(2).filter(|pair| pair[0] == pair[1]).count();
    let is_held = 10 * repeats > 6 * target.iter().filter(|it| !it.is_nan()).count();
    if is_held {
        for run in target.chunk_by_mut(|a, b| a == b) {
            run[1..].fill(f64::NAN);
        }
    }
    is_held
}

/// Takes out single readings that leap away from both neighbours.
fn drop_spikes(target: &mut [f64]) {
    let mut good: Vec<&mut f64> = target.iter_mut().filter(|it| !it.is_nan()).collect();
    let mut steps: Vec<f64> = good.windows(2).map(|it| (*it[1] - *it[0]).abs()).collect();
    steps.sort_unstable_by(f64::total_cmp);
    let Some(usual) = steps.get(steps.len() * 3 / 4).filter(|step| **step > 0.0) else {
        return;
    };
    for at in 2..good.len() {
        let [before, value, after] = [at - 2, at - 1, at].map(|at| *good[at]);
        let leap = (value - before).abs().min((value - after).abs());
        if leap > 5.0 * usual.max((after - before).abs()) {
            *good[at - 1] = f64::NAN;
        }
    }
}
