//! Trains models, makes cycles and plays them as streams.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use takt_pipeline::{Job, Trial};
use takt_wire::{Column, Decision, Finding, Mode, Moment, Samples, Setpoint, Verdict, time};

use crate::settings::Tags;
use crate::{Breakage, Method, Model, Settings, train};

/// Names every seed on which the check fails.
pub fn on_seeds(seeds: Range<u64>, check: impl Fn(u64)) {
    let fails = |seed: &u64| catch_unwind(AssertUnwindSafe(|| check(*seed))).is_err();
    let failed: Vec<u64> = seeds.filter(fails).collect();
    assert!(failed.is_empty(), "the seeds {failed:?}");
}

pub fn tags(tool: bool, running: bool) -> Tags {
    Tags {
        signals: vec!["spindle_load".into()],
        tool: tool.then(|| "tool".into()),
        running: running.then(|| "running=1".parse().unwrap()),
        ..Tags::default()
    }
}

pub fn trained(tags: Tags, method: Method, cycles: impl Iterator<Item = Samples>) -> Arc<Model> {
    let cycles: Vec<_> = cycles.map(|samples| (String::new(), samples)).collect();
    let period_ns = cycles[0].1.time_ns[1] - cycles[0].1.time_ns[0];
    let trained = train::fit(tags, period_ns, &cycles, Some(method), &());
    Arc::new(trained.unwrap().model)
}

/// A job in mode `auto`, and all that it has said.
pub struct Rig {
    pub trial: Trial,
    pub verdicts: Vec<Verdict>,
    pub holds: Vec<Setpoint>,
}

impl Rig {
    pub fn new(model: &Arc<Model>) -> Self {
        Self::of(Breakage::open(Settings::default(), Some(model.clone())).unwrap())
    }

    pub fn of(job: Breakage) -> Self {
        Self {
            trial: Trial::new(job, "test", Mode::Auto),
            verdicts: Vec::new(),
            holds: Vec::new(),
        }
    }

    pub fn note(&mut self, decision: Decision) {
        for ruling in decision.rulings {
            self.verdicts.extend(ruling.verdicts);
            self.holds.extend(ruling.setpoints);
        }
    }

    /// With no beginning and no end, as tags come.
    pub fn stream(&mut self, samples: &Samples) -> &mut Self {
        let now_ns = samples.time_ns.last().copied().unwrap_or_default();
        let decision = self.trial.reading(samples.clone(), Moment::fresh(now_ns));
        self.note(decision);
        self
    }

    pub fn with(&self, finding: Finding) -> Vec<&Verdict> {
        let verdicts = self.verdicts.iter();
        verdicts.filter(|v| v.verdict == finding).collect()
    }

    /// Those of the verdicts that are not `ok`.
    pub fn reasons(&self) -> Vec<&str> {
        let others = self.verdicts.iter().filter(|v| v.verdict != Finding::Ok);
        others.map(|verdict| &verdict.reason[..]).collect()
    }

    #[track_caller]
    pub fn assert_no_alarm(&self) {
        let quiet = self.with(Finding::Alarm).is_empty() && self.holds.is_empty();
        assert!(quiet, "{:?}", self.reasons());
    }
}

pub fn time_ns(verdict: &Verdict) -> i64 {
    time::from_timestamp(verdict.time.unwrap())
}

/// A machine other than the simulator's: any rate, any number of passes, and more scatter.
pub struct Shop {
    random: ChaCha8Rng,
    pub period_ns: i64,
    /// Each pass's tool, seconds and load.
    passes: Vec<(u32, f64, f64)>,
    /// The noise, and the most by which load and pace vary, as shares.
    scatter: [f64; 3],
    /// The seconds in air before and after a pass, and those in which the load builds up.
    air: f64,
    ramp: f64,
    ripple: f64,
    now_ns: i64,
    /// The times at which the last broken cut broke and ended.
    pub broken_ns: (i64, i64),
}

impl Shop {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let rate = [10, 20, 50, 100, 250][seed as usize % 5];
        let scale = if rate < 50 { 3.0 } else { 1.0 };
        let passes = (0..random.random_range(1..=4)).map(|at| {
            let seconds = scale * random.random_range(1.5..3.0);
            (1 + at % 3, seconds, random.random_range(20.0..70.0))
        });
        Self {
            passes: passes.collect(),
            period_ns: time::SECOND / rate,
            scatter: [0.04, 0.06, 0.06].map(|most| random.random_range(0.0..most)),
            air: scale * random.random_range(0.1..0.5),
            ramp: scale * random.random_range(0.001..0.2),
            ripple: random.random_range(-0.1..0.15f64).max(0.0),
            now_ns: time::SECOND,
            broken_ns: (0, 0),
            random,
        }
    }

    /// Whether its load alone tells where a part ends: there is one pass, and 1.5 s of rest.
    pub fn is_plain(&self) -> bool {
        self.passes.len() == 1 && 3.0 * self.air > 1.5
    }

    pub fn passes(&self) -> usize {
        self.passes.len()
    }

    /// A wait of any length and then a part, whose pass `breaks` may break half way.
    pub fn cycle(&mut self, breaks: Option<usize>) -> Samples {
        const AIR_LOAD: f64 = 5.0;
        let [noise, load, pace] = self.scatter;
        let period = time::to_seconds(self.period_ns);
        let wait = (self.random.random_range(1.0..6.0) * self.air / period) as usize;
        let mut rows = vec![(self.passes[0].0, 0.0, 0.0); wait];
        let stock = 1.0 + load * self.random.random_range(-1.0..1.0);
        for (pass, &(tool, seconds, load)) in self.passes.iter().enumerate() {
            let step = period * (1.0 + pace * self.random.random_range(-1.0..1.0));
            for at in 0..((seconds + 2.0 * self.air) / step) as usize {
                let cut = at as f64 * step - self.air;
                let engaged = (cut.min(seconds - cut) / self.ramp).clamp(0.0, 1.0);
                let mut cutting = engaged * stock * load * (1.0 + self.ripple * (4.0 * cut).sin());
                if breaks == Some(pass) && (seconds / 2.0..seconds).contains(&cut) {
                    let now_ns = self.now_ns + rows.len() as i64 * self.period_ns;
                    if self.broken_ns.0 < self.now_ns {
                        self.broken_ns.0 = now_ns;
                    }
                    self.broken_ns.1 = now_ns;
                    cutting *= 0.2;
                }
                rows.push((tool, cutting, 1.0));
            }
        }
        let mut load = |(_, cutting, _): &(u32, f64, f64)| {
            AIR_LOAD + cutting + noise * 30.0 * self.random.sample::<f64, _>(StandardNormal)
        };
        let columns = vec![
            Column::of_numbers("spindle_load", rows.iter().map(&mut load).collect()),
            Column::of_numbers("tool", rows.iter().map(|row| row.0.into()).collect()),
            Column::of_numbers("running", rows.iter().map(|row| row.2).collect()),
        ];
        let time_ns = (0..rows.len() as i64).map(|at| self.now_ns + at * self.period_ns);
        let time_ns = time_ns.collect();
        self.now_ns += rows.len() as i64 * self.period_ns;
        Samples { time_ns, columns }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }
}
