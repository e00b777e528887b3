//! Warps an operation's examples onto the most typical one, and learns how far their timing strays.

use std::ops::Range;

use takt_signal::dtw;

use super::Example;
use crate::reference::{Onset, Scale, Shape, mean, median};
use crate::track::{Phase, Track};

/// A longer operation is warped in frames of several samples. It is still measured on each sample.
pub const MAX_POSITIONS: usize = 4096;
/// The length at which examples are compared to find the most typical.
const SKETCH: usize = 300;
/// Timing may stray this many times as far as it did in the examples.
const TIMING_MARGIN: f32 = 2.5;

/// The means of each `frame` samples.
pub fn frames(series: &[f32], frame: usize) -> Vec<f32> {
    series.chunks(frame.max(1)).map(mean).collect()
}

pub struct Course {
    /// Its means are those of all examples.
    shape: Shape,
    /// For each example and signal, the value at each position that the example reached.
    warped: Vec<Vec<Vec<f32>>>,
}

impl Course {
    pub fn new(
        examples: &[Example],
        works: &[Range<usize>],
        scales: Vec<Scale>,
        onset: Option<Onset>,
    ) -> Self {
        let length = median(works.iter().map(|work| work.len() as f32)) as usize;
        let frame = length.div_ceil(MAX_POSITIONS);
        let framed = |(example, work): (&Example, &Range<usize>)| -> Vec<Vec<f32>> {
            let series = |(signal, series): (usize, &Vec<f32>)| {
                let idle = onset.iter().map(|onset| onset.idle[signal]);
                idle.chain(frames(&series[work.clone()], frame)).collect()
            };
            example.0.iter().enumerate().map(series).collect()
        };
        let framed: Vec<_> = examples.iter().zip(works).map(framed).collect();
        let shape = Shape {
            frame,
            means: typical(&framed, &scales).to_vec(),
            scales,
            band: 0,
            slacks: Vec::new(),
            slack: 0,
            onset,
            weights: Vec::new(),
            nearby: Vec::new(),
        };
        let mut course = Self {
            shape: shape.prepared(),
            warped: Vec::new(),
        };
        // The second round warps onto a mean, which is less noisy than any example.
        for _ in 0..2 {
            let (warped, strays): (Vec<_>, Vec<_>) = framed
                .iter()
                .map(|series| warp(series, &course.shape))
                .unzip();
            course.warped = warped;
            let positions = course.shape.positions();
            let stray = TIMING_MARGIN * strays.into_iter().max().unwrap_or(0) as f32;
            course.shape.band = (3 + (stray as usize).max(positions / 10)).min(positions / 2);
            course.shape = course.shape(|_| true);
        }
        let mut surprises = vec![0; course.shape.stretches()];
        for example in examples {
            note_surprises(example, &course.shape, &mut surprises);
        }
        let (shape, most) = (&course.shape, surprises.iter().copied().max().unwrap_or(0));
        let slack = |stretch: usize| {
            let near = surprises.iter().skip(stretch.saturating_sub(1)).take(3);
            let surprise = near.fold(most / 3, |most, surprise| most.max(*surprise));
            (2 + shape.positions() / 200 + (TIMING_MARGIN * surprise as f32) as usize)
                .min(shape.band)
        };
        course.shape.slacks = (0..surprises.len()).map(slack).collect();
        course
    }

    /// The shape of the examples that `includes` chooses.
    pub fn shape(&self, includes: impl Fn(usize) -> bool) -> Shape {
        let mut shape = self.shape.clone();
        let mut values = Vec::new();
        for (signal, means) in shape.means.iter_mut().enumerate() {
            for (position, central) in means.iter_mut().enumerate() {
                let warped = self
                    .warped
                    .iter()
                    .enumerate()
                    .filter(|(at, _)| includes(*at));
                values.clear();
                values.extend(warped.filter_map(|(_, series)| series[signal].get(position)));
                // The mean of the middle ones, so that one example's spike leaves no mark.
                values.sort_by(f32::total_cmp);
                let outer = (values.len() + 1) / 4;
                if !values.is_empty() {
                    *central = mean(&values[outer..values.len() - outer]);
                }
            }
        }
        shape.prepared()
    }
}

/// Of the examples of middling length, the one with the least distance to the others.
fn typical<'a>(framed: &'a [Vec<Vec<f32>>], scales: &[Scale]) -> &'a [Vec<f32>] {
    let length = median(framed.iter().map(|series| series[0].len() as f32)) as usize;
    let mut middling: Vec<_> = framed.iter().collect();
    middling.sort_by_key(|series| series[0].len().abs_diff(length));
    middling.truncate(framed.len().div_ceil(3).min(12));
    let sketch = |series: &[f32]| frames(series, length.div_ceil(SKETCH));
    let remoteness = |one: &[Vec<f32>]| -> f32 {
        let others = framed
            .iter()
            .flat_map(|other| one.iter().zip(other).zip(scales));
        let distance = |((a, b), scale): ((&Vec<f32>, &Vec<f32>), &Scale)| {
            dtw::distance(&sketch(a), &sketch(b), SKETCH / 10) / scale.span
        };
        others.map(distance).sum()
    };
    let ranked = middling
        .into_iter()
        .map(|series| (remoteness(series), series));
    let nearest = ranked.min_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map_or(&framed[0], |(_, series)| series)
}

/// An example's values by position, and how far its path strays from the diagonal.
fn warp(series: &[Vec<f32>], shape: &Shape) -> (Vec<Vec<f32>>, usize) {
    let level = |(values, means): (&Vec<f32>, &Vec<f32>)| -> Vec<f32> {
        let offset = median(values.iter().zip(means).map(|(value, mean)| value - mean));
        values.iter().map(|value| value - offset).collect()
    };
    let levelled: Vec<_> = series.iter().zip(&shape.means).map(level).collect();
    let path = dtw::align(shape.costs(0.0), &levelled, 3 + shape.positions() / 4);
    let strays = path
        .iter()
        .enumerate()
        .map(|(at, position)| position.abs_diff(at));
    let by_position = |values: &Vec<f32>| {
        let reached = 0..path.last().map_or(0, |last| last + 1);
        let first_at = |position| path.partition_point(|at| *at < position);
        reached.map(|position| values[first_at(position)]).collect()
    };
    (
        series.iter().map(by_position).collect(),
        strays.max().unwrap_or(0),
    )
}

/// Notes for each stretch the largest correction that live warping makes near it, in positions.
fn note_surprises(example: &Example, shape: &Shape, surprises: &mut [usize]) {
    let lag = (shape.samples() / 16).max(4);
    let (mut track, mut leads) = (Track::new(shape, true), Vec::new());
    example.rows(|row| {
        track.take(shape, row, 0);
        if let Phase::Following { due } = track.phase {
            let lead = track.position as isize - due as isize;
            leads.push(lead);
            let correction = lead.abs_diff(leads[leads.len().saturating_sub(lag)]);
            for position in [track.position, track.position.saturating_sub(correction)] {
                let surprise = &mut surprises[shape.stretch(position)];
                *surprise = correction.max(*surprise);
            }
        }
        track.phase != Phase::Finished
    });
}
