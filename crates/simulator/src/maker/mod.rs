//! A cigarette maker, whose draw resistance is steered through `target_weight`.
//!
//! | tags | from |
//! |---|---|
//! | `target_weight`, `running`, `speed`, `batch`, `tray`, `rod_weight`, `draw_resistance` | the maker |
//! | `rejected` | the maker, if it reports single rods |
//! | `moisture`, `line_batch`, `filling_value` | the tobacco line, one batch ahead |
//! | `made_tray`, `filter_drop` | the filter-rod machine, three trays ahead |
//! | `humidity` | the utilities |
//! | `lab_draw_resistance` | the laboratory: late, and stamped with the time of sampling |
//! | `aux_01`, ... | nothing that matters |

mod process;

use std::collections::VecDeque;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Column, Reading, Samples, time};

use crate::{Machine, News};
pub use process::{DRAW_RESISTANCE, Process, STEP_S, Step, WEIGHT_MG};
use process::{RODS_PER_STEP, Wander, normal};

pub const HANDLE: &str = "target_weight";
pub const GAUGE: &str = "draw_resistance";
pub const LABORATORY: &str = "lab_draw_resistance";
/// How the tags from upstream are joined, as `takt train control --join` takes it.
pub const JOINS: [&str; 2] = [
    "filling_value:line_batch=batch",
    "filter_drop:made_tray=tray",
];

/// What the maker's own control accepts.
const WEIGHTS_MG: (f64, f64) = (600.0, 780.0);
const REJECTED_SHARE: f64 = 0.01;

/// A cigarette maker. Its times are the process's own, which `speed` compresses.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The same seed gives the same batches, trays and stops.
    pub seed: u64,
    /// How many times faster than life it runs. It reports every 5 s of its own time.
    pub speed: f64,
    /// Draw resistance per weight, in mmWG per mg.
    pub gain: f64,
    /// From a new target weight to its first trace at the gauge.
    pub dead_time_s: f64,
    /// The time constant of the weight control.
    pub lag_s: f64,
    /// The time constant with which the hoppers blend one tray or batch into the next.
    pub blending_s: f64,
    /// The standard deviation of draw resistance from rod to rod, in mmWG.
    pub rod_sd: f64,
    /// The standard deviation of weight from rod to rod.
    pub weight_sd_mg: f64,
    /// The filter's share of the draw resistance.
    pub filter_share: f64,
    /// The standard deviation of the filters' pressure drop from tray to tray.
    pub tray_sd_pct: f64,
    /// The standard deviation of the tobacco's filling value from batch to batch.
    pub batch_sd_pct: f64,
    /// How long a batch of tobacco lasts.
    pub batch_minutes: f64,
    /// The standard deviation of a drift that no tag shows, in mmWG.
    pub drift_sd: f64,
    /// How often it stops, for 90 s each time.
    pub stops_per_hour: f64,
    /// How often the laboratory takes 20 rods.
    pub sample_every_minutes: f64,
    /// How much later the laboratory reports.
    pub sample_late_minutes: f64,
    /// How many tags have nothing to do with draw resistance.
    pub idle_tags: u8,
    /// Reports each of its 200 rods a second in place of their mean.
    pub single_rods: bool,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 1,
            speed: 1.0,
            gain: 0.15,
            dead_time_s: 25.0,
            lag_s: 10.0,
            blending_s: 20.0,
            rod_sd: 4.5,
            weight_sd_mg: 21.0,
            filter_share: 0.62,
            tray_sd_pct: 2.5,
            batch_sd_pct: 2.0,
            batch_minutes: 40.0,
            drift_sd: 0.6,
            stops_per_hour: 0.5,
            sample_every_minutes: 5.0,
            sample_late_minutes: 3.0,
            idle_tags: 78,
            single_rods: false,
        }
    }
}

impl Scenario {
    /// The time from one report to the next.
    pub fn period_ns(&self) -> i64 {
        time::from_seconds(STEP_S / self.speed).clamp(time::MILLISECOND, 3600 * time::SECOND)
    }
}

fn steps_in(minutes: f64) -> u64 {
    (minutes * 60.0 / STEP_S).round() as u64
}

pub struct Maker {
    scenario: Scenario,
    process: Process,
    /// For what only the tags need, so that the process is the same with and without them.
    rng: ChaCha8Rng,
    idle: Vec<(String, Wander)>,
    now_ns: i64,
    steps: u64,
    last: Step,
    /// The step at which each sample's result is due, when it was taken, and the result.
    in_the_laboratory: VecDeque<(u64, i64, f64)>,
    news: Vec<News>,
}

impl Maker {
    pub fn new(scenario: Scenario, start_ns: i64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(!scenario.seed);
        let idle = |number: u8| {
            let seconds = [1.0, 60.0, 600.0, 3600.0][usize::from(number % 4)];
            (format!("aux_{number:02}"), Wander::over(seconds, &mut rng))
        };
        Self {
            idle: (1..=scenario.idle_tags).map(idle).collect(),
            process: Process::new(&scenario),
            scenario,
            rng,
            now_ns: start_ns,
            steps: 0,
            last: Step::default(),
            in_the_laboratory: VecDeque::new(),
            news: Vec::new(),
        }
    }

    /// The latest step, with the truth that no tag gives away.
    pub fn latest(&self) -> Step {
        self.last
    }

    /// A historian's table of the next `steps`, in which the target weight goes up and down by
    /// `amplitude_mg` and is held for one to three times `hold_steps`.
    pub fn step_test(&mut self, steps: usize, amplitude_mg: f64, hold_steps: usize) -> Samples {
        let mut table = Samples::default();
        let (mut side, mut next_move) = (1.0, hold_steps);
        for step in 0..steps {
            if step == next_move {
                self.process.target_weight_mg = WEIGHT_MG + side * amplitude_mg;
                side = -side;
                next_move += self.rng.random_range(hold_steps..=3 * hold_steps);
            }
            self.step();
            let mut row = self.row(true);
            row.push((LABORATORY, self.sample().unwrap_or(f64::NAN)));
            append(&mut table, self.now_ns, row);
        }
        table
    }

    fn step(&mut self) {
        let before = std::mem::replace(&mut self.last, self.process.step());
        self.now_ns += self.scenario.period_ns();
        self.steps += 1;
        for (_, wander) in &mut self.idle {
            wander.next(&mut self.rng);
        }
        let now = self.last;
        let text = match (before.running, now.running) {
            _ if self.steps == 1 => return,
            (true, false) => "the maker stops".into(),
            (false, true) => "the maker runs again".into(),
            _ if before.batch != now.batch => format!("tobacco batch {} comes in", now.batch),
            _ => return,
        };
        let time_ns = self.now_ns;
        self.news.push(News { time_ns, text });
    }

    fn sample(&self) -> Option<f64> {
        let every = steps_in(self.scenario.sample_every_minutes).max(1);
        (self.last.running && self.steps.is_multiple_of(every)).then_some(self.last.sample)
    }

    fn row(&self, with_rod_means: bool) -> Vec<(&str, f64)> {
        let step = self.last;
        let speed = match (step.running, step.splicing) {
            (false, _) => 0.0,
            (_, true) => 8000.0,
            _ => 12000.0,
        };
        let mut row = vec![
            (HANDLE, step.target_weight_mg),
            ("running", f64::from(u8::from(step.running))),
            ("speed", speed),
            ("batch", step.batch as f64),
            ("tray", step.tray as f64),
            ("moisture", step.moisture_pct),
            ("line_batch", step.line_batch as f64),
            ("filling_value", step.filling_value),
            ("made_tray", step.made_tray as f64),
            ("filter_drop", step.filter_drop),
            ("humidity", step.humidity_pct),
        ];
        if with_rod_means {
            let measured = |mean| if step.running { mean } else { f64::NAN };
            row.push(("rod_weight", measured(step.scanner_mg)));
            row.push((GAUGE, measured(step.gauge)));
        }
        let idle = self.idle.iter();
        row.extend(idle.map(|(name, wander)| (name.as_str(), 50.0 + 5.0 * wander.value)));
        row
    }

    /// A rejected rod is loosely filled, so its values would mislead.
    fn rods(&mut self) -> Samples {
        let (step, period_ns) = (self.last, self.scenario.period_ns());
        let mut table = Samples::default();
        for left in (0..RODS_PER_STEP as i64).rev() {
            let rejected = f64::from(u8::from(self.rng.random_bool(REJECTED_SHARE)));
            let weight_mg = step.weight_mg + step.weight_sd_mg * normal(&mut self.rng);
            let resistance = step.gauge + step.draw_resistance_sd * normal(&mut self.rng);
            let rod = vec![
                ("rod_weight", weight_mg - 150.0 * rejected),
                (GAUGE, resistance - 25.0 * rejected),
                ("rejected", rejected),
            ];
            let time_ns = self.now_ns - left * period_ns / RODS_PER_STEP as i64;
            append(&mut table, time_ns, rod);
        }
        table
    }
}

fn append(table: &mut Samples, time_ns: i64, row: Vec<(&str, f64)>) {
    table.time_ns.push(time_ns);
    for (index, (name, value)) in row.into_iter().enumerate() {
        match table.columns.get_mut(index) {
            Some(column) => column.numbers.push(value),
            None => table.columns.push(Column::of_numbers(name, vec![value])),
        }
    }
}

fn single(time_ns: i64, row: Vec<(&str, f64)>) -> Samples {
    let mut table = Samples::default();
    append(&mut table, time_ns, row);
    table
}

impl Machine for Maker {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let mut samples = Vec::new();
        while self.now_ns + self.scenario.period_ns() <= until_ns {
            self.step();
            if let Some(result) = self.sample() {
                let due = self.steps + steps_in(self.scenario.sample_late_minutes);
                self.in_the_laboratory.push_back((due, self.now_ns, result));
            }
            let due = |sample: &mut (u64, i64, f64)| sample.0 <= self.steps;
            if let Some((_, taken_ns, result)) = self.in_the_laboratory.pop_front_if(due) {
                samples.push(single(taken_ns, vec![(LABORATORY, result)]));
            }
            samples.push(single(self.now_ns, self.row(!self.scenario.single_rods)));
            if self.scenario.single_rods && self.last.running {
                samples.push(self.rods());
            }
        }
        Reading {
            samples,
            ..Reading::default()
        }
    }

    fn apply(&mut self, name: &str, value: f64, _: Option<&str>) -> Result<f64, String> {
        if name != HANDLE || !value.is_finite() {
            return Err(format!("the maker takes only a finite {HANDLE}"));
        }
        self.process.target_weight_mg = value.clamp(WEIGHTS_MG.0, WEIGHTS_MG.1);
        Ok(self.process.target_weight_mg)
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_NS: i64 = 3600 * time::SECOND;

    #[test]
    fn what_it_measures_does_not_depend_on_how_often_it_is_asked() {
        let maker = || Maker::new(Scenario::default(), 0);
        let whole = maker().advance(HOUR_NS).samples;
        let mut asked_often = maker();
        let parts = (1..=500).flat_map(|part| asked_often.advance(part * HOUR_NS / 500).samples);
        // As text, since NaN differs from itself.
        assert_eq!(
            format!("{whole:?}"),
            format!("{:?}", parts.collect::<Vec<_>>())
        );
    }

    #[test]
    fn more_weight_shows_after_the_dead_time_and_settles_at_the_gain() {
        let [mut plain, mut heavier] = [(); 2].map(|()| Process::new(&Scenario::default()));
        assert_eq!(plain.step(), heavier.step());
        heavier.target_weight_mg += 10.0;
        let rise = |_| heavier.step().draw_resistance - plain.step().draw_resistance;
        let rises: Vec<f64> = (0..40).map(rise).collect();
        assert_eq!(rises.iter().position(|rise| *rise > 0.0), Some(5));
        assert!((rises[39] - 1.5).abs() < 1e-3, "{rises:?}");
    }

    #[test]
    fn a_laboratory_result_comes_late_with_the_time_of_sampling() {
        let mut maker = Maker::new(Scenario::default(), 0);
        let mut results = |minute: i64| {
            let mut tables = maker.advance(minute * 60 * time::SECOND).samples;
            tables.retain(|table| table.column(LABORATORY).is_some());
            tables
        };
        assert_eq!(results(7), []);
        assert_eq!(results(8)[0].time_ns, [300 * time::SECOND]);
    }
}
