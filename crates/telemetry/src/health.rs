//! Readiness. A process is ready while each of its vital parts says that it is well.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::metrics::{self, METRICS, Sampler};

const STARTING: &str = "starting";

enum Condition {
    Well { until: Option<Instant> },
    Ailing(String),
}

#[derive(Default)]
struct Parts(Mutex<BTreeMap<String, Condition>>);

impl Sampler for Parts {
    fn sample(self: Arc<Self>) {
        let ready = Health(self).complaints().is_empty();
        metrics::set(&METRICS.ready, &[], Some(u8::from(ready).into()));
    }
}

#[derive(Clone)]
pub struct Health(Arc<Parts>);

impl Default for Health {
    fn default() -> Self {
        Self(metrics::sample_with(Parts::default()))
    }
}

impl Health {
    /// Adds a part, which counts until it is dropped. It is not well at first.
    pub fn vital(&self, name: impl Into<String>) -> Vital {
        let name = name.into();
        self.parts()
            .insert(name.clone(), Condition::Ailing(STARTING.into()));
        let health = self.clone();
        Vital { health, name }
    }

    /// What keeps the process from being ready, a line for each part.
    pub fn complaints(&self) -> Vec<String> {
        let complaint = |(name, condition): (&String, &Condition)| match condition {
            Condition::Well { until } => until
                .filter(|until| *until < Instant::now())
                .map(|_| format!("{name}: makes no progress")),
            Condition::Ailing(reason) => Some(format!("{name}: {reason}")),
        };
        self.parts().iter().filter_map(complaint).collect()
    }

    fn parts(&self) -> MutexGuard<'_, BTreeMap<String, Condition>> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One part of a process. Only changes of its condition are logged.
pub struct Vital {
    health: Health,
    name: String,
}

impl Vital {
    pub fn well(&self) {
        self.set(Condition::Well { until: None });
    }

    /// Well, but only if it says so again within this time.
    pub fn well_for(&self, time: Duration) {
        let until = Some(Instant::now() + time);
        self.set(Condition::Well { until });
    }

    pub fn ailing(&self, reason: impl ToString) {
        self.set(Condition::Ailing(reason.to_string()));
    }

    fn set(&self, now: Condition) {
        let mut parts = self.health.parts();
        match (parts.get(&self.name), &now) {
            (Some(Condition::Ailing(before)), Condition::Ailing(reason)) if before == reason => {}
            (_, Condition::Ailing(reason)) => tracing::warn!("{}: {reason}", self.name),
            (Some(Condition::Ailing(before)), _) if before != STARTING => {
                tracing::info!("{}: working again", self.name);
            }
            _ => {}
        }
        parts.insert(self.name.clone(), now);
    }
}

impl Drop for Vital {
    fn drop(&mut self) {
        self.health.parts().remove(&self.name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_stops_reporting_makes_the_process_unready() {
        let health = Health::default();
        let vital = health.vital("score");
        assert_eq!(health.complaints(), ["score: starting"]);
        vital.well_for(Duration::from_secs(3600));
        assert!(health.complaints().is_empty());
        vital.well_for(Duration::ZERO);
        std::thread::sleep(Duration::from_millis(1));
        assert_eq!(health.complaints(), ["score: makes no progress"]);
        drop(vital);
        assert!(health.complaints().is_empty());
    }
}
