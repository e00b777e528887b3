//! Cuts a stream into operations by idle load, where no tag tells of tools or stops.

use serde::{Deserialize, Serialize};
use takt_wire::time;

use crate::teach::MIN_SAMPLES;

/// An operation is over when the load has been idle for this long.
const IDLE_NS: i64 = 3 * time::SECOND / 2;
/// The load is idle within this share of its range.
const IDLE: f32 = 0.1;
/// Extremes fade by this share with each operation, so that one spike does not deafen it for ever.
const FADING: f32 = 0.2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bursts {
    load: Option<f32>,
    noise: f32,
    low: f32,
    high: f32,
    loaded_rows: usize,
    /// The time of the last row under load, and the rows since.
    idle: (i64, usize),
}

impl Bursts {
    /// True when an operation has just ended.
    pub fn take(&mut self, time_ns: i64, value: f32) -> bool {
        let value = value.abs();
        if self.load.is_none() {
            (self.low, self.high) = (value, value);
        }
        let load = self.load.get_or_insert(value);
        self.noise += ((value - *load)
            .abs()
            .min(3.0 * self.noise + 1e-3 * self.high)
            - self.noise)
            / 64.0;
        *load += (value - *load) / 2.0;
        (self.low, self.high) = (self.low.min(*load), self.high.max(*load));
        if *load - self.low > (IDLE * (self.high - self.low)).max(8.0 * self.noise) {
            (self.loaded_rows, self.idle) = (self.loaded_rows + 1, (time_ns, 0));
            return false;
        }
        self.idle.1 += 1;
        let is_idle = self.idle.1 >= MIN_SAMPLES && time_ns.saturating_sub(self.idle.0) >= IDLE_NS;
        let has_ended = is_idle && std::mem::take(&mut self.loaded_rows) >= MIN_SAMPLES;
        if has_ended {
            self.low += FADING * (*load - self.low);
            self.high -= FADING * (self.high - *load);
        }
        has_ended
    }
}
