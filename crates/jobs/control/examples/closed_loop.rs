//! Steers the simulated maker in virtual time, beside an inspector and the best PI controller.
//!
//! `closed_loop [SEEDS [CASE]]` prints one JSON line for each case and seed. Each seed trains on a
//! step test of its own, and is then judged on batches that the training did not see.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use takt_control::{Control, Method, Recipe, Settings};
use takt_learn::Failure;
use takt_pipeline::{Job, Trial};
use takt_simulator::Machine;
use takt_simulator::maker::{self, DRAW_RESISTANCE, Maker, Process, STEP_S, Scenario, Step};
use takt_wire::{Mode, Moment};

const STEPS_PER_HOUR: usize = (3600.0 / STEP_S) as usize;
const STEPS: usize = 8 * STEPS_PER_HOUR;
/// The first hour is not judged: no controller has seen the first batch and trays made.
const UNJUDGED: usize = STEPS_PER_HOUR;
const MIN_MG: f64 = 630.0;
const MAX_MG: f64 = 740.0;
const MAX_STEP_MG: f64 = 4.0;
const TOLERANCE: f64 = 15.0;

#[derive(Default)]
struct Case {
    name: &'static str,
    trained_on: Scenario,
    /// The plant that is steered, if it is not the one of the history.
    steered: Option<Scenario>,
    laboratory_alone: bool,
    feedback_alone: bool,
    economy: f64,
    /// Lets training choose, which the sweep has no time for.
    tries_lstm: bool,
}

fn cases() -> Vec<Case> {
    let with = |change: fn(&mut Scenario)| {
        let mut scenario = Scenario::default();
        change(&mut scenario);
        scenario
    };
    let plain = |name| Case {
        name,
        ..Case::default()
    };
    let swept = |name, change| Case {
        trained_on: with(change),
        ..plain(name)
    };
    let wrong = |name, change| Case {
        steered: Some(with(change)),
        ..plain(name)
    };
    vec![
        Case {
            tries_lstm: true,
            ..plain("nominal")
        },
        swept("sweep: gain 0.1", |it| it.gain = 0.1),
        swept("sweep: gain 0.2", |it| it.gain = 0.2),
        swept("sweep: quiet rods and filters", |it| {
            (it.rod_sd, it.weight_sd_mg, it.filter_share, it.tray_sd_pct) = (3.5, 18.0, 0.55, 2.0);
        }),
        swept("sweep: rough rods and filters", |it| {
            (it.rod_sd, it.weight_sd_mg, it.filter_share, it.tray_sd_pct) = (5.5, 25.0, 0.7, 3.0);
        }),
        swept("sweep: dead time 15 s", |it| it.dead_time_s = 15.0),
        swept("sweep: dead time 35 s, lag 20 s", |it| {
            (it.dead_time_s, it.lag_s) = (35.0, 20.0)
        }),
        swept("sweep: twice the hidden drift", |it| it.drift_sd *= 2.0),
        swept("sweep: hoppers that do not blend", |it| it.blending_s = 0.0),
        wrong("wrong: gain x2", |it| it.gain *= 2.0),
        wrong("wrong: gain /2", |it| it.gain /= 2.0),
        wrong("wrong: dead time +half", |it| it.dead_time_s = 40.0),
        wrong("wrong: dead time -half", |it| it.dead_time_s = 10.0),
        wrong("wrong: gain x2, dead time +half", |it| {
            (it.gain, it.dead_time_s) = (0.3, 40.0)
        }),
        Case {
            laboratory_alone: true,
            ..plain("laboratory alone")
        },
        Case {
            feedback_alone: true,
            ..plain("no feed-forward")
        },
        Case {
            economy: 0.1,
            ..plain("economy 0.1")
        },
    ]
}

/// Of the true values, not of what the gauge said.
#[derive(Serialize)]
struct Outcome {
    rms: f64,
    /// The standard deviation of the batches' means.
    batch_spread: f64,
    out_of_tolerance_pct: f64,
    weight_mg: f64,
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
    sum / count
}

fn rms(steps: &[Step]) -> f64 {
    let judged = steps[UNJUDGED..].iter().filter(|step| step.running);
    mean(judged.map(|step| (step.draw_resistance - DRAW_RESISTANCE).powi(2))).sqrt()
}

impl Outcome {
    fn of(steps: &[Step]) -> Self {
        let judged = || steps[UNJUDGED..].iter().filter(|step| step.running);
        let mut batches: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
        for step in judged() {
            batches
                .entry(step.batch)
                .or_default()
                .push(step.draw_resistance);
        }
        let means: Vec<f64> = batches
            .into_values()
            .map(|it| mean(it.into_iter()))
            .collect();
        let middle = mean(means.iter().copied());
        // The normal density of single rods, summed over the tolerance.
        let within = |step: &Step| {
            let sds = |cell: i32| {
                let value = DRAW_RESISTANCE + TOLERANCE * (f64::from(cell) + 0.5) / 100.0;
                (value - step.draw_resistance) / step.draw_resistance_sd
            };
            let density = mean((-100..100).map(|cell| (-0.5 * sds(cell).powi(2)).exp()));
            2.0 * TOLERANCE * density / (step.draw_resistance_sd * std::f64::consts::TAU.sqrt())
        };
        Self {
            rms: rms(steps),
            batch_spread: mean(means.iter().map(|it| (it - middle).powi(2))).sqrt(),
            out_of_tolerance_pct: 100.0 * (1.0 - mean(judged().step_by(5).map(within))),
            weight_mg: mean(judged().map(|step| step.weight_mg)),
        }
    }
}

/// Runs the plant under a rule that gives the change of the target weight.
fn run(plant: &Scenario, mut rule: impl FnMut(usize, &Step) -> f64) -> Vec<Step> {
    let mut process = Process::new(plant);
    let step = |count| {
        let step = process.step();
        if step.running {
            let moved = process.target_weight_mg + rule(count, &step);
            process.target_weight_mg = moved.clamp(MIN_MG, MAX_MG);
        }
        step
    };
    (0..STEPS).map(step).collect()
}

/// Takes 20 rods every 20 minutes, knows the true gain, and corrects the share of the error that
/// does best in hindsight.
fn inspector(plant: &Scenario) -> Vec<Step> {
    let correcting = |share: f64| {
        run(plant, |count, step| {
            let due = f64::from(u8::from(count % (STEPS_PER_HOUR / 3) == STEPS_PER_HOUR / 6));
            due * share * (DRAW_RESISTANCE - step.sample) / plant.gain
        })
    };
    let runs = [0.25, 0.5, 0.75, 1.0].map(correcting).into_iter();
    runs.min_by(|a, b| rms(a).total_cmp(&rms(b)))
        .unwrap_or_default()
}

/// On the gauge, under the same limits, and tuned on the very run that it is judged on.
fn best_pi(plant: &Scenario) -> Vec<Step> {
    let pi = |(proportional, integral): (f64, f64)| {
        let mut before = 0.0;
        run(plant, |_, step| {
            let error = (DRAW_RESISTANCE - step.gauge) / plant.gain;
            let change =
                proportional * (error - std::mem::replace(&mut before, error)) + integral * error;
            change.clamp(-MAX_STEP_MG, MAX_STEP_MG)
        })
    };
    let mut best = (f64::INFINITY, (0.3, 0.02));
    for ratio in [4.0_f64, 2.0, 1.4, 1.15] {
        let (proportional, integral) = best.1;
        for (p, i) in (-2..=2).flat_map(|p| (-2..=2).map(move |i| (p, i))) {
            let gains = (proportional * ratio.powi(p), integral * ratio.powi(i));
            let error = rms(&pi(gains));
            if error < best.0 {
                best = (error, gains);
            }
        }
    }
    pi(best.1)
}

fn train(case: &Case, seed: u64) -> Result<takt_control::Model, Failure> {
    let scenario = Scenario {
        seed: !seed,
        ..case.trained_on.clone()
    };
    let (period_ns, mut maker) = (scenario.period_ns(), Maker::new(scenario, 0));
    let (history, target, other) = match case.laboratory_alone {
        true => (
            maker.step_test(48 * STEPS_PER_HOUR, 15.0, 120),
            maker::LABORATORY,
            maker::GAUGE,
        ),
        false => (
            maker.step_test(6 * STEPS_PER_HOUR, 8.0, 20),
            maker::GAUGE,
            maker::LABORATORY,
        ),
    };
    let mut recipe = Recipe {
        target: target.into(),
        manipulated: Some(maker::HANDLE.into()),
        ignore: vec![other.into()],
        join: maker::JOINS.map(Into::into).into(),
        method: (!case.tries_lstm).then_some(Method::Linear),
        ..Recipe::default()
    };
    if case.feedback_alone {
        recipe.join.clear();
        recipe.ignore = history.columns.iter().map(|it| it.name.clone()).collect();
        recipe.running = Some("running".parse()?);
    }
    recipe.fit(&[history], period_ns, &())?.into_model()
}

fn mpc(case: &Case, plant: &Scenario) -> Result<Vec<Step>, Failure> {
    let settings = Settings {
        target: Some(DRAW_RESISTANCE),
        tolerance: Some(TOLERANCE),
        min: Some(MIN_MG),
        max: Some(MAX_MG),
        max_step: Some(MAX_STEP_MG),
        economy: case.economy,
        ..Settings::default()
    };
    let model = Arc::new(train(case, plant.seed)?);
    let job = Control::open(settings, Some(model)).map_err(|mistakes| mistakes.join("; "))?;
    let mut trial = Trial::new(job, "", Mode::Auto);
    let mut maker = Maker::new(plant.clone(), 0);
    let step = |count: i64| {
        let now_ns = count * plant.period_ns();
        let decision = trial.reading(maker.advance(now_ns), Moment::fresh(now_ns));
        for setpoint in decision.setpoints() {
            maker.apply(&setpoint.name, setpoint.value, None)?;
        }
        Ok(maker.latest())
    };
    (1..=STEPS as i64).map(step).collect()
}

fn main() -> Result<(), Failure> {
    takt_model::runtime::allow_download();
    let mut arguments = std::env::args().skip(1);
    let seeds: u64 = arguments.next().map_or(Ok(20), |it| it.parse())?;
    let only = arguments.next().unwrap_or_default();
    for case in cases().iter().filter(|case| case.name.contains(&only)) {
        for seed in 1..=seeds {
            let plant = Scenario {
                seed,
                ..case.steered.as_ref().unwrap_or(&case.trained_on).clone()
            };
            let steered = mpc(case, &plant).map(|steps| Outcome::of(&steps));
            let line = serde_json::json!({
                "case": case.name,
                "seed": seed,
                "mpc": steered.as_ref().ok(),
                "failure": steered.as_ref().err().map(ToString::to_string),
                "pi": Outcome::of(&best_pi(&plant)),
                "inspector": Outcome::of(&inspector(&plant)),
            });
            println!("{line}");
        }
    }
    Ok(())
}
