//! Registers metrics, and renders them.
//!
//! A sampled gauge is emptied before each scrape and filled again by whoever still knows its value.
//! So it cannot outlive what it describes.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use prometheus::core::{Collector, Desc};
use prometheus::proto::LabelPair;
use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use super::METRICS;

static SITE: OnceLock<LabelPair> = OnceLock::new();
static SAMPLERS: Mutex<Vec<Weak<dyn Sampler>>> = Mutex::new(Vec::new());

pub trait Sampler: Send + Sync + 'static {
    /// Sets the sampled gauges that have a value now.
    fn sample(self: Arc<Self>);
}

/// Asks `sampler` at each scrape, for as long as the caller keeps it.
pub fn sample_with<S: Sampler>(sampler: S) -> Arc<S> {
    let sampler = Arc::new(sampler);
    let mut samplers = SAMPLERS.lock().unwrap_or_else(PoisonError::into_inner);
    samplers.retain(|sampler| sampler.strong_count() > 0);
    samplers.push(Arc::downgrade(&sampler) as Weak<dyn Sampler>);
    sampler
}

/// Without a finite value there is no series.
pub fn set(gauge: &GaugeVec, labels: &[&str], value: Option<f64>) {
    if let Some(value) = value.filter(|value| value.is_finite()) {
        gauge.with_label_values(labels).set(value);
    }
}

/// Gives every series of this process the label `site`.
pub fn name_site(site: &str) {
    let mut label = LabelPair::default();
    label.set_name("site".into());
    label.set_value(site.into());
    let _ = SITE.set(label);
}

#[derive(Default)]
pub(super) struct Listing {
    registry: Registry,
    described: Vec<(&'static str, Desc)>,
    sampled: Vec<GaugeVec>,
}

impl Listing {
    pub fn add<C: Collector + Clone + 'static>(
        &mut self,
        kind: &'static str,
        metric: prometheus::Result<C>,
    ) -> C {
        let metric = metric.expect("names and labels are valid");
        let described = metric.desc().into_iter().map(|desc| (kind, desc.clone()));
        self.described.extend(described);
        self.registry
            .register(Box::new(metric.clone()))
            .expect("names are unique");
        metric
    }

    pub fn counter(&mut self, name: &str, labels: &[&str], help: &str) -> IntCounterVec {
        self.add("counter", IntCounterVec::new(Opts::new(name, help), labels))
    }

    pub fn gauge(&mut self, name: &str, labels: &[&str], help: &str) -> IntGaugeVec {
        self.add("gauge", IntGaugeVec::new(Opts::new(name, help), labels))
    }

    /// A gauge that only a [`Sampler`] sets.
    pub fn sampled(&mut self, name: &str, labels: &[&str], help: &str) -> GaugeVec {
        let gauge = self.add("gauge", GaugeVec::new(Opts::new(name, help), labels));
        self.sampled.push(gauge.clone());
        gauge
    }
}

pub(crate) fn render() -> String {
    let listing = &METRICS.listing;
    let mut families = {
        // Held until all is gathered, so that two scrapes do not empty each other's gauges.
        let samplers = SAMPLERS.lock().unwrap_or_else(PoisonError::into_inner);
        listing.sampled.iter().for_each(GaugeVec::reset);
        let live = samplers.iter().filter_map(Weak::upgrade);
        live.for_each(Sampler::sample);
        listing.registry.gather()
    };
    for metric in families.iter_mut().flat_map(|family| family.mut_metric()) {
        let mut labels = metric.take_label();
        labels.retain(|label| !label.value().is_empty());
        labels.extend(SITE.get().cloned());
        metric.set_label(labels);
    }
    TextEncoder::new()
        .encode_to_string(&families)
        .expect("gathered families are whole")
}

/// The table of all metrics, in Markdown.
pub fn reference() -> String {
    let mut table = String::from("| metric | type | labels | meaning |\n|---|---|---|---|\n");
    for (kind, desc) in &METRICS.listing.described {
        let labels = desc.variable_labels.join(", ");
        table += &format!(
            "| `{}` | {kind} | {labels} | {} |\n",
            desc.fq_name, desc.help
        );
    }
    table
}
