//! Tries each method on good examples that its limits have not seen, as they are and with
//! simulated faults put in.

use takt_learn::Comparison;

use crate::conditions::Conditions;
use crate::example::Example;
use crate::forecast::Forecaster;
use crate::model::Method;
use crate::reference::{Key, Reference, Shape};
use crate::statistics::median;
use crate::teach::Lesson;
use crate::watch::Watch;

/// Where a fault begins, as a share of the samples under load, and the share of the load that
/// remains: a break, a chipped edge that rubs, and one that cuts less.
const FAULTS: [(f32, f32); 3] = [(0.4, 0.2), (0.3, 1.4), (0.6, 0.7)];
/// The most examples of an operation that are tried, and those of them that also get faults.
const MAX_TRIED: usize = 30;
const FAULTED: usize = 4;
/// The trivial rule alarms this far outside the other examples' range, in spans.
const ENVELOPE: f32 = 0.1;

const METHODS: [Method; 3] = [Method::Dtw, Method::AttentionLstm, Method::Combined];

/// The sample at which each detector alarmed on one example, if it did.
struct Trial {
    key: Key,
    /// The sample at which its fault begins, if it has one.
    fault: Option<usize>,
    envelope: Option<usize>,
    dtw: Option<usize>,
    lstm: Option<usize>,
}

impl Trial {
    /// `None` stands for the trivial rule.
    fn alarm(&self, method: Option<Method>) -> Option<usize> {
        match method {
            None => self.envelope,
            Some(Method::Dtw) => self.dtw,
            Some(Method::AttentionLstm) => self.lstm,
            Some(Method::Combined) => self.dtw.into_iter().chain(self.lstm).min(),
        }
    }

    /// Counts the fault's first sample and the one that alarmed. An earlier alarm caught nothing.
    fn delay(&self, method: Option<Method>) -> Option<usize> {
        Some(self.alarm(method)?.checked_sub(self.fault?)? + 1)
    }
}

#[derive(Default)]
pub struct Validation {
    trials: Vec<Trial>,
    has_network: bool,
}

impl Validation {
    /// `held_out` has the reference made without each fold.
    pub fn add(
        &mut self,
        lesson: &Lesson,
        held_out: &[Reference],
        forecaster: Option<&Forecaster>,
    ) {
        self.has_network = forecaster.is_some();
        let stride = lesson.examples.len().div_ceil(MAX_TRIED);
        for (tried, at) in (0..lesson.examples.len()).step_by(stride).enumerate() {
            let reference = &held_out[lesson.fold(at)];
            let [dtw, lstm] =
                [Method::Dtw, Method::AttentionLstm].map(|m| reference.clone().only(m));
            let trial = |fault, example: &Example| Trial {
                key: lesson.key,
                fault,
                envelope: outside_envelope(example, lesson, at),
                dtw: first_alarm(example, &dtw, None),
                lstm: forecaster.and_then(|_| first_alarm(example, &lstm, forecaster)),
            };
            self.trials.push(trial(None, &lesson.examples[at]));
            for fault in FAULTS.into_iter().filter(|_| tried < FAULTED) {
                let (start, faulty) = with_fault(&lesson.examples[at], &lesson.shape, fault);
                self.trials.push(trial(Some(start), &faulty));
            }
        }
    }

    fn false_alarms(&self, method: Option<Method>) -> usize {
        let good = self.trials.iter().filter(|trial| trial.fault.is_none());
        good.filter_map(|trial| trial.alarm(method)).count()
    }

    fn delays(&self, method: Option<Method>) -> impl Iterator<Item = usize> {
        self.trials
            .iter()
            .filter_map(move |trial| trial.delay(method))
    }

    /// The network is a second way to raise a false alarm, so it must catch clearly more.
    pub fn best(&self) -> Method {
        let [alone, combined] = [Method::Dtw, Method::Combined].map(Some);
        let gain = self
            .delays(combined)
            .count()
            .saturating_sub(self.delays(alone).count());
        let faults = self.trials.iter().filter(|trial| trial.fault.is_some());
        if self.false_alarms(combined) <= self.false_alarms(alone) && 10 * gain > faults.count() {
            Method::Combined
        } else {
            Method::Dtw
        }
    }

    pub fn comparison(&self, kept: Method) -> Comparison {
        let mut comparison = Comparison::new(&[
            "good",
            "false alarms",
            "faults",
            "caught",
            "median samples to alarm",
        ]);
        let faults = self.trials.iter().filter_map(|trial| trial.fault).count();
        let methods = METHODS
            .into_iter()
            .take(if self.has_network { 3 } else { 1 });
        for method in [None].into_iter().chain(methods.map(Some)) {
            let caught = self.delays(method).count();
            let counts = [
                self.trials.len() - faults,
                self.false_alarms(method),
                faults,
                caught,
            ];
            let delay = median(self.delays(method).map(|delay| delay as f32));
            let mut figures = counts.map(|count| count as f64).to_vec();
            figures.push(if caught > 0 { delay.into() } else { f64::NAN });
            comparison.add(method.map_or("fixed envelope", Method::name), &figures);
        }
        comparison.keep(kept.name());
        comparison
    }

    /// The operations in which a method caught no fault.
    pub fn deaf(&self, method: Method) -> Vec<Key> {
        let operations = self.trials.chunk_by(|a, b| a.key == b.key);
        let is_deaf = |trials: &&[Trial]| trials.iter().all(|t| t.delay(Some(method)).is_none());
        operations
            .filter(is_deaf)
            .map(|trials| trials[0].key)
            .collect()
    }
}

/// The trivial rule: a fixed envelope around the other examples, with no warping.
fn outside_envelope(example: &Example, lesson: &Lesson, own: usize) -> Option<usize> {
    let outside = |at: usize, signal: usize| {
        let others = lesson
            .examples
            .iter()
            .enumerate()
            .filter(|(e, _)| *e != own);
        let others = || others.clone().filter_map(|(_, e)| e.series[signal].get(at));
        let (value, margin) = (
            example.series[signal][at],
            ENVELOPE * lesson.shape.scales[signal].span,
        );
        others().next().is_some()
            && (others().all(|other| value > other + margin)
                || others().all(|other| value < other - margin))
    };
    (0..example.samples()).find(|at| (0..example.series.len()).any(|signal| outside(*at, signal)))
}

fn with_fault(example: &Example, shape: &Shape, (place, remains): (f32, f32)) -> (usize, Example) {
    let (main, levels) = (shape.outline.main, &shape.outline.levels);
    let is_loaded =
        |at: &usize| example.series[main][*at].abs() >= levels[main].air + 0.3 * levels[main].top;
    let loaded: Vec<usize> = (0..example.samples()).filter(is_loaded).collect();
    let start = loaded.get((place * loaded.len() as f32) as usize);
    let (start, mut faulty) = (start.map_or(0, |at| *at), example.clone());
    for (series, levels) in faulty.series.iter_mut().zip(levels) {
        for value in &mut series[start..] {
            *value = (levels.air + remains * (value.abs() - levels.air)) * value.signum();
        }
    }
    (start, faulty)
}

fn first_alarm(
    example: &Example,
    reference: &Reference,
    forecaster: Option<&Forecaster>,
) -> Option<usize> {
    let shape = &reference.shape;
    let (mut watch, mut at) = (Watch::new(0, shape, true, false), 0);
    example.rows(|row, ramping| {
        watch.take(
            reference,
            forecaster,
            (row, &Conditions::plain(ramping)),
            false,
        );
        at += 1;
        watch.fault.is_none()
    });
    if watch.fault.is_none() && watch.is_stalled(shape, true) {
        watch.find_absence(shape);
    }
    watch.conclude(reference, false, 1.0);
    watch.fault.map(|_| at - 1)
}
