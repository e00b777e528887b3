//! What happens inside the maker, five seconds at a time.
//!
//! Draw resistance is the filter's share plus the tobacco's, which grows with weight and filling
//! value. The random numbers drawn never depend on the target weight, so two controllers given one
//! seed meet the same batches, trays, splices and stops.

use std::collections::VecDeque;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::Scenario;

/// One step of the process, in its own seconds.
pub const STEP_S: f64 = 5.0;
pub const RODS_PER_STEP: usize = 1000;
/// The brand's draw resistance in mmWG, and the tobacco weight in mg that gives it on average.
pub const DRAW_RESISTANCE: f64 = 106.0;
pub const WEIGHT_MG: f64 = 683.0;

const MOISTURE_PCT: f64 = 12.5;
const FILLING_PER_MOISTURE_POINT: f64 = -0.04;
/// From the moisture meter on the tobacco line to the gauge.
const TOBACCO_TRANSPORT_STEPS: usize = 12;
/// From the hoppers to the gauge.
const HOPPER_STEPS: usize = 4;
const TRAY_STEPS: u64 = 24;
const TRAYS_IN_STOCK: usize = 3;
const SPLICE_EVERY_STEPS: u64 = 170;
const SPLICE_STEPS: u64 = 3;
const STOP_STEPS: u64 = 18;

/// The means over one step: what was true, and what the instruments said.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub running: bool,
    pub splicing: bool,
    pub target_weight_mg: f64,
    /// The true means of the rods that pass the gauge.
    pub weight_mg: f64,
    pub draw_resistance: f64,
    /// From rod to rod.
    pub weight_sd_mg: f64,
    pub draw_resistance_sd: f64,
    /// What the gauge and the weight scanner say.
    pub gauge: f64,
    pub scanner_mg: f64,
    /// The mean of 20 rods, if the laboratory were to take them now.
    pub sample: f64,
    pub moisture_pct: f64,
    pub humidity_pct: f64,
    /// The batch in the maker, the one on the tobacco line, and the latter's filling value in cm³/g.
    pub batch: u64,
    pub line_batch: u64,
    pub filling_value: f64,
    /// The tray in the maker, the one being filled, and the latter's pressure drop in mmWG.
    pub tray: u64,
    pub made_tray: u64,
    pub filter_drop: f64,
}

/// A value that wanders about zero with a standard deviation of one.
#[derive(Clone, Copy)]
pub(super) struct Wander {
    memory: f64,
    pub value: f64,
}

impl Wander {
    pub fn over(seconds: f64, rng: &mut ChaCha8Rng) -> Self {
        Self {
            memory: (-STEP_S / seconds).exp(),
            value: normal(rng),
        }
    }

    pub fn next(&mut self, rng: &mut ChaCha8Rng) -> f64 {
        let fresh = (1.0 - self.memory.powi(2)).sqrt();
        self.value = self.memory * self.value + fresh * normal(rng);
        self.value
    }
}

pub(super) fn normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

#[derive(Clone, Copy)]
struct Batch {
    /// Relative to the brand's. The tobacco line measures the first part only.
    filling: f64,
    hidden_filling: f64,
    moisture_pct: f64,
}

impl Batch {
    fn draw(scenario: &Scenario, rng: &mut ChaCha8Rng) -> Self {
        let sd = scenario.batch_sd_pct / 100.0;
        Self {
            filling: 0.9 * sd * normal(rng),
            hidden_filling: 0.44 * sd * normal(rng),
            moisture_pct: MOISTURE_PCT + 0.3 * normal(rng),
        }
    }
}

/// Gives what was put in `steps` ago. It starts full of its first value.
fn convey(belt: &mut VecDeque<f64>, steps: usize, value: f64) -> f64 {
    belt.resize(steps + 1, value);
    belt.pop_front().unwrap_or(value)
}

/// The maker without its tags, for those who run it many times.
pub struct Process {
    scenario: Scenario,
    rng: ChaCha8Rng,
    pub target_weight_mg: f64,
    /// Steps in which the maker ran, and those left of a stop.
    run: u64,
    stopped: u64,
    weight_mg: f64,
    /// The batch in the maker and the next one.
    batches: [Batch; 2],
    trays: VecDeque<f64>,
    moisture: Wander,
    humidity: Wander,
    drift: Wander,
    weight_belt: VecDeque<f64>,
    moisture_belt: VecDeque<f64>,
    hopper_belt: VecDeque<f64>,
    /// What the filters and the tobacco in the hoppers add to the draw resistance.
    blend: Option<f64>,
    last: Step,
}

impl Process {
    pub fn new(scenario: &Scenario) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(scenario.seed);
        Self {
            scenario: scenario.clone(),
            target_weight_mg: WEIGHT_MG,
            run: 0,
            stopped: 0,
            weight_mg: WEIGHT_MG,
            batches: [(); 2].map(|()| Batch::draw(scenario, &mut rng)),
            // The first trays were made before anyone listened, so they are average ones.
            trays: vec![0.0; TRAYS_IN_STOCK + 1].into(),
            moisture: Wander::over(300.0, &mut rng),
            humidity: Wander::over(1800.0, &mut rng),
            drift: Wander::over(1200.0, &mut rng),
            weight_belt: VecDeque::new(),
            moisture_belt: VecDeque::new(),
            hopper_belt: VecDeque::new(),
            blend: None,
            last: Step::default(),
            rng,
        }
    }

    pub fn step(&mut self) -> Step {
        let stop_chance = self.scenario.stops_per_hour * STEP_S / 3600.0;
        if self.stopped == 0 && self.run > 0 && self.rng.random::<f64>() < stop_chance {
            self.stopped = STOP_STEPS;
        }
        self.last = if self.stopped > 0 {
            self.stopped -= 1;
            Step {
                running: false,
                splicing: false,
                target_weight_mg: self.target_weight_mg,
                ..self.last
            }
        } else {
            self.make()
        };
        self.last
    }

    fn make(&mut self) -> Step {
        let Self { scenario, rng, .. } = self;
        self.run += 1;
        let batch_steps = ((scenario.batch_minutes * 60.0 / STEP_S) as u64).max(1);
        if self.run.is_multiple_of(batch_steps) {
            self.batches = [self.batches[1], Batch::draw(scenario, rng)];
        }
        if self.run.is_multiple_of(TRAY_STEPS) {
            self.trays.pop_front();
            self.trays
                .push_back(scenario.tray_sd_pct / 100.0 * normal(rng));
        }
        let [batch, next_batch] = self.batches;
        let filter_drop = scenario.filter_share * DRAW_RESISTANCE;
        // One per cent more filling value packs the rod as one per cent more weight does.
        let per_filling = scenario.gain * WEIGHT_MG;

        let dead_steps = (scenario.dead_time_s / STEP_S).round() as usize;
        let asked_mg = convey(&mut self.weight_belt, dead_steps, self.target_weight_mg);
        self.weight_mg += (1.0 - (-STEP_S / scenario.lag_s).exp()) * (asked_mg - self.weight_mg);
        let moisture_pct = batch.moisture_pct + 0.25 * self.moisture.next(rng);
        let arrived_pct = convey(
            &mut self.moisture_belt,
            TOBACCO_TRANSPORT_STEPS,
            moisture_pct,
        );
        let humidity = self.humidity.next(rng);
        let splicing = self.run % SPLICE_EVERY_STEPS >= SPLICE_EVERY_STEPS - SPLICE_STEPS;
        let fed = per_filling * (batch.filling + batch.hidden_filling)
            + filter_drop * self.trays[0]
            + 0.3 * humidity;
        let blend = self.blend.get_or_insert(fed);
        *blend += (1.0 - (-STEP_S / scenario.blending_s).exp()) * (fed - *blend);
        let draw_resistance = DRAW_RESISTANCE
            + scenario.gain * (self.weight_mg - WEIGHT_MG)
            + per_filling * FILLING_PER_MOISTURE_POINT * (arrived_pct - MOISTURE_PCT)
            + convey(&mut self.hopper_belt, HOPPER_STEPS, *blend)
            + scenario.drift_sd * self.drift.next(rng);

        let spread = if splicing { 1.5 } else { 1.0 };
        let (weight_sd_mg, draw_resistance_sd) =
            (spread * scenario.weight_sd_mg, spread * scenario.rod_sd);
        let of_the_mean = (RODS_PER_STEP as f64).sqrt().recip();
        let (batch, tray) = (self.run / batch_steps + 1, self.run / TRAY_STEPS + 1);
        Step {
            running: true,
            splicing,
            target_weight_mg: self.target_weight_mg,
            weight_mg: self.weight_mg,
            draw_resistance,
            weight_sd_mg,
            draw_resistance_sd,
            gauge: draw_resistance + (draw_resistance_sd * of_the_mean).hypot(0.3) * normal(rng),
            scanner_mg: self.weight_mg + weight_sd_mg * of_the_mean * normal(rng),
            sample: draw_resistance + draw_resistance_sd / 20_f64.sqrt() * normal(rng),
            moisture_pct: moisture_pct + 0.05 * normal(rng),
            humidity_pct: 60.0 + 3.0 * humidity + 0.2 * normal(rng),
            batch,
            line_batch: batch + 1,
            filling_value: 4.5 * (1.0 + next_batch.filling + 0.01 * normal(rng)),
            tray,
            made_tray: tray + TRAYS_IN_STOCK as u64,
            filter_drop: filter_drop * (1.0 + self.trays[TRAYS_IN_STOCK] + 0.015 * normal(rng)),
        }
    }
}
