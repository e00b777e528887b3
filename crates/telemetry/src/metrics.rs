//! Every metric. Label values come from the settings or from fixed lists, never from a payload.

use std::sync::LazyLock;

use prometheus::core::{Collector, Desc};
pub use prometheus::{GaugeVec, IntCounter, IntCounterVec, IntGaugeVec};
use prometheus::{HistogramOpts, HistogramVec, Opts, Registry, TextEncoder};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    pub messages: IntCounterVec,
    pub records: IntCounterVec,
    pub losses: IntCounterVec,
    pub dead_letters: IntCounterVec,
    pub verdicts: IntCounterVec,
    pub setpoints: IntCounterVec,
    pub setpoint_delay: HistogramVec,
    pub unanswered: IntCounterVec,
    pub gaps: IntCounterVec,
    pub watching: IntGaugeVec,
    pub mode: IntGaugeVec,
    pub model_info: GaugeVec,
    pub model_pending: GaugeVec,
    pub model_refusals: IntCounterVec,
    pub model_store_up: IntGaugeVec,
    pub candidate_verdicts: IntCounterVec,
    pub input_drift: GaugeVec,
    pub archived_rows: IntCounterVec,
    pub archive_bytes: IntGaugeVec,
    pub archive_evictions: IntCounterVec,
    pub archive_failures: IntCounterVec,
    pub edge_batches: IntCounterVec,
    pub edge_dropped: IntCounterVec,
    pub spool_bytes: IntGaugeVec,
    listing: Listing,
}

#[derive(Default)]
struct Listing {
    registry: Registry,
    described: Vec<(&'static str, Desc)>,
}

impl Listing {
    fn add<C: Collector + Clone + 'static>(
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

    fn counter(&mut self, name: &str, labels: &[&str], help: &str) -> IntCounterVec {
        self.add("counter", IntCounterVec::new(Opts::new(name, help), labels))
    }

    fn gauge(&mut self, name: &str, labels: &[&str], help: &str) -> IntGaugeVec {
        self.add("gauge", IntGaugeVec::new(Opts::new(name, help), labels))
    }
}

impl Metrics {
    fn new() -> Self {
        let mut listing = Listing::default();
        let delay = HistogramOpts::new(
            "takt_setpoint_delay_seconds",
            "Time from the deciding reading to the publication of its setpoint or advice.",
        )
        .buckets(vec![
            0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0,
        ]);
        Self {
            messages: listing.counter(
                "takt_messages_total",
                &["asset", "channel"],
                "MQTT messages that the bridge wrote to the log.",
            ),
            records: listing.counter(
                "takt_records_total",
                &["service"],
                "Records that a service read from the log.",
            ),
            losses: listing.counter(
                "takt_lost_records_total",
                &["service"],
                "Records that the log's retention removed before the service read them.",
            ),
            dead_letters: listing.counter(
                "takt_dead_letters_total",
                &["service"],
                "Messages and records that could not be used.",
            ),
            verdicts: listing.counter(
                "takt_verdicts_total",
                &["asset", "job", "verdict"],
                "Verdicts, those in mode shadow included.",
            ),
            setpoints: listing.counter(
                "takt_setpoints_total",
                &["asset", "job", "outcome"],
                "Setpoints by what became of them: sent, advised, shadowed, expired or refused.",
            ),
            setpoint_delay: listing.add("histogram", HistogramVec::new(delay, &["job"])),
            unanswered: listing.counter(
                "takt_unanswered_events_total",
                &["asset", "job"],
                "Events, such as holds, that were rejected or expired without an answer.",
            ),
            gaps: listing.counter(
                "takt_gaps_total",
                &["asset"],
                "Gaps that sources reported or that broke a spool's chain of batches.",
            ),
            watching: listing.gauge(
                "takt_watching",
                &["asset", "job"],
                "1 while the job is really watching, else 0.",
            ),
            mode: listing.gauge(
                "takt_mode",
                &["asset", "job"],
                "The job's mode: 0 off, 1 shadow, 2 advisory, 3 auto.",
            ),
            model_info: listing.add("gauge", GaugeVec::new(Opts::new("takt_model_info", "1 for the version of each job's `live` model, and of its `candidate`."), &["asset", "takt_job", "role", "version"])),
            model_pending: listing.add("gauge", GaugeVec::new(Opts::new("takt_model_pending", "1 while the job does not run the model and settings that it is to."), &["asset", "takt_job"])),
            model_refusals: listing.counter(
                "takt_model_refusals_total",
                &["asset", "takt_job"],
                "Models that a running step found corrupt or ill-fitting.",
            ),
            model_store_up: listing.gauge(
                "takt_model_store_up",
                &[],
                "1 while the bridge can use the model store, else 0.",
            ),
            candidate_verdicts: listing.counter(
                "takt_candidate_verdicts_total",
                &["asset", "takt_job", "verdict"],
                "Verdicts of candidates in shadow.",
            ),
            input_drift: listing.add("gauge", GaugeVec::new(Opts::new("takt_input_drift", "How far an input's recent level and spread are from training's, in its standard deviations."), &["asset", "takt_job", "input"])),
            archived_rows: listing.counter(
                "takt_archive_rows_total",
                &["table"],
                "Rows written to the archive.",
            ),
            archive_bytes: listing.gauge(
                "takt_archive_bytes",
                &["table"],
                "The table's size, as of the last hourly survey. Every replica reports the whole.",
            ),
            archive_evictions: listing.counter(
                "takt_archive_evicted_files_total",
                &["table"],
                "Files removed before their time, to keep the archive within `max_gb`.",
            ),
            archive_failures: listing.counter(
                "takt_archive_failures_total",
                &["task"],
                "Times that the archive could not write, merge or survey. It tries again.",
            ),
            edge_batches: listing.counter(
                "takt_edge_batches_total",
                &["source"],
                "Batches that takt-edge took from a source.",
            ),
            edge_dropped: listing.counter(
                "takt_edge_gaps_total",
                &["source"],
                "Times that batches were gone from the spool before the log had them.",
            ),
            spool_bytes: listing.gauge(
                "takt_edge_spool_bytes",
                &["source"],
                "Bytes that wait in the spool.",
            ),
            listing,
        }
    }
}

pub(crate) fn render() -> String {
    let families = METRICS.listing.registry.gather();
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
