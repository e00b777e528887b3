//! Estimates what the model misses, from readings of the target that may be sparse and late.
//!
//! The estimate is a level that stays until a reading moves it, which frees the loop of offset.

use serde::{Deserialize, Serialize};

/// A reading this many standard deviations off is believed only if the next one agrees.
const OUTLIER_SDS: f64 = 5.0;
/// The last few errors lean to one side by chance less than this, in standard deviations.
const LEAN_SDS: f64 = 1.2;

/// How quickly the estimate follows, as time constants in periods.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// For errors that look like noise.
    pub calm: f64,
    /// For errors that keep to one side.
    pub urgent: f64,
    /// No reading moves the estimate by a larger share of its error.
    pub max_share: f64,
    pub noise: f64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Offset {
    level: f64,
    readings: u32,
    /// The period of the newest reading taken.
    newest: i64,
    lean: f64,
    /// The side on which the reading before was far off; 0 if it was not.
    surprise: f64,
}

impl Offset {
    pub fn level(&self) -> Option<f64> {
        (self.readings > 0).then_some(self.level)
    }

    /// Takes a reading less the model's output for the period in which it was sampled.
    pub fn correct(&mut self, period: i64, residual: f64, pace: Pace) {
        let error = residual - self.level;
        if self.readings > 0 {
            let far = error.abs() > OUTLIER_SDS * pace.noise;
            let side = if far { error.signum() } else { 0.0 };
            if std::mem::replace(&mut self.surprise, side) != side && far {
                return;
            }
            self.lean += 0.3 * (error - self.lean);
        }
        let leans = self.lean.abs() > LEAN_SDS * pace.noise;
        let memory = if leans { pace.urgent } else { pace.calm };
        let elapsed = (period - self.newest).max(1) as f64;
        self.readings = self.readings.saturating_add(1);
        // The first readings are simply averaged.
        let share = (elapsed / (elapsed + memory))
            .min(pace.max_share)
            .max(f64::from(self.readings).recip());
        self.level += share * error;
        self.newest = self.newest.max(period);
    }
}
