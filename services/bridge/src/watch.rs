//! The gauges of the assets that this replica serves.
//!
//! They are worked out at each scrape. An asset that has moved has none here, and a job that is not
//! watching shows its state and no values.

mod capability;
mod outlook;
mod peak;
mod sight;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use takt_settings::Plant;
use takt_telemetry::clock;
use takt_telemetry::metrics::{self, GaugeVec, METRICS, Sampler};

use self::outlook::Outlook;

/// Takes a gauge's labels and its value, if it has one.
type Show<'a> = dyn FnMut(&GaugeVec, &[&str], Option<f64>) + 'a;

/// One asset's outlook, shared by the session, the publisher and the scrape.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Window(Arc<Mutex<Outlook>>);

impl Window {
    pub fn open(&self) -> MutexGuard<'_, Outlook> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Watch {
    plant: Arc<Plant>,
    windows: HashMap<String, Window>,
}

impl Watch {
    pub fn start(plant: Arc<Plant>) -> Arc<Self> {
        let window = |asset: &String| (asset.clone(), Window::default());
        let windows = plant.assets.keys().map(window).collect();
        metrics::sample_with(Self { plant, windows })
    }

    /// Nobody looks through that of an asset which the settings lack.
    pub fn window(&self, asset: &str) -> Window {
        self.windows.get(asset).cloned().unwrap_or_default()
    }

    /// Shows these assets from now on.
    pub fn serve(&self, comes: impl Fn(&str) -> bool) {
        for (asset, settings) in self.plant.assets.iter().filter(|(asset, _)| comes(asset)) {
            self.window(asset).open().served_ns = Some(clock());
            METRICS.gaps.with_label_values(&[asset]);
            for setup in &settings.setup.jobs {
                begin_counters(asset, &setup.job);
            }
        }
    }

    /// Counters stay, so that their last rise is still scraped. They no longer rise here.
    pub fn leave(&self, leaves: impl Fn(&str) -> bool) {
        for (_, window) in self.windows.iter().filter(|(asset, _)| leaves(asset)) {
            *window.open() = Outlook::default();
        }
    }
}

/// Prometheus sees no rise in a counter that is born at 1.
fn begin_counters(asset: &str, job: &str) {
    for verdict in ["ok", "alarm", "unknown"] {
        METRICS.verdicts.with_label_values(&[asset, job, verdict]);
    }
    for outcome in ["sent", "advised", "shadowed", "expired", "refused"] {
        METRICS.setpoints.with_label_values(&[asset, job, outcome]);
    }
    METRICS.unanswered.with_label_values(&[asset, job]);
    METRICS.setpoint_delay.with_label_values(&[job]);
}

impl Sampler for Watch {
    fn sample(self: Arc<Self>) {
        let (now_ns, mut jobs) = (clock(), 0);
        for (asset, settings) in &self.plant.assets {
            jobs += settings.setup.jobs.len();
            let window = self.window(asset);
            window
                .open()
                .show(asset, &settings.setup, now_ns, &mut metrics::set);
        }
        metrics::set(&METRICS.configured_jobs, &[], Some(jobs as f64));
    }
}
