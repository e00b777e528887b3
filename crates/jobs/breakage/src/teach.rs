//! Makes an operation's reference from good examples of it. Pure, like the steps.
//!
//! Each example is measured by the live code against a mean that it has no part in, so the limits
//! are those of cycles that the reference has not seen.

mod course;
mod limits;
mod onset;

use crate::forecast::Forecaster;
use crate::measure::{Measure, TOTALS};
use crate::model::Method;
use crate::reference::{Key, Reference, Scale, Shape, extremes, median, smoothed};
use crate::watch::MEASURES;
use course::Course;
use limits::Trace;

/// Fewer examples tell nothing about how good cycles vary.
pub const MIN_EXAMPLES: usize = 3;
/// A shorter operation is a tool passing through.
pub const MIN_SAMPLES: usize = 6;
const MAX_FOLDS: usize = 10;

/// One run of an operation: a series for each signal, all of one length.
#[derive(Clone, Debug)]
pub struct Example(pub Vec<Vec<f32>>);

impl Example {
    pub fn samples(&self) -> usize {
        self.0.first().map_or(0, Vec::len)
    }

    /// Calls `take` with each row until it says to stop.
    pub fn rows(&self, mut take: impl FnMut(&[f32]) -> bool) {
        let mut row = Vec::new();
        for at in 0..self.samples() {
            row.clear();
            row.extend(self.0.iter().map(|series| series[at]));
            if !take(&row) {
                return;
            }
        }
    }
}

/// What a signal does over some examples.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub low: f32,
    pub high: f32,
    pub quantum: f32,
    pub spike: Option<f32>,
}

impl Extent {
    /// The usual extremes of each example, over stretches of a fiftieth of it.
    fn usual(examples: &[Example], signal: usize) -> (f32, f32) {
        let of = |example: &Example| {
            let frames = course::frames(&example.0[signal], example.samples().div_ceil(500));
            extremes(&smoothed(&frames, frames.len() / 100))
        };
        let each: Vec<_> = examples.iter().map(of).collect();
        let lows = median(each.iter().map(|(low, _)| *low));
        (lows, median(each.iter().map(|(_, high)| *high)))
    }

    /// Over all the operations of a cycle.
    pub fn of(operations: &[&[Example]], signal: usize) -> Self {
        let usual = operations
            .iter()
            .map(|examples| Self::usual(examples, signal));
        let (low, high) = extremes(&usual.flat_map(<[f32; 2]>::from).collect::<Vec<_>>());
        let series = operations.iter().flat_map(|examples| examples.iter());
        let spike = spike(
            series.clone().map(|example| &example.0[signal][..]),
            low,
            high,
        );
        let values = series.flat_map(|example| {
            let series = &example.0[signal];
            series.iter().step_by(series.len().div_ceil(1000))
        });
        let mut values: Vec<f32> = values.copied().collect();
        values.sort_by(f32::total_cmp);
        let steps = values.windows(2).map(|pair| pair[1] - pair[0]);
        let least = steps.filter(|step| *step > 0.0).fold(f32::MAX, f32::min);
        // A signal without noise has only large steps, which say nothing about its resolution.
        let quantum = least.min(low.abs().max(high.abs()) / 20.0);
        Self {
            low,
            high,
            quantum,
            spike,
        }
    }

    fn scale(&self, (low, high): (f32, f32)) -> Scale {
        let spans = [
            high - low,
            low.abs().max(high.abs()) / 2.0,
            (self.high - self.low) / 10.0,
            10.0 * self.quantum,
        ];
        let span = spans.into_iter().fold(0.0, f32::max);
        Scale {
            span: if span.is_normal() { span } else { 1.0 },
            quantum: self.quantum,
            spike: self.spike,
        }
    }
}

/// The furthest value, if a signal is seldom in the upper half of its range, and never for long.
fn spike<'a>(series: impl Iterator<Item = &'a [f32]> + Clone, low: f32, high: f32) -> Option<f32> {
    let middle = (low + high).abs() / 2.0;
    let runs = series
        .clone()
        .flat_map(|series| series.split(|value| value.abs() <= middle));
    let runs: Vec<usize> = runs.map(<[f32]>::len).filter(|run| *run > 0).collect();
    let (high_samples, samples) = (runs.iter().sum::<usize>(), series.clone().flatten().count());
    let is_spiky = 5 * high_samples < samples && high_samples <= MIN_SAMPLES * runs.len();
    let furthest = series
        .flatten()
        .copied()
        .max_by(|a, b| a.abs().total_cmp(&b.abs()));
    furthest.filter(|_| is_spiky)
}

/// An operation's examples, aligned with each other.
pub struct Lesson {
    pub key: Key,
    pub examples: Vec<Example>,
    pub shape: Shape,
    /// For each fold, the shape made without its examples.
    held_out: Vec<Shape>,
}

/// A reference, and those made without each fold, by which it can be validated.
pub struct Taught {
    pub reference: Reference,
    pub held_out: Vec<Reference>,
}

impl Lesson {
    /// `cycle` has each signal's extent over the whole cycle. `None` if too few examples are of
    /// about one length.
    pub fn new(
        key: Key,
        mut examples: Vec<Example>,
        cycle: &[Extent],
        is_last: bool,
    ) -> Option<Self> {
        examples.retain(|example| example.samples() >= MIN_SAMPLES);
        let usual: Vec<_> = (0..cycle.len())
            .map(|at| Extent::usual(&examples, at))
            .collect();
        let scales = cycle.iter().zip(&usual).map(|(c, u)| c.scale(*u)).collect();
        let (onset, works) = onset::find(&examples, &usual, cycle, is_last);
        let length = median(works.iter().map(|work| work.len() as f32));
        let (examples, works): (Vec<_>, Vec<_>) = (examples.into_iter().zip(works))
            .filter(|(_, work)| (0.6..1.7).contains(&(work.len() as f32 / length)))
            .unzip();
        if examples.len() < MIN_EXAMPLES {
            return None;
        }
        let course = Course::new(&examples, &works, scales, onset);
        let folds = examples.len().min(MAX_FOLDS);
        let without = |fold| course.shape(|example| example % folds != fold);
        Some(Self {
            key,
            shape: course.shape(|_| true),
            held_out: (0..folds).map(without).collect(),
            examples,
        })
    }

    pub fn fold(&self, example: usize) -> usize {
        example % self.held_out.len()
    }

    /// The shape that an example has no part in.
    pub fn shape_without(&self, example: usize) -> &Shape {
        &self.held_out[self.fold(example)]
    }

    pub fn teach(&self, forecaster: Option<&Forecaster>) -> Taught {
        let trace = |(at, example)| Trace::of(example, self.shape_without(at), forecaster);
        let traces: Vec<Trace> = self.examples.iter().enumerate().map(trace).collect();
        let reference = |shape: &Shape, left_out: Option<usize>| {
            let kept = traces.iter().enumerate();
            let kept = kept.filter(|(at, _)| Some(self.fold(*at)) != left_out);
            let kept: Vec<&Trace> = kept.map(|(_, trace)| trace).collect();
            Reference {
                key: self.key,
                cycles: kept.len(),
                limits: limits::running(&kept, shape),
                totals: limits::totals(&kept),
                shape: shape.clone(),
            }
        };
        let held_out = self.held_out.iter().enumerate();
        Taught {
            reference: reference(&self.shape, None),
            held_out: held_out
                .map(|(fold, shape)| reference(shape, Some(fold)))
                .collect(),
        }
    }
}

impl Reference {
    /// Drops the limits of the detector that a method does not use.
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
