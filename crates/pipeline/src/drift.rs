//! How far a job's inputs have moved from those that its model was trained on.
//!
//! The drift of an input is the distance between two normal distributions (Wasserstein's second):
//! that of training, and that of its recent values. It is in standard deviations of training, and
//! sees a change of spread as well as one of level. No decision depends on it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
/// Each is a series in the metrics.
const MAX_INPUTS: usize = 64;
/// A wild value counts as if it were this many standard deviations off.
const FURTHEST: f64 = 20.0;
/// Jobs see from a few values a day to thousands a second, so "recent" is a share of training.
const MEMORY_SHARE: u64 = 8;
const LEAST_MEMORY: u64 = 16;
/// An input that stood still in training is taken to vary by this share of its level.
const LEAST_SPREAD: f64 = 1e-3;

thread_local! {
    static SURVEY: RefCell<Option<Profile>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments {
    count: u64,
    mean: f64,
    variance: f64,
}

impl Moments {
    /// Beyond `memory` values, the older ones fade.
    fn add(&mut self, value: f64, memory: u64) {
        self.count += 1;
        let (weight, off) = (1.0 / self.count.min(memory) as f64, value - self.mean);
        self.mean += weight * off;
        self.variance = (1.0 - weight) * (self.variance + weight * off * off);
    }

    fn memory(&self) -> u64 {
        (self.count / MEMORY_SHARE).max(LEAST_MEMORY)
    }

    fn unit(&self) -> f64 {
        let least = (LEAST_SPREAD * self.mean.abs()).max(f64::MIN_POSITIVE);
        self.variance.sqrt().max(least)
    }
}

/// What a model's inputs were like in training.
#[derive(Debug, Serialize, Deserialize)]
pub struct Profile {
    format: u32,
    inputs: BTreeMap<String, Moments>,
}

impl Profile {
    /// Of the inputs of all jobs that `work` opens and runs on this thread.
    pub fn survey<E>(work: impl FnOnce() -> Result<(), E>) -> Result<Self, E> {
        let empty = || Self {
            format: FORMAT,
            inputs: BTreeMap::new(),
        };
        SURVEY.set(Some(empty()));
        let worked = work();
        let profile = SURVEY.take().unwrap_or_else(empty);
        worked.map(|()| profile)
    }

    pub fn from_json(json: &[u8]) -> Option<Self> {
        let profile: Self = serde_json::from_slice(json).ok()?;
        (profile.format == FORMAT && profile.inputs.len() <= MAX_INPUTS).then_some(profile)
    }

    fn add(&mut self, input: &str, value: f64) {
        if self.inputs.len() < MAX_INPUTS && !self.inputs.contains_key(input) {
            self.inputs.insert(input.into(), Moments::default());
        }
        if let Some(moments) = self.inputs.get_mut(input) {
            moments.add(value, u64::MAX);
        }
    }
}

/// Each input's recent values, in standard deviations from training's mean.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recent(BTreeMap<String, Moments>);

/// Watches one job's inputs.
#[derive(Clone, Default)]
pub struct Gauge {
    profile: Option<Arc<Profile>>,
    surveying: bool,
    pub(crate) recent: Recent,
}

impl Gauge {
    pub fn new(profile: Option<Arc<Profile>>) -> Self {
        Self {
            profile,
            surveying: SURVEY.with_borrow(Option::is_some),
            recent: Recent::default(),
        }
    }

    pub fn is_watching(&self) -> bool {
        self.surveying || self.profile.is_some()
    }

    pub fn see(&mut self, input: &str, value: f64) {
        if !value.is_finite() {
            return;
        }
        if self.surveying {
            SURVEY.with_borrow_mut(|survey| survey.as_mut().map(|it| it.add(input, value)));
        }
        let Some(trained) = self.profile.as_ref().and_then(|it| it.inputs.get(input)) else {
            return;
        };
        let recent = match self.recent.0.get_mut(input) {
            Some(recent) => recent,
            None => self.recent.0.entry(input.into()).or_default(),
        };
        let standard = (value - trained.mean) / trained.unit();
        recent.add(standard.clamp(-FURTHEST, FURTHEST), trained.memory());
    }

    /// The drift of each input of which enough has been seen.
    pub fn drifts(&self) -> impl Iterator<Item = (&str, f64)> {
        self.recent.0.iter().filter_map(|(input, recent)| {
            let trained = self.profile.as_ref()?.inputs.get(input)?;
            let spread = recent.variance.sqrt() - trained.variance.sqrt() / trained.unit();
            let drift = (100.0 * recent.mean.hypot(spread)).round() / 100.0;
            let enough = 2 * recent.count >= trained.memory();
            (enough && drift.is_finite()).then_some((input.as_str(), drift))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a standard deviation of `spread`.
    fn wave(level: f64, spread: f64, count: u32) -> impl Iterator<Item = f64> {
        (0..count).map(move |at| level + spread * 2f64.sqrt() * f64::from(at).sin())
    }

    fn drift(trained: impl Iterator<Item = f64>, live: impl Iterator<Item = f64>) -> Option<f64> {
        let profile = Profile::survey(|| {
            let mut gauge = Gauge::new(None);
            trained.for_each(|value| gauge.see("load", value));
            Ok::<(), ()>(())
        });
        let json = serde_json::to_vec(&profile.unwrap()).unwrap();
        let mut gauge = Gauge::new(Profile::from_json(&json).map(Arc::new));
        live.for_each(|value| gauge.see("load", value));
        gauge.drifts().next().map(|(_, drift)| drift)
    }

    #[test]
    fn drift_is_the_change_of_level_and_of_spread_in_deviations_of_training() {
        for (level, spread, expected) in [(40.0, 2.0, 0.0), (48.0, 2.0, 4.0), (46.0, 10.0, 5.0)] {
            let found = drift(wave(40.0, 2.0, 8000), wave(level, spread, 8000)).unwrap();
            assert!((found - expected).abs() < 0.05, "{found} for {expected}");
        }
    }

    #[test]
    fn a_wild_value_or_a_fault_that_has_passed_is_no_drift_and_a_few_values_say_nothing() {
        let trained = || wave(40.0, 2.0, 8000);
        assert!(drift(trained(), trained().chain([1e30, f64::NAN])).unwrap() < 0.3);
        assert!(drift(trained(), wave(60.0, 2.0, 8000).chain(trained())).unwrap() < 0.1);
        assert_eq!(drift(trained(), wave(60.0, 2.0, 100)), None);
    }

    #[test]
    fn an_input_that_stood_still_drifts_only_when_it_moves() {
        assert_eq!(drift(wave(0.0, 0.0, 99), wave(0.0, 0.0, 99)), Some(0.0));
        assert_eq!(
            drift(wave(0.0, 0.0, 99), wave(5.0, 0.0, 99)),
            Some(FURTHEST)
        );
    }
}
