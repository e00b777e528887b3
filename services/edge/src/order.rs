//! A setpoint on its way to a device, and the answer on its way back.

use std::time::Instant;

use takt_wire::{AppliedForm, Setpoint};
use tokio::sync::mpsc;

/// A setpoint that had not expired on arrival, and is neither repeated nor out of order.
pub struct Order {
    pub setpoint: Setpoint,
    pub(crate) expires: Instant,
    pub(crate) answers: mpsc::Sender<(String, AppliedForm)>,
}

pub(crate) enum Outcome {
    Applied(f64),
    /// The value that holds instead, and why.
    Clamped(f64, Option<String>),
    Rejected(String),
}

impl Order {
    /// Reports the value that now holds, or why the setpoint was rejected.
    pub fn answer(self, outcome: Result<f64, String>) {
        let outcome = match outcome {
            Ok(value) if value == self.setpoint.value => Outcome::Applied(value),
            Ok(value) => Outcome::Clamped(value, None),
            Err(why) => Outcome::Rejected(why),
        };
        self.conclude(outcome);
    }

    pub(crate) fn check_time(&self) -> Result<(), String> {
        let in_time = Instant::now() < self.expires;
        in_time
            .then_some(())
            .ok_or_else(|| "it expired while the device was busy".into())
    }

    pub(crate) fn conclude(self, outcome: Outcome) {
        let Setpoint { id, name, .. } = self.setpoint;
        let (status, value, reason) = match outcome {
            Outcome::Applied(value) => ("applied", Some(value), None),
            Outcome::Clamped(value, why) => ("clamped", Some(value), why),
            Outcome::Rejected(why) => ("rejected", None, Some(why)),
        };
        if let Some(reason) = &reason {
            tracing::warn!("setpoint {name} was {status}: {reason}");
        }
        let applied = AppliedForm {
            id,
            status: status.into(),
            value,
            reason,
        };
        let _ = self.answers.try_send((name, applied));
    }
}
