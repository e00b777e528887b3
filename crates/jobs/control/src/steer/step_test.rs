//! Moves the handle up and down, so that a history shows its effect.
//!
//! The moves owe nothing to the target. The test keeps within its amplitude and the limits, ends
//! at its time whatever happens, and then returns the handle to where it found it.

use serde::{Deserialize, Serialize};
use takt_pipeline::Limits;
use takt_wire::time;

const DEFAULT_HOLD_PERIODS: f64 = 20.0;
const DEFAULT_HOLDS: f64 = 40.0;
const MAX_DURATION_S: f64 = 24.0 * 3600.0;
/// However short the period, a hiccup of the network must not leave the handle off its base.
const MIN_RETURN_S: f64 = 10.0;

/// The arguments of the command `step-test`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    amplitude: Option<f64>,
    hold_s: Option<f64>,
    duration_s: Option<f64>,
}

/// Its times are the bridge's.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StepTest {
    base: f64,
    /// Where the handle is to be now, relative to the base.
    swing: f64,
    hold_ns: i64,
    next_move_ns: i64,
    moves: u32,
    end_ns: i64,
    /// The time allowed for the way back.
    return_ns: i64,
}

impl StepTest {
    pub fn start(
        request: &Request,
        base: f64,
        limits: Limits,
        period_ns: i64,
        now_ns: i64,
    ) -> Result<Self, String> {
        let (period_s, width) = (time::to_seconds(period_ns), limits.max - limits.min);
        let amplitude = request.amplitude.unwrap_or(width / 10.0);
        let hold_s = request.hold_s.unwrap_or(DEFAULT_HOLD_PERIODS * period_s);
        let duration_s = (request.duration_s).unwrap_or(MAX_DURATION_S.min(DEFAULT_HOLDS * hold_s));
        if !(amplitude > 0.0 && amplitude <= width / 2.0) {
            let most = crate::figure(width / 2.0);
            return Err(format!(
                "amplitude must be above 0 and at most {most}, half the range"
            ));
        }
        if !(period_s <= hold_s && hold_s <= duration_s && duration_s <= MAX_DURATION_S) {
            return Err(format!(
                "hold_s must be at least the period of {period_s} s, and duration_s from hold_s \
                 to {MAX_DURATION_S}"
            ));
        }
        let steps_back = (amplitude / limits.max_step).ceil();
        let return_s = hold_s + 2.0 * steps_back * period_s;
        Ok(Self {
            base,
            swing: -amplitude,
            hold_ns: time::from_seconds(hold_s),
            next_move_ns: now_ns,
            moves: 0,
            end_ns: now_ns + time::from_seconds(duration_s),
            return_ns: time::from_seconds(return_s.clamp(MIN_RETURN_S, MAX_DURATION_S)),
        })
    }

    pub fn stop(&mut self, now_ns: i64) {
        self.end_ns = self.end_ns.min(now_ns);
    }

    /// Where the handle is to go. `None` once the test is over.
    pub fn aim(&mut self, present: f64, now_ns: i64) -> Option<f64> {
        if now_ns >= self.end_ns {
            let returning = present != self.base && now_ns < self.end_ns + self.return_ns;
            return returning.then_some(self.base);
        }
        if now_ns >= self.next_move_ns {
            self.moves += 1;
            self.swing = -self.swing;
            // Uneven holds keep the test out of step with anything periodic in the plant.
            let holds =
                1.0 + 2.0 * (f64::from(self.moves) * std::f64::consts::GOLDEN_RATIO).fract();
            self.next_move_ns = now_ns + (holds * self.hold_ns as f64) as i64;
        }
        Some(self.base + self.swing)
    }
}
