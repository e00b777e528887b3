//! The `archive` service: copies the log into the archive, and keeps that tidy and bounded.
//!
//! While the store cannot be written, the service waits and the log holds the records. That never
//! stops another service.

mod follow;
mod upkeep;
mod writer;

use std::sync::Arc;

use takt_archive::Archive;
use takt_log::{Error, Log};
use takt_settings::Plant;
use takt_telemetry::Health;
use tokio_util::sync::CancellationToken;

use crate::follow::{Archiver, Stream};
use crate::upkeep::Upkeep;
use crate::writer::Writer;

/// Fails only on what no waiting would mend, such as a missing key.
pub fn open(plant: &Plant) -> Result<Archive, Error> {
    Archive::open(&plant.archive.store).map_err(|error| Error(error.0))
}

/// Runs until `stop`, or until the log fails.
pub async fn run(
    plant: Arc<Plant>,
    archive: Archive,
    log: Log,
    health: Health,
    stop: CancellationToken,
) -> Result<(), Error> {
    let stop = stop.child_token();
    let upkeep = Arc::new(Upkeep::new(archive.clone(), plant.archive.clone()));
    let vital = health.vital("archive");
    let writer = Arc::new(Writer::new(archive, upkeep.clone(), vital, stop.clone()));
    let follow = async |stream: Stream| {
        let archiver = Archiver::new(stream, plant.clone(), writer.clone());
        let vital = health.vital(stream.name());
        let _all_end_with_one = stop.clone().drop_guard();
        log.follow(stream.topic(), archiver, vital, stop.clone())
            .await
    };
    let (vital, stopped) = (health.vital("archive-upkeep"), stop.clone());
    let ended = tokio::join!(
        follow(Stream::Readings),
        follow(Stream::Results),
        follow(Stream::DeadLetters),
        tokio::task::spawn_blocking(move || upkeep.run(&vital, &stopped)),
    );
    let upkept = ended.3.map_err(|panic| Error(panic.to_string()));
    ended.0.and(ended.1).and(ended.2).and(upkept)
}
