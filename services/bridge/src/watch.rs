//! The gauges that mirror `status`. Like a status they expire, so a dead step never shows as watching.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use takt_telemetry::clock;
use takt_telemetry::metrics::METRICS;
use takt_wire::{Status, time};
use tokio_util::sync::CancellationToken;

/// When the status of each asset and job expires.
type Expiries = HashMap<[String; 2], i64>;

#[derive(Clone, Default)]
pub(crate) struct Watch(Arc<Mutex<Expiries>>);

impl Watch {
    pub fn start(stop: CancellationToken) -> Self {
        let watch = Self::default();
        let sweeper = watch.clone();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let now_ns = clock();
                for (labels, _) in sweeper.expiries().iter().filter(|(_, ns)| **ns <= now_ns) {
                    METRICS.watching.with_label_values(labels).set(0);
                }
            }
        }));
        watch
    }

    pub fn show(&self, asset: &str, status: &Status) {
        let expires_ns = time::from_timestamp(status.expires_at);
        let mut expiries = self.expiries();
        for (job, of_job) in &status.jobs {
            let labels = [asset.to_owned(), job.clone()];
            let watching = of_job.watching && clock() < expires_ns;
            METRICS
                .watching
                .with_label_values(&labels)
                .set(watching.into());
            METRICS
                .mode
                .with_label_values(&labels)
                .set(of_job.mode as i64);
            expiries.insert(labels, expires_ns);
        }
    }

    /// For assets that move to another replica.
    pub fn hide(&self, leaves: impl Fn(&str) -> bool) {
        for (labels, _) in self.expiries().extract_if(|[asset, _], _| leaves(asset)) {
            for gauge in [&METRICS.watching, &METRICS.mode] {
                let _ = gauge.remove_label_values(&labels);
            }
        }
    }

    fn expiries(&self) -> MutexGuard<'_, Expiries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
