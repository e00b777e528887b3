//! The bridge between MQTT and the log, in both directions.
//!
//! A replica serves the assets of the `results` partitions that it is assigned: it publishes their
//! results, and takes in their messages through one MQTT session for each partition.

mod bundle;
mod claims;
pub mod embedded;
mod inbound;
mod models;
mod names;
mod outbound;
mod outbox;
mod retained;
mod session;
mod strays;
mod watch;

use std::sync::Arc;

use takt_log::{Error, Log, Topic};
use takt_settings::Plant;
use takt_telemetry::{Health, Vital};
use takt_wire::notice::Kind;
use takt_wire::{Input, Message, Moment, Notice, input};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

const SERVICE: &str = "bridge";

/// What all parts of the bridge share.
#[derive(Clone)]
struct Bridge {
    plant: Arc<Plant>,
    models: models::Rollout,
    log: Log,
    health: Health,
    watch: Arc<watch::Watch>,
    stop: CancellationToken,
    /// For a part that cannot write to the log. When all its clones are gone, the bridge is drained.
    failures: mpsc::Sender<Error>,
}

/// Runs until `stop`, or until the log fails.
pub async fn run(
    plant: Arc<Plant>,
    log: Log,
    health: Health,
    vital: Vital,
    stop: CancellationToken,
) -> Result<(), Error> {
    let (failures, mut failed) = mpsc::channel(1);
    let stop = stop.child_token();
    let models = models::Rollout::start(plant.clone(), stop.clone()).await;
    let follower = outbound::Outbound::start(Bridge {
        watch: watch::Watch::start(plant.clone()),
        plant,
        models,
        log: log.clone(),
        health,
        stop: stop.clone(),
        failures,
    });
    let following = async {
        let result = log
            .follow(&Topic::Results, follower, vital, stop.clone())
            .await;
        stop.cancel();
        result
    };
    let watching = async {
        let failure = failed.recv().await;
        stop.cancel();
        failure.map_or(Ok(()), Err)
    };
    let (followed, watched) = tokio::join!(following, watching);
    watched.and(followed)
}

fn record(body: input::Body, moment: Moment) -> Vec<u8> {
    let input = Input {
        moment: Some(moment),
        body: Some(body),
    };
    input.encode_to_vec()
}

fn notice(kind: Kind, now_ns: i64) -> Vec<u8> {
    let notice = Notice { kind: Some(kind) };
    record(input::Body::Notice(notice), Moment::fresh(now_ns))
}
