//! Makes an operation's reference from good examples of it. Pure, like the steps.
//!
//! Each example is measured by the live code against a mean that it has no part in, so the limits
//! are those of cycles that the reference has not seen.

mod course;
mod limits;
mod outline;
mod profile;
mod timing;
mod trim;

use std::collections::BTreeMap;

use crate::example::{Example, MAX_BLOCKS};
use crate::forecast::Forecaster;
use crate::measure::{Measure, TOTALS};
use crate::model::Method;
use crate::reference::{Blocks, Key, Reference, Scale, Shape};
use crate::statistics::{extremes, frames, median, smoothed};
use crate::watch::MEASURES;
use course::Course;
use limits::Trace;
use takt_wire::time;

/// Fewer examples tell nothing about how good cycles vary.
pub const MIN_EXAMPLES: usize = 3;
/// A shorter operation is a tool passing through, or is polled too slowly.
pub const MIN_SAMPLES: usize = 6;
/// Polling ten times a second misses no block that lasts this long.
const LASTING_BLOCK_NS: i64 = 250 * time::MILLISECOND;

/// The usual extremes of a signal in each example, over stretches of a fiftieth of it.
fn usual_extremes(examples: &[Example], signal: usize) -> (f32, f32) {
    let of = |example: &Example| {
        let frames = frames(&example.series[signal], example.samples().div_ceil(500));
        extremes(&smoothed(&frames, frames.len() / 100))
    };
    let each: Vec<_> = examples.iter().map(of).collect();
    let lows = median(each.iter().map(|(low, _)| *low));
    (lows, median(each.iter().map(|(_, high)| *high)))
}

fn scale(examples: &[Example], signal: usize) -> Scale {
    let (low, high) = usual_extremes(examples, signal);
    let values = examples.iter().flat_map(|example| {
        let series = &example.series[signal];
        series.iter().step_by(series.len().div_ceil(500))
    });
    let mut values: Vec<f32> = values.copied().collect();
    values.sort_by(f32::total_cmp);
    let steps = values.windows(2).map(|pair| pair[1] - pair[0]);
    let least = steps.filter(|step| *step > 0.0).fold(f32::MAX, f32::min);
    // A signal without noise has only large steps, which say nothing about its resolution.
    let (lowest, highest) = extremes(&values);
    let quantum = least.min(lowest.abs().max(highest.abs()) / 20.0);
    let spans = [high - low, low.abs().max(high.abs()) / 2.0, 10.0 * quantum];
    let span = spans.into_iter().fold(0.0, f32::max);
    Scale {
        span: if span.is_normal() { span } else { 1.0 },
        quantum,
    }
}

/// `None` unless each example's lasting blocks are found in another too.
fn blocks(examples: &[Example]) -> Option<Blocks> {
    let mut counts = BTreeMap::<u32, usize>::new();
    for block in examples.iter().flat_map(|example| example.blocks.keys()) {
        *counts.entry(*block).or_default() += 1;
    }
    let executed = examples.iter().flat_map(|example| &example.blocks);
    let lone = executed.filter(|(block, _)| counts[*block] == 1);
    let longest = lone.map(|(_, rows)| *rows).max().unwrap_or(0);
    let first = examples.first()?;
    let least = (LASTING_BLOCK_NS / first.period_ns.max(1)) as u32 + first.grain as u32 + 1;
    let is_steady = (longest as usize) < first.samples() * first.stride / 4;
    (is_steady && (1..=MAX_BLOCKS).contains(&counts.len())).then(|| Blocks {
        known: counts.into_keys().collect(),
        lasting: least.max(2 * longest),
    })
}

/// An operation's examples, aligned with each other.
pub struct Lesson {
    pub key: Key,
    pub examples: Vec<Example>,
    pub shape: Shape,
    /// The places, among the examples given, of those that are unlike the others.
    pub odd: Vec<usize>,
    /// For each fold, the shape made without its examples.
    held_out: Vec<Shape>,
}

impl Lesson {
    /// `None` if too few examples are of about one length. They must have one stride.
    pub fn new(key: Key, mut examples: Vec<Example>, most_folds: usize) -> Option<Self> {
        if examples
            .iter()
            .any(|example| example.samples() < MIN_SAMPLES)
        {
            return None;
        }
        let signals = 0..examples.first()?.series.len();
        let scales: Vec<_> = signals.map(|signal| scale(&examples, signal)).collect();
        let works = trim::works(&examples, &scales);
        let length = median(works.iter().map(|work| work.len() as f32));
        let is_kept = |at: &usize| (0.6..1.7).contains(&(works[*at].len() as f32 / length));
        let (kept, mut odd): (Vec<_>, Vec<_>) = (0..examples.len()).partition(is_kept);
        if kept.len() < MIN_EXAMPLES {
            return None;
        }
        let works: Vec<_> = kept.iter().map(|at| works[*at].clone()).collect();
        examples = (kept.iter().map(|at| std::mem::take(&mut examples[*at]))).collect();
        let course = Course::new(&examples, &works, scales, key.tool.is_some());
        let folds = examples.len().min(most_folds);
        let without = |fold| course.shape(|example| example % folds != fold);
        let shape = course.shape(|_| true);
        odd.extend(course.odd(&shape).map(|at| kept[at]));
        Some(Self {
            key,
            held_out: (0..folds).map(without).collect(),
            shape,
            odd,
            examples,
        })
    }

    pub fn folds(&self) -> usize {
        self.held_out.len()
    }

    pub fn fold(&self, example: usize) -> usize {
        example % self.folds()
    }

    /// The shape that an example has no part in.
    pub fn shape_without(&self, example: usize) -> &Shape {
        &self.held_out[self.fold(example)]
    }

    /// Gives a way to make the reference: of all examples, or without those of a fold.
    pub fn teach(
        &self,
        forecaster: Option<&Forecaster>,
        self_taught: bool,
    ) -> impl Fn(Option<usize>) -> Reference {
        let trace = |(at, example)| Trace::of(example, self.shape_without(at), forecaster);
        let traces: Vec<Trace> = self.examples.iter().enumerate().map(trace).collect();
        move |left_out| {
            let shape = left_out.map_or(&self.shape, |fold| &self.held_out[fold]);
            let kept = traces.iter().enumerate();
            let kept = kept.filter(|(at, _)| Some(self.fold(*at)) != left_out);
            let kept: Vec<&Trace> = kept.map(|(_, trace)| trace).collect();
            Reference {
                key: self.key,
                cycles: kept.len(),
                self_taught,
                first_load: limits::first_load(&kept, self_taught),
                limits: limits::running(&kept, shape, self_taught),
                totals: limits::totals(&kept, self_taught),
                blocks: blocks(&self.examples),
                shape: shape.clone(),
            }
        }
    }
}

impl Reference {
    /// Drops the fine limits of the detector that a method does not use.
    pub fn only(mut self, method: Method) -> Self {
        for (at, limits) in self.limits.iter_mut().enumerate() {
            let unused = match Measure::running(at % MEASURES) {
                Measure::Forecast => Method::Dtw,
                _ => Method::AttentionLstm,
            };
            if method == unused {
                limits.clear();
            }
        }
        if method == Method::AttentionLstm {
            let totals = self.totals.iter_mut().enumerate();
            let bands = totals.filter(|(at, _)| Measure::total(at % TOTALS) != Measure::Work);
            bands.for_each(|(_, band)| band.width = f32::MAX);
        }
        self
    }
}
