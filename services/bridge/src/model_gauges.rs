//! The gauges that mirror what `status` says of models. A series goes when the status drops it.

use std::collections::BTreeMap;

use takt_telemetry::metrics::{GaugeVec, METRICS};
use takt_wire::JobStatus;

type Jobs = BTreeMap<String, JobStatus>;
type Series<'a> = (&'static GaugeVec, Vec<&'a str>, f64);

fn series<'a>(asset: &'a str, jobs: &'a Jobs) -> Vec<Series<'a>> {
    let mut all = Vec::new();
    for (job, status) in jobs {
        let pending = u8::from(!status.coming.is_empty());
        all.push((&METRICS.model_pending, vec![asset, job], pending.into()));
        for (role, version) in [("live", &status.model), ("candidate", &status.candidate)] {
            let labels = version.as_ref().map(|it| vec![asset, job, role, it]);
            all.extend(labels.map(|labels| (&METRICS.model_info, labels, 1.0)));
        }
        for (input, drift) in &status.drift {
            all.push((&METRICS.input_drift, vec![asset, job, input], *drift));
        }
    }
    all
}

pub(crate) fn show(asset: &str, before: &Jobs, now: &Jobs) {
    let now = series(asset, now);
    for (gauge, labels, _) in series(asset, before) {
        if !now
            .iter()
            .any(|it| std::ptr::eq(it.0, gauge) && it.1 == labels)
        {
            let _ = gauge.remove_label_values(&labels);
        }
    }
    for (gauge, labels, value) in now {
        gauge.with_label_values(&labels).set(value);
    }
}
