//! Every metric. Label values come from the settings, a model or a fixed list. Only `tool` comes
//! from a machine, and the bridge bounds it.
//!
//! Prometheus takes the label `job` for itself and its operator takes `service`, so ours are
//! `takt_job` and `takt_service`.

mod listing;

use std::sync::LazyLock;

use listing::Listing;
pub(crate) use listing::render;
pub use listing::{Sampler, name_site, reference, sample_with, set};
pub use prometheus::core::Collector;
pub use prometheus::{GaugeVec, IntCounter, IntCounterVec, IntGaugeVec};
use prometheus::{HistogramOpts, HistogramVec};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

const OF_JOB: &[&str] = &["asset", "takt_job"];
const OF_PARTITION: &[&str] = &["takt_service", "partition"];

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
    pub state: GaugeVec,
    pub watching: GaugeVec,
    pub mode: GaugeVec,
    pub last_alarm: GaugeVec,
    pub last_reading: GaugeVec,
    pub clock_skew: GaugeVec,
    pub score: GaugeVec,
    pub peak_score: GaugeVec,
    pub estimate: GaugeVec,
    pub estimate_limit: GaugeVec,
    pub tool_life: GaugeVec,
    pub class_probability: GaugeVec,
    pub measurement: GaugeVec,
    pub target: GaugeVec,
    pub tolerance: GaugeVec,
    pub cpk: GaugeVec,
    pub setpoint: GaugeVec,
    pub configured_jobs: GaugeVec,
    pub ready: GaugeVec,
    pub lag_records: GaugeVec,
    pub lag_seconds: GaugeVec,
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
    pub spool_limit: IntGaugeVec,
    listing: Listing,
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
                &["takt_service"],
                "Records that a service read from the log.",
            ),
            losses: listing.counter(
                "takt_lost_records_total",
                &["takt_service"],
                "Records that the log's retention removed before the service read them.",
            ),
            dead_letters: listing.counter(
                "takt_dead_letters_total",
                &["takt_service"],
                "Messages and records that could not be used.",
            ),
            verdicts: listing.counter(
                "takt_verdicts_total",
                &["asset", "takt_job", "verdict"],
                "Verdicts, those in mode shadow included.",
            ),
            setpoints: listing.counter(
                "takt_setpoints_total",
                &["asset", "takt_job", "outcome"],
                "Setpoints by what became of them: sent, advised, shadowed, expired or refused.",
            ),
            setpoint_delay: listing.add("histogram", HistogramVec::new(delay, &["takt_job"])),
            unanswered: listing.counter(
                "takt_unanswered_events_total",
                OF_JOB,
                "Events, such as holds, that were rejected or expired without an answer.",
            ),
            gaps: listing.counter(
                "takt_gaps_total",
                &["asset"],
                "Gaps that sources reported or that broke a spool's chain of batches.",
            ),
            state: listing.sampled(
                "takt_state",
                OF_JOB,
                "What the job sees: 0 off, 1 watching, 2 unsure, 3 an alarm stands or was \
                 raised in the last minute, 4 the machine is silent, 5 no status comes from \
                 the steps.",
            ),
            watching: listing.sampled(
                "takt_watching",
                OF_JOB,
                "1 while the job is really watching, else 0.",
            ),
            mode: listing.sampled(
                "takt_mode",
                OF_JOB,
                "The job's mode: 0 off, 1 shadow, 2 advisory, 3 auto.",
            ),
            last_alarm: listing.sampled(
                "takt_last_alarm_timestamp_seconds",
                OF_JOB,
                "When the job last raised an alarm.",
            ),
            last_reading: listing.sampled(
                "takt_last_reading_timestamp_seconds",
                &["asset"],
                "When the asset's last reading arrived.",
            ),
            clock_skew: listing.sampled(
                "takt_clock_skew_seconds",
                &["asset"],
                "How far the device's clock is ahead of the bridge's, for the asset's source \
                 that is furthest off.",
            ),
            score: listing.sampled(
                "takt_score",
                OF_JOB,
                "The latest verdict's score. Higher is worse.",
            ),
            peak_score: listing.sampled(
                "takt_peak_score",
                OF_JOB,
                "The highest score of the last 30 to 60 s, so that none falls between two \
                 scrapes.",
            ),
            estimate: listing.sampled(
                "takt_estimate",
                &["asset", "takt_job", "tool"],
                "The latest verdict's value: mm of wear for each of 32 tools at most, wt% of \
                 an element, or a prediction.",
            ),
            estimate_limit: listing.sampled(
                "takt_estimate_limit",
                OF_JOB,
                "The wear or content at which the job alarms.",
            ),
            tool_life: listing.sampled(
                "takt_tool_life_seconds",
                &["asset", "tool"],
                "The cutting time that a tool has left.",
            ),
            class_probability: listing.sampled(
                "takt_class_probability",
                &["asset", "class"],
                "How probable each of the model's classes is for the latest image.",
            ),
            measurement: listing.sampled(
                "takt_measurement",
                &["asset"],
                "The latest reading of the controlled quantity.",
            ),
            target: listing.sampled(
                "takt_target",
                &["asset"],
                "The target of the controlled quantity.",
            ),
            tolerance: listing.sampled(
                "takt_tolerance",
                &["asset"],
                "How far the controlled quantity may be from its target.",
            ),
            cpk: listing.sampled(
                "takt_cpk",
                &["asset"],
                "Process capability over the last 125 measurements, once there are 30, from \
                 their standard deviation.",
            ),
            setpoint: listing.sampled(
                "takt_setpoint",
                &["asset", "takt_job", "name"],
                "The level that the job now sends or advises.",
            ),
            configured_jobs: listing.sampled(
                "takt_configured_jobs",
                &[],
                "The jobs in a bridge's settings, whichever replica serves them.",
            ),
            ready: listing.sampled("takt_ready", &[], "1 while `/readyz` answers 200, else 0."),
            lag_records: listing.sampled(
                "takt_lag_records",
                OF_PARTITION,
                "Records that wait for the service.",
            ),
            lag_seconds: listing.sampled(
                "takt_lag_seconds",
                OF_PARTITION,
                "How long the oldest of those has waited, at least.",
            ),
            model_info: listing.sampled(
                "takt_model_info",
                &["asset", "takt_job", "role", "version"],
                "1 for the version of each job's `live` model, and of its `candidate`.",
            ),
            model_pending: listing.sampled(
                "takt_model_pending",
                &["asset", "takt_job"],
                "1 while the job does not run the model and settings that it is to.",
            ),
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
            input_drift: listing.sampled(
                "takt_input_drift",
                &["asset", "takt_job", "input"],
                "How far an input's recent level and spread are from training's, in its \
                 standard deviations.",
            ),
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
            spool_limit: listing.gauge(
                "takt_edge_spool_limit_bytes",
                &["source"],
                "The most that the spool keeps.",
            ),
            listing,
        }
    }
}
