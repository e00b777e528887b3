//! A spindle, and the load that it takes with no cutting.

use super::Setup;

/// The time constant with which a turning spindle warms.
const WARMING_S: f64 = 150.0;

#[derive(Default)]
pub(super) struct Spindle {
    pub told_rpm: f64,
    pub rpm: f64,
    /// The share by which cold grease adds to the friction.
    pub cold: f64,
}

impl Spindle {
    pub fn has_arrived(&self) -> bool {
        self.rpm == self.told_rpm
    }

    /// Gives the load. A meter shows braking as it shows speeding up.
    pub fn turn(&mut self, setup: &Setup, seconds: f64) -> f64 {
        let (wanted, most) = (self.told_rpm - self.rpm, 1000.0 * seconds / setup.run_up_s);
        let effort = (wanted.abs() / most).min(1.0);
        self.rpm = match effort < 1.0 {
            true => self.told_rpm,
            false => self.rpm + most.copysign(wanted),
        };
        if self.rpm == 0.0 {
            return effort * setup.run_up_load;
        }
        self.cold *= 1.0 - seconds / WARMING_S;
        let friction = setup.air_load * (0.6 + 0.4 * self.rpm.abs() / 1000.0);
        friction * (1.0 + self.cold) + effort * setup.run_up_load
    }
}
