//! A mill that takes one pass after another through titanium, until its cutter is changed.
//!
//! Wear raises the cutting force, and with it the power and the ringing of the cutter. No two
//! cutters and no two passes are alike.

use std::f64::consts::TAU;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Column, Reading, Samples, time};

use crate::{Machine, News};

/// Samples a second, of vibration and power.
pub const RATE_HZ: i64 = 5000;
/// The flank wear at which a cutter should be changed.
pub const LIMIT_MM: f64 = 0.3;

const PERIOD_NS: i64 = time::SECOND / RATE_HZ;
/// Each pass begins in air.
const AIR_SAMPLES: u64 = 4500;
const PASS_SAMPLES: u64 = 10_000;
/// The control reports once for this many samples.
const CONTROL_EVERY: u64 = 500;
const TOOL: f64 = 7.0;
const SPEED_RPM: f64 = 1800.0;
const TEETH: f64 = 4.0;
const RINGING_HZ: f64 = 1650.0;

/// How a simulated mill runs. A pass takes 2 s.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The same seed gives the same readings.
    pub seed: u64,
    /// After about this many passes, a cutter has 0.3 mm of flank wear.
    #[schemars(range(min = 1))]
    pub life_passes: u32,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 1,
            life_passes: 8,
        }
    }
}

#[derive(Default)]
struct Cutter {
    /// The share of its life that is used up.
    used: f64,
    used_per_pass: f64,
    /// The force that it needs when new, 1 being usual.
    bluntness: f64,
}

/// Its tags are `vib_x`, `vib_y`, `vib_z` (g) and `power` (kW) at 5 kHz, and `tool`,
/// `spindle_speed` (rpm) and the counter `tool_changes` at 10 Hz. It takes the setpoint
/// `tool_change`, and changes the cutter before the next pass enters the part.
pub struct Mill {
    scenario: Scenario,
    random: ChaCha8Rng,
    start_ns: i64,
    sample: u64,
    cutter: Cutter,
    /// The hardness of this pass, 1 being usual.
    stock: f64,
    changes: u32,
    change_wanted: bool,
    news: Vec<News>,
}

impl Mill {
    /// It begins in air, with a new cutter.
    pub fn new(scenario: Scenario, start_ns: i64) -> Self {
        let mut mill = Self {
            random: ChaCha8Rng::seed_from_u64(scenario.seed),
            scenario,
            start_ns,
            sample: 0,
            cutter: Cutter::default(),
            stock: 1.0,
            changes: 0,
            change_wanted: false,
            news: Vec::new(),
        };
        mill.fit_cutter();
        mill
    }

    /// What a microscope would show now: quick running-in, steady wear, and a steep end.
    pub fn flank_wear_mm(&self) -> f64 {
        let used = self.cutter.used.min(2.0);
        LIMIT_MM * (0.3 * used.sqrt() + 0.5 * used + 0.2 * used.powi(3))
    }

    /// Runs to the end of the pass, and gives its vibration and power.
    pub fn next_pass(&mut self) -> Samples {
        let left = PASS_SAMPLES - self.sample % PASS_SAMPLES;
        let mut reading = self.advance(self.now_ns() + (left as i64 - 1) * PERIOD_NS);
        reading.samples.pop().unwrap_or_default()
    }

    fn now_ns(&self) -> i64 {
        self.start_ns + self.sample as i64 * PERIOD_NS
    }

    fn fit_cutter(&mut self) {
        self.cutter = Cutter {
            used: 0.0,
            used_per_pass: self.scatter(0.08).exp() / f64::from(self.scenario.life_passes.max(1)),
            bluntness: self.scatter(0.04).exp(),
        };
    }

    fn step(&mut self) -> [f64; 4] {
        let in_pass = self.sample % PASS_SAMPLES;
        if in_pass == AIR_SAMPLES / 2 && std::mem::take(&mut self.change_wanted) {
            let wear_mm = self.flank_wear_mm();
            self.tell(format!("the cutter is changed at {wear_mm:.2} mm of wear"));
            self.changes += 1;
            self.fit_cutter();
        }
        if in_pass == AIR_SAMPLES {
            self.stock = self.scatter(0.015).exp();
        }
        let (mut force, before_mm) = (0.0, self.flank_wear_mm());
        if in_pass >= AIR_SAMPLES {
            self.cutter.used += self.cutter.used_per_pass / (PASS_SAMPLES - AIR_SAMPLES) as f64;
            force = self.stock * self.cutter.bluntness * (1.0 + 2.0 * before_mm);
            if before_mm < LIMIT_MM && self.flank_wear_mm() >= LIMIT_MM {
                self.tell(format!("the cutter's flank wear passes {LIMIT_MM} mm"));
            }
        }
        let seconds = self.sample as f64 / RATE_HZ as f64;
        let (along, across) = (TAU * seconds * SPEED_RPM / 60.0 * TEETH).sin_cos();
        let ringing = (0.1 + 1.5 * before_mm) * (TAU * seconds * RINGING_HZ).sin() * along.abs();
        let noise = 0.03 + 0.15 * force;
        [
            force * (along + ringing) + self.scatter(noise),
            force * (0.8 * across + 0.7 * ringing) + self.scatter(noise),
            force * (0.2 * along + 0.5 * ringing) + self.scatter(noise),
            0.4 + force * (1.6 + 0.05 * along) + self.scatter(0.2 * noise),
        ]
    }

    fn scatter(&mut self, deviation: f64) -> f64 {
        deviation * self.random.sample::<f64, _>(StandardNormal)
    }

    fn tell(&mut self, text: String) {
        let time_ns = self.now_ns();
        self.news.push(News { time_ns, text });
    }
}

fn table<const N: usize>(names: [&str; N], rows: &[(i64, [f64; N])]) -> Option<Samples> {
    let column = |at: usize| Column::of_numbers(names[at], rows.iter().map(|r| r.1[at]).collect());
    (!rows.is_empty()).then(|| Samples {
        time_ns: rows.iter().map(|row| row.0).collect(),
        columns: (0..N).map(column).collect(),
    })
}

impl Machine for Mill {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let (mut control, mut sensors) = (Vec::new(), Vec::new());
        while self.now_ns() <= until_ns {
            if self.sample.is_multiple_of(CONTROL_EVERY) {
                control.push((self.now_ns(), [TOOL, SPEED_RPM, self.changes.into()]));
            }
            let measured = self.step().map(|value| (value * 1e3).round() / 1e3);
            sensors.push((self.now_ns(), measured));
            self.sample += 1;
        }
        let tables = [
            table(["tool", "spindle_speed", "tool_changes"], &control),
            table(["vib_x", "vib_y", "vib_z", "power"], &sensors),
        ];
        Reading {
            samples: tables.into_iter().flatten().collect(),
            ..Reading::default()
        }
    }

    fn apply(&mut self, name: &str, value: f64, _subject: Option<&str>) -> Result<f64, String> {
        if name != "tool_change" || value != 1.0 {
            return Err(format!(
                "a mill takes tool_change = 1, not {name} = {value}"
            ));
        }
        self.change_wanted = true;
        Ok(value)
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn energy(pass: &Samples) -> f64 {
        pass.columns[3].numbers.iter().sum()
    }

    #[test]
    fn power_rises_with_wear_until_the_cutter_is_changed() {
        let mut mill = Mill::new(Scenario::default(), 0);
        let passes: Vec<_> = (0..10).map(|_| energy(&mill.next_pass())).collect();
        assert!(passes[9] > 1.3 * passes[0] && mill.flank_wear_mm() > LIMIT_MM);
        assert!(mill.apply("feed_hold", 1.0, None).is_err());
        mill.apply("tool_change", 1.0, None).unwrap();
        assert!(energy(&mill.next_pass()) < 1.15 * passes[0]);
        assert_eq!(mill.news().len(), 2);
    }

    #[test]
    fn readings_do_not_depend_on_how_often_they_are_asked_for() {
        let mut often = Mill::new(Scenario::default(), 0);
        often.advance(time::SECOND);
        let whole = Mill::new(Scenario::default(), 0).next_pass();
        assert_eq!(often.next_pass(), whole.slice(5001..10_000));
    }
}
