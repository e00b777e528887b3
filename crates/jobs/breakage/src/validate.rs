//! Tries each method on good examples that its limits have not seen, as they are and with
//! simulated faults put in.

use serde::Serialize;

use crate::forecast::Forecaster;
use crate::model::Method;
use crate::reference::{Reference, Shape, median};
use crate::teach::{Example, Lesson, Taught};
use crate::track::Phase;
use crate::watch::Watch;

/// Where a fault begins, as a share of the samples under load, and the share of the load that
/// remains: a break, a chipped edge that rubs, and one that cuts less.
const FAULTS: [(f32, f32); 3] = [(0.4, 0.2), (0.3, 1.4), (0.6, 0.7)];
/// The examples of each operation that get faults.
const FAULTED: usize = 5;
/// The trivial rule alarms this far outside the other examples' range, in spans.
const ENVELOPE: f32 = 0.1;

/// The sample at which each trial alarmed, if it did.
#[derive(Clone, Default)]
pub struct Outcomes {
    good: Vec<Option<usize>>,
    /// With the sample at which the fault began.
    faulty: Vec<(usize, Option<usize>)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    pub method: &'static str,
    pub good_operations: usize,
    pub false_alarms: usize,
    pub simulated_faults: usize,
    pub caught: usize,
    /// Counting the fault's first sample and the one that alarmed.
    pub median_samples_to_alarm: usize,
}

impl Outcomes {
    fn add(&mut self, lesson: &Lesson, alarm: impl Fn(usize, &Example) -> Option<usize>) {
        for (at, example) in lesson.examples.iter().enumerate() {
            self.good.push(alarm(at, example));
            for fault in FAULTS.into_iter().filter(|_| at < FAULTED) {
                let (start, faulty) = with_fault(example, &lesson.shape, fault);
                self.faulty.push((start, alarm(at, &faulty)));
            }
        }
    }

    pub fn add_method(
        &mut self,
        lesson: &Lesson,
        taught: &Taught,
        method: Method,
        forecaster: Option<&Forecaster>,
    ) {
        let references = taught.held_out.iter().map(|r| r.clone().only(method));
        let references: Vec<_> = references.collect();
        self.add(lesson, |at, example| {
            first_alarm(example, &references[lesson.fold(at)], forecaster)
        });
    }

    /// A fixed envelope around the other examples, sample by sample and with no warping.
    pub fn add_envelope(&mut self, lesson: &Lesson) {
        self.add(lesson, |own, example| {
            let outside = |at: usize, signal: usize| {
                let others = lesson
                    .examples
                    .iter()
                    .enumerate()
                    .filter(|(e, _)| *e != own);
                let others = || others.clone().filter_map(|(_, e)| e.0[signal].get(at));
                let (value, margin) = (example.0[signal][at], lesson.shape.scales[signal].span);
                others().next().is_some()
                    && (others().all(|other| value > other + ENVELOPE * margin)
                        || others().all(|other| value < other - ENVELOPE * margin))
            };
            (0..example.samples()).find(|at| (0..example.0.len()).any(|s| outside(*at, s)))
        });
    }

    /// Those of two detectors that both run.
    pub fn either(&self, other: &Self) -> Self {
        let first = |a: Option<usize>, b| a.into_iter().chain(b).min();
        let (good, faulty) = (self.good.iter(), self.faulty.iter());
        Self {
            good: good.zip(&other.good).map(|(a, b)| first(*a, *b)).collect(),
            faulty: (faulty.zip(&other.faulty))
                .map(|(a, b)| (a.0, first(a.1, b.1)))
                .collect(),
        }
    }

    /// An alarm before its fault has caught nothing.
    pub fn figures(&self, method: &'static str) -> Figures {
        let delay = |(start, alarm): &(usize, Option<usize>)| (*alarm)?.checked_sub(*start);
        let delays = || self.faulty.iter().filter_map(delay);
        Figures {
            method,
            good_operations: self.good.len(),
            false_alarms: self.good.iter().flatten().count(),
            simulated_faults: self.faulty.len(),
            caught: delays().count(),
            median_samples_to_alarm: median(delays().map(|delay| delay as f32 + 1.0)) as usize,
        }
    }
}

fn with_fault(example: &Example, shape: &Shape, (place, remains): (f32, f32)) -> (usize, Example) {
    let (mut loaded, mut at) = (Vec::new(), 0);
    example.rows(|row| {
        loaded.extend(
            shape
                .onset
                .as_ref()
                .is_none_or(|o| o.is_loaded(row))
                .then_some(at),
        );
        at += 1;
        true
    });
    let start = loaded
        .get((place * loaded.len() as f32) as usize)
        .map_or(0, |at| *at);
    let mut faulty = example.clone();
    for (signal, series) in faulty.0.iter_mut().enumerate() {
        let idle = shape.onset.as_ref().map_or(0.0, |onset| onset.idle[signal]);
        for value in &mut series[start..] {
            *value = idle + remains * (*value - idle);
        }
    }
    (start, faulty)
}

fn first_alarm(
    example: &Example,
    reference: &Reference,
    forecaster: Option<&Forecaster>,
) -> Option<usize> {
    let (mut watch, mut at) = (Watch::new(0, reference, true), 0);
    example.rows(|row| {
        watch.take(reference, forecaster, row, 0);
        at += 1;
        watch.score() <= 1.0 && watch.phase() != Phase::Finished
    });
    if watch.score() <= 1.0 {
        watch.conclude(reference, false);
    }
    (watch.score() > 1.0).then(|| at - 1)
}
