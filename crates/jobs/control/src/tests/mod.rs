//! A small plant that knows nothing of tobacco, and the loop around it.

mod safety;
mod steering;
mod training;

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::Value;
use takt_pipeline::{Job, Trial};
use takt_wire::{Column, Decision, Mode, Moment, Samples, Verdict, time};

use crate::{Control, Method, Model, Recipe, Settings};

const PERIOD_NS: i64 = 20 * time::MILLISECOND;
const TARGET: f64 = 60.0;

pub(crate) fn row(time_ns: i64, values: &[(&str, f64)]) -> Samples {
    let column = |(name, value): &(&str, f64)| Column::of_numbers(*name, vec![*value]);
    Samples {
        time_ns: vec![time_ns],
        columns: values.iter().map(column).collect(),
    }
}

fn table(rows: impl Iterator<Item = Samples>) -> Samples {
    let join = |mut table: Samples, row: Samples| {
        table.time_ns.extend(row.time_ns);
        for (column, cell) in table.columns.iter_mut().zip(row.columns) {
            column.numbers.extend(cell.numbers);
        }
        table
    };
    rows.reduce(join).unwrap()
}

fn set(row: &mut Samples, tag: &str, value: f64) {
    let column = row.columns.iter_mut().find(|it| it.name == tag);
    column.unwrap().numbers.fill(value);
}

/// A cooler: opening the valve lowers the temperature, and the load raises it 8 periods later.
struct Plant {
    rng: ChaCha8Rng,
    now_ns: i64,
    gain: f64,
    dead_time: usize,
    valve: f64,
    load: f64,
    load_swings: f64,
    /// What no tag shows.
    hidden: f64,
    past: VecDeque<(f64, f64)>,
    cooling: f64,
    temperature: f64,
    idle: Vec<f64>,
}

impl Plant {
    fn new(seed: u64) -> Self {
        Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            now_ns: 1_800_000_000 * time::SECOND,
            gain: -0.5,
            dead_time: 4,
            valve: 50.0,
            load: 0.0,
            load_swings: 0.3,
            hidden: 0.0,
            past: vec![(50.0, 0.0); 16].into(),
            cooling: 0.0,
            temperature: TARGET,
            idle: vec![0.0; 2],
        }
    }

    fn noise(&mut self, sd: f64) -> f64 {
        sd * self.rng.sample::<f64, _>(StandardNormal)
    }

    fn step(&mut self) -> Samples {
        self.now_ns += PERIOD_NS;
        self.load = 0.98 * self.load + self.noise(self.load_swings);
        self.past.pop_back();
        self.past.push_front((self.valve, self.load));
        self.cooling +=
            (1.0 - (-1.0 / 6.0_f64).exp()) * (self.past[self.dead_time].0 - 50.0 - self.cooling);
        self.temperature = TARGET + self.gain * self.cooling + self.past[8].1 + self.hidden;
        let values = [
            ("valve", self.valve),
            ("running", 1.0),
            ("load", self.load),
            ("flow", 2.0 * self.cooling + self.noise(0.01)),
            ("temperature", self.temperature + self.noise(0.1)),
        ];
        let jitter_ns = self.rng.random_range(-PERIOD_NS / 5..PERIOD_NS / 5);
        let mut row = row(self.now_ns + jitter_ns, &values);
        for index in 0..self.idle.len() {
            self.idle[index] = [0.0, 0.9, 0.999][index % 3] * self.idle[index] + self.noise(1.0);
            row.columns.push(Column::of_numbers(
                format!("idle{index}"),
                vec![self.idle[index]],
            ));
        }
        row
    }

    /// A history in which `rule` sets the valve from the count of periods and the last reading.
    fn history(&mut self, periods: usize, mut rule: impl FnMut(usize, f64, &mut Self)) -> Samples {
        table((0..periods).map(|count| {
            let row = self.step();
            rule(count, row.column("temperature").unwrap().numbers[0], self);
            row
        }))
    }

    fn step_test(&mut self, periods: usize) -> Samples {
        self.history(periods, |count, _, plant| {
            plant.hidden += plant.noise(0.01);
            if count % 25 == 24 {
                plant.valve = plant.rng.random_range(44.0..56.0);
            }
        })
    }
}

fn recipe() -> Recipe {
    Recipe {
        target: "temperature".into(),
        manipulated: Some("valve".into()),
        method: Some(Method::Linear),
        ..Recipe::default()
    }
}

fn train(recipe: &Recipe, history: Samples) -> Result<Arc<Model>, String> {
    let model = recipe
        .fit(&[history], PERIOD_NS, &())
        .and_then(|it| it.into_model());
    model.map(Arc::new).map_err(|failure| failure.to_string())
}

static MODEL: LazyLock<Arc<Model>> =
    LazyLock::new(|| train(&recipe(), Plant::new(1).step_test(2000)).unwrap());

fn settings() -> Settings {
    Settings {
        target: Some(TARGET),
        min: Some(20.0),
        max: Some(80.0),
        max_step: Some(2.0),
        ..Settings::default()
    }
}

struct Rig {
    plant: Plant,
    trial: Trial,
    /// Whether the plant takes setpoints.
    obeys: bool,
    verdict: Option<Verdict>,
}

impl Rig {
    fn with(settings: Settings, model: Option<Arc<Model>>) -> Self {
        Self {
            plant: Plant::new(2),
            trial: Trial::new(Control::open(settings, model).unwrap(), "", Mode::Auto),
            obeys: true,
            verdict: None,
        }
    }

    /// A loop that has settled.
    fn new() -> Self {
        let mut rig = Self::with(settings(), Some(MODEL.clone()));
        rig.run(100);
        rig
    }

    fn moment(&self) -> Moment {
        Moment::fresh(self.plant.now_ns)
    }

    fn take(&mut self, decision: &Decision) -> Option<f64> {
        self.verdict = decision.verdicts().last().cloned();
        let value = decision.setpoints().last()?.value;
        self.plant.valve = if self.obeys { value } else { self.plant.valve };
        Some(value)
    }

    /// One period, whose row is tampered with. Gives the setpoint.
    fn step_with(&mut self, tamper: impl FnOnce(&mut Samples)) -> Option<f64> {
        let mut row = self.plant.step();
        tamper(&mut row);
        let decision = self.trial.reading(row, self.moment());
        self.take(&decision)
    }

    fn step(&mut self) -> Option<f64> {
        self.step_with(|_| ())
    }

    /// The true errors.
    fn run(&mut self, periods: usize) -> Vec<f64> {
        let error = |_| {
            self.step();
            self.plant.temperature - TARGET
        };
        (0..periods).map(error).collect()
    }

    fn hold(&self) -> String {
        let hold = self.verdict.as_ref().and_then(|it| it.details.get("hold"));
        hold.and_then(Value::as_str).unwrap_or_default().into()
    }

    /// Why the command was refused.
    fn command(&mut self, name: &str, arguments: Value) -> Option<String> {
        let status = self
            .trial
            .command(name, arguments, self.plant.now_ns)
            .status;
        status.unwrap().commands.pop().unwrap().reason
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn rms(errors: &[f64]) -> f64 {
    (crate::dot(errors, errors) / errors.len() as f64).sqrt()
}
