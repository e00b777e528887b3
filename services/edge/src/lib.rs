//! takt-edge: reads devices, and holds each reading until the log has it.
//!
//! Every source has a thread for its device, and a task with an MQTT connection of its own, so a
//! slow or dead one holds up no other.

mod feed;
mod gate;
mod order;
mod probe;
mod settings;
pub mod sources;
mod spool;
mod stream;
mod window;
mod writeback;

use anyhow::Context;
pub use feed::{Device, Feed, Interests};
pub use order::Order;
pub use probe::probe;
pub use settings::{Edge, Source};
pub use sources::opcua::Options as OpcUaOptions;
use takt_telemetry::Health;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Runs until `stop`, or until every source has ended and the log has all its readings.
pub async fn run(edge: Edge, health: Health, stop: CancellationToken) -> anyhow::Result<()> {
    let spool = spool::Spool::open(&edge.data_dir, edge.spool_bytes).await?;
    let mut streams = JoinSet::new();
    for source in edge.sources {
        let name = source.name.clone();
        let stream = stream::run(
            edge.site.clone(),
            edge.broker.clone(),
            edge.data_dir.clone(),
            source,
            spool.clone(),
            health.clone(),
            stop.clone(),
        );
        streams.spawn(async move {
            let result = stream.await.with_context(|| format!("source {name}"));
            result.inspect_err(|error| tracing::error!("{error:#}"))
        });
    }
    let failed = streams
        .join_all()
        .await
        .iter()
        .filter(|result| result.is_err())
        .count();
    anyhow::ensure!(failed == 0, "{failed} of the sources failed");
    Ok(spool.close().await?)
}
